"""The workload that a stored pod belongs to, told without reading its owners."""

from webhook.kube.meta import Metadata
from webhook.kube.names import WORKLOAD_ANNOTATION
from webhook.kube.workloads import presumed_owners


def workload_of(pod: Metadata) -> str:
    """The top owner, as in `Job/sweep`, or else the pod itself."""
    if (reference := pod.owner) is None:
        return f"Pod/{pod.display_name}"
    top = presumed_owners(reference)[0]
    return pod.annotations.get(WORKLOAD_ANNOTATION) or f"{top.kind}/{top.name}"
