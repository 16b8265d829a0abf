"""The workload that a pod belongs to, written as in `Job/sweep`."""

from collections.abc import Sequence

from webhook.kube.meta import Metadata, Owner
from webhook.kube.names import WORKLOAD_ANNOTATION
from webhook.kube.workloads import presumed_owners

_MAX_LENGTH = 320  # A kind and a name. The API server does not check those in an owner reference.


def workload_of(pod: Metadata) -> str:
    """Of a stored pod, without reading its owners."""
    return (pod.owner and pod.annotations.get(WORKLOAD_ANNOTATION)) or top_workload(pod)


def top_workload(pod: Metadata, owners: Sequence[Owner] = ()) -> str:
    """The first of `owners`, or else what the pod's owner reference suggests, or else the pod."""
    if not owners and (reference := pod.owner):
        owners = presumed_owners(reference)
    name = f"{owners[0].kind}/{owners[0].name}" if owners else f"Pod/{pod.display_name}"
    return name[:_MAX_LENGTH]
