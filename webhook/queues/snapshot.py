"""The cluster as the planner sees it.

The leader keeps a record of every live pod, so records are slim and share whatever repeats.
"""

from collections.abc import Collection, Hashable, Mapping
from datetime import datetime
from functools import lru_cache
from typing import TypeVar, cast

import msgspec

from webhook.kube.accelerators import Accelerators
from webhook.kube.amounts import Amounts
from webhook.kube.names import CLAIMED_ANNOTATION, GATE, GROUP
from webhook.kube.node import OUT_OF_SERVICE, Constraints, Node
from webhook.kube.pod import Condition, Pod
from webhook.kube.quantity import thousandths
from webhook.kube.requests import pod_requests
from webhook.kube.tolerations import Taint
from webhook.policy.settings import Settings
from webhook.policy.tree import QueueTree

H = TypeVar("H", bound=Hashable)

# Our condition on a pod: False, with the reason, while it is held.
RELEASED_CONDITION = f"{GROUP}/Released"

# Thousandths by resource name. The scarcest comes first: an accelerator if there is one.
Needs = tuple[tuple[str, int], ...]


class Shape(msgspec.Struct, frozen=True, cache_hash=True):
    """All that decides whether a pod fits a node."""

    needs: Needs
    constraints: Constraints = Constraints()


class PodRecord(msgspec.Struct, frozen=True, gc=False, kw_only=True):
    """A pod that has not finished. Times are seconds since the epoch."""

    uid: str
    namespace: str
    name: str
    queue: str  # empty if it has none: such a pod only takes room
    request: Amounts
    preemptible: bool
    shape: Shape
    priority: int = 0
    created: float = 0
    predates_install: bool = False
    gated: bool = False
    gated_by_others: bool = False
    preempts: bool = True
    claims_devices: bool = False  # its GPUs come by DRA, so nodes do not show them
    node: str = ""
    nominated: str = ""
    started: float = 0
    gone_by: float | None = None  # set once it is terminating
    told: Condition | None = None  # our condition on it, until it is bound

    @property
    def protected(self) -> bool:
        return self.predates_install or not self.preemptible

    @property
    def full_name(self) -> str:
        return f"{self.namespace}/{self.name}"


class NodeRecord(msgspec.Struct, frozen=True):
    name: str
    allocatable: Mapping[str, int]  # thousandths by resource name
    labels: Mapping[str, str] = {}
    barriers: tuple[Taint, ...] = ()

    @property
    def in_service(self) -> bool:
        return not any(taint.key in OUT_OF_SERVICE for taint in self.barriers)

    def gpus(self, accelerators: Accelerators) -> int:
        return accelerators.gpus(dict(self.allocatable))


class Offer(msgspec.Struct, frozen=True):
    """Since when a released pod has had room that the scheduler has not put it in."""

    since: float
    on_a_node: bool  # or else in capacity that an autoscaler has yet to add


class Keeping(msgspec.Struct, frozen=True):
    """The borrowers that room is kept for, and what that costs as a fraction of the cluster."""

    pods: frozenset[str] = frozenset()
    idle: float = 0
    spent: float = 0  # the recent mean of `idle`
    at: float = 0


class Memory(msgspec.Struct, frozen=True):
    """What one plan hands to the next, by pod uid. Losing it costs time, never a limit."""

    promises: Mapping[str, str] = {}  # pods that others were evicted for, and on which node
    offers: Mapping[str, Offer] = {}
    keeping: Keeping = Keeping()


class Snapshot(msgspec.Struct, frozen=True, kw_only=True):
    queues: QueueTree
    settings: Settings
    pods: Collection[PodRecord]  # in order of arrival, which breaks ties of age
    nodes: Collection[NodeRecord]
    past_usage: Mapping[str, float] = {}  # by queue, as a fraction of the cluster
    unevictable: Mapping[str, str] = {}  # by pod uid: what refused its eviction
    memory: Memory = Memory()


def pod_record(
    pod: Pod, queue: str, request: Amounts, *, preemptible: bool, predates_install: bool = False
) -> PodRecord:
    metadata, spec = pod.metadata, pod.spec
    conditions = {condition.type: condition for condition in pod.status.conditions}
    scheduled = conditions.get("PodScheduled", Condition()).last_transition_time
    needs = needs_of(pod_requests(spec))
    # A bound pod's constraints no longer matter, and a DaemonSet's differ on every node.
    constraints = Constraints() if spec.node_name else _shared(Constraints.of(spec))
    created = _seconds(metadata.creation_timestamp) or 0
    return PodRecord(
        uid=metadata.uid,
        namespace=_shared(metadata.namespace),
        name=metadata.name,
        queue=_shared(queue),
        request=_shared(request),
        preemptible=preemptible,
        shape=_shared(Shape(needs, constraints)),
        priority=spec.priority or 0,
        created=created,
        predates_install=predates_install,
        gated=spec.gated,
        gated_by_others=any(gate.name != GATE for gate in spec.scheduling_gates),
        preempts=spec.preemption_policy != "Never",
        claims_devices=needs[0][0].startswith("deviceclass.resource.kubernetes.io/")
        or bool(spec.resource_claims and metadata.annotations.get(CLAIMED_ANNOTATION, "0") != "0"),
        node=_shared(spec.node_name),
        nominated=pod.status.nominated_node_name,
        started=(_seconds(scheduled or pod.status.start_time) or created) if spec.node_name else 0,
        gone_by=_seconds(metadata.deletion_timestamp),
        told=None if spec.node_name else conditions.get(RELEASED_CONDITION),
    )


def node_record(node: Node) -> NodeRecord:
    allocatable = {name: thousandths(each) for name, each in node.status.allocatable.items()}
    return NodeRecord(node.metadata.name, allocatable, node.metadata.labels, node.barriers)


def needs_of(requests: Mapping[str, int]) -> Needs:
    def scarcity(name: str) -> tuple[bool, bool, bool, str]:
        return "/" not in name, "gpu" not in name and "mig" not in name, name != "cpu", name

    needs = {name: amount for name, amount in requests.items() if amount} | {"pods": 1000}
    return tuple((name, needs[name]) for name in sorted(needs, key=scarcity))


def _seconds(timestamp: str | None) -> float | None:
    try:
        return datetime.fromisoformat(timestamp).timestamp() if timestamp else None
    except ValueError:  # The API server stores the year 0.
        return None


def _shared(value: H) -> H:
    """The one copy of an equal value that was seen lately."""
    return cast(H, _first_seen(value))


@lru_cache(maxsize=32768)
def _first_seen(value: Hashable) -> Hashable:
    return value
