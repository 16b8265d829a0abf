"""The cluster as the planner sees it."""

from collections.abc import Collection, Mapping

import msgspec

from webhook.planner.records import NodeRecord, PodRecord
from webhook.policy.settings import Settings
from webhook.policy.tree import QueueTree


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
