"""Each group of a LeaderWorkerSet is a gang, for as long as it keeps its revision."""

from collections.abc import Iterator, Sequence

import msgspec

from webhook.kube.gangs.gang import Gang, Role, count_pods
from webhook.kube.meta import Metadata, View
from webhook.kube.workloads import Template, Workload

_GROUP_LABEL = "leaderworkerset.sigs.k8s.io/group-index"
_REVISION_LABEL = "leaderworkerset.sigs.k8s.io/template-revision-hash"
_SIZE_ANNOTATION = "leaderworkerset.sigs.k8s.io/size"
_EXCLUSIVE_ANNOTATION = "leaderworkerset.sigs.k8s.io/exclusive-topology"


class _Group(View, frozen=True):
    size: int = 1  # with the leader


class _SetSpec(View, frozen=True):
    replicas: int = 1
    startup_policy: str = ""
    leader_worker_template: _Group = _Group()


def read(workload: Workload, members: Sequence[Template], pod: Metadata | None) -> Iterator[Gang]:
    spec = msgspec.convert(workload.document["spec"], _SetSpec, strict=False)
    size, key = spec.leader_worker_template.size, ""
    if pod:
        # The set's own webhook labels a leader with its ordinal, and may be called after ours.
        group = pod.labels.get(_GROUP_LABEL) or pod.name.rpartition("-")[2]
        if not group:
            return
        key = f"{group}/{pod.labels.get(_REVISION_LABEL, '')}"
        # During a rollout, the spec has the size of the next revision.
        size = msgspec.convert(pod.annotations.get(_SIZE_ANNOTATION, size), int, strict=False)
    roles = tuple(
        Role(each, size - ("leaderTemplate" in each.holder) if "workerTemplate" in each.path else 1)
        for each in members
    )
    leader_first = (
        spec.startup_policy == "LeaderReady"
        or _EXCLUSIVE_ANNOTATION in workload.metadata.annotations
    )
    # After a leader that is no member, all the members are made at once.
    staged = leader_first and count_pods(roles) == size
    yield Gang(roles, count_pods(roles), staged, key, spec.replicas)
