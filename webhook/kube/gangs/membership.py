"""What a pod's own metadata, and its owners', say about its gang."""

from collections.abc import Sequence
from hashlib import sha256

from webhook.kube.gangs import READERS
from webhook.kube.meta import Metadata, Owner
from webhook.kube.names import GANG_LABEL, GANG_SIZE_ANNOTATION, GANG_STAGED_ANNOTATION
from webhook.kube.pod import Pod

KUEUE_GROUP_LABEL = "kueue.x-k8s.io/pod-group-name"
KUEUE_COUNT_ANNOTATION = "kueue.x-k8s.io/pod-group-total-count"  # CPU-only pods count too
_KUEUE_STAGED_ANNOTATION = "kueue.x-k8s.io/pod-group-fast-admission"
# The other kinds make their pods through these.
_BUILT_IN = ("apps/StatefulSet", "batch/Job")


def gang_owner(pod: Pod, owners: Sequence[Owner]) -> Owner | None:
    """The owner whose spec must be read. Most pods have none, and cost no read."""
    if not (readable := [each for each in owners if each.verified and each.group_kind in READERS]):
        return None
    if custom := [each for each in readable if each.group_kind not in _BUILT_IN]:
        return custom[-1]
    if readable[-1] is not owners[-1]:
        return None
    may_be_distributed = readable[-1].kind == "Job" and pod.spec.subdomain
    return readable[-1] if may_be_distributed or asks_for_gang(pod.metadata, owners) else None


def asks_for_gang(pod: Metadata, owners: Sequence[Owner]) -> bool:
    named = GANG_LABEL in pod.labels or KUEUE_GROUP_LABEL in pod.labels
    return named or GANG_SIZE_ANNOTATION in pod.annotations or owners_size(owners) is not None


def owners_size(owners: Sequence[Owner]) -> str | None:
    """The gang size on the top owner that has one. An owning Pod's is for its own gang."""
    for owner in owners:
        if GANG_SIZE_ANNOTATION in owner.annotations and owner.group_kind != "Pod":
            return owner.annotations[GANG_SIZE_ANNOTATION]
    return None


def written_size(pod: Metadata) -> str | None:
    """As its author wrote it. From Kueue's count, /mutate takes away the CPU-only pods."""
    return pod.annotations.get(KUEUE_COUNT_ANNOTATION, pod.annotations.get(GANG_SIZE_ANNOTATION))


def says_staged(pod: Metadata) -> bool:
    return "true" in map(pod.annotations.get, (GANG_STAGED_ANNOTATION, _KUEUE_STAGED_ANNOTATION))


def gang_name(owner: Owner, key: str = "") -> str:
    """A label value. It has the owner's uid in it, so that another run is another gang."""
    digests = (sha256(text.encode()).hexdigest()[:8] for text in (owner.uid or "-", key) if text)
    return "-".join((owner.name[:40], *digests))


def chosen_name(pod: Metadata, owners: Sequence[Owner]) -> str:
    """The pod's gang label, unless `gang_name` made it."""
    name = pod.labels.get(GANG_LABEL, "")
    return "" if name and name.startswith(tuple(map(gang_name, owners))) else name
