"""Takes a pod through both phases of admission, where no API server does."""

from typing import Any

import msgspec

from webhook.admission.decision import Decision
from webhook.admission.facts import Facts
from webhook.admission.mutate import mutate_pod
from webhook.admission.subject import PodInput, Subject
from webhook.admission.validate import validate_pod
from webhook.kube import patch
from webhook.kube.meta import Json
from webhook.kube.patch import Operation
from webhook.kube.pod import Pod
from webhook.kube.workloads import Template
from webhook.policy.policy_set import PolicySet


class DryRun(msgspec.Struct, frozen=True):
    submitted: Json
    patch: list[Operation]
    decision: Decision  # its quota is still to be checked

    @property
    def subject(self) -> Subject:
        """The patched pod."""
        return self.decision.subjects[0]


def dry_run_pod(
    document: Json,
    policies: PolicySet,
    facts: Facts,
    *,
    workload: str = "",
    template: Template | None = None,
) -> DryRun:
    """Raises msgspec.ValidationError for what is not a pod."""
    replicas = template.replicas if template else 1

    def given(pod: Json) -> PodInput:
        typed = msgspec.convert(pod, Pod, strict=False)
        return PodInput(typed, pod, policies, facts, workload, replicas, template)

    submitted = as_api_server_fills_in(document, facts.namespace)
    operations = mutate_pod(given(submitted))
    patched = patch.applied(submitted, operations) if operations else submitted
    admitted = given(as_api_server_fills_in(patched, facts.namespace))
    return DryRun(submitted, operations, validate_pod(admitted))


def as_api_server_fills_in(pod: Json, namespace: str) -> Json:
    """The defaults that rules can see: a namespace, and quantities as text, a limit as request."""
    spec = dict(pod.get("spec", {}))
    for field in ("initContainers", "containers"):
        if isinstance(spec.get(field), list):
            spec[field] = [_with_requests(container) for container in spec[field]]
    metadata = pod.get("metadata", {}) | {"namespace": namespace}
    return pod | {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}


def _with_requests(container: Any) -> Any:
    resources = container.get("resources") if isinstance(container, dict) else None
    if not isinstance(resources, dict):
        return container
    limits, requests = resources.get("limits", {}), resources.get("requests", {})
    if not (isinstance(limits, dict) and isinstance(requests, dict)):
        return container
    sizes = {"limits": limits, "requests": limits | requests}
    as_text = {key: {n: str(q) for n, q in each.items()} for key, each in sizes.items() if each}
    return container | {"resources": resources | as_text}
