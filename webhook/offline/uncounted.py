"""Signs that a pod gets GPUs in a way that the policy does not count."""

import re
from collections.abc import Iterator

from webhook.admission.subject import Subject
from webhook.kube.claims import claim_source
from webhook.kube.gpu_nodes import resembles_gpu

# As KAI Scheduler, Run:ai, TensorFusion and CDI read them.
_GPU_ANNOTATION = re.compile(r"(^|[-/])v?gpus?($|[-./])|^(tensor-fusion\.ai|cdi\.k8s\.io)/", re.I)


def uncounted_gpus(subject: Subject) -> Iterator[str]:
    """A warning for each."""
    if subject.unmeasurable:
        return
    for what in (*_resources(subject), *_device_classes(subject)):
        yield (
            f"{subject.title} asks for {what}, which gpuwarden does not count as a GPU. "
            "To count it, list it in the Settings' accelerators."
        )
    for key, value in subject.pod.metadata.annotations.items() if not subject.request.gpu else ():
        if _GPU_ANNOTATION.search(key) and "gpuwarden" not in key and value not in ("0", "false"):
            yield (
                f'{subject.title} may get GPUs through the annotation "{key}". gpuwarden counts '
                "only resources and claims, including those that another webhook adds."
            )


def _resources(subject: Subject) -> Iterator[str]:
    settings = subject.policies.settings
    # The ignored ones, such as nvidia.com/gpumem, say how much of a counted GPU the pod uses.
    ignored = settings.ignored_resources if subject.request.gpu else ()
    for name, amount in subject.node_requests.items():
        if (
            amount
            and resembles_gpu(name)
            and not (name in ignored or settings.accelerators.weight(name))
        ):
            yield name


def _device_classes(subject: Subject) -> Iterator[str]:
    counted = subject.policies.settings.accelerators.device_classes
    for reference in subject.pod.spec.resource_claims:
        claim = subject.facts.claims.get(claim_source(reference))
        for request in (claim.spec.spec or claim.spec).devices.requests if claim else ():
            for choice in request.first_available or (request.exactly or request,):
                if (name := choice.device_class_name) not in counted and resembles_gpu(f"{name}/"):
                    yield f"the device class {name}"
