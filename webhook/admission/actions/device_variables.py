"""`deviceVariables`: no GPUs through the environment for a container that asks for none.

NVIDIA's container runtime gives a container whatever NVIDIA_VISIBLE_DEVICES names, uncounted.
"""

from collections.abc import Iterator

from webhook.admission.subject import Subject
from webhook.kube.pod import Container
from webhook.kube.requests import container_requests
from webhook.policy.documents import DeviceVariables


def check(action: DeviceVariables, subject: Subject) -> Iterator[str]:
    spec = subject.pod.spec
    for container in (*spec.init_containers, *spec.containers, *spec.ephemeral_containers):
        exposing = [
            variable.name
            for variable in container.env
            if variable.name in action.names
            and (variable.value_from or variable.value not in action.harmless_values)
        ]
        if exposing and not _asks_for_gpus(container, subject):
            yield (
                f'container "{container.name}" of {subject.title} asks for no GPU, but sets '
                f"{exposing[0]}, which would give it GPUs that nobody counts.\n"
                "Remove the variable, or ask for the GPUs under resources.limits."
            )


def _asks_for_gpus(container: Container, subject: Subject) -> bool:
    requested = subject.policies.settings.accelerators.gpus(container_requests(container))
    return requested + subject.claimed_by(container) > 0
