"""Batches: a queue's groups that differ only in age, so that one answer serves for them all."""

import heapq
from bisect import bisect_left, insort
from collections.abc import Callable, Container, Hashable, Iterator, Mapping
from operator import attrgetter

from webhook.kube.resources import USER, Resources
from webhook.planner.groups import Age, PodGroup
from webhook.planner.nodes import NodeSet
from webhook.planner.reasons import Hold

_AGE: Callable[[PodGroup], Age] = attrgetter("age")


class Batch:
    def __init__(self, key: Hashable, first: PodGroup) -> None:
        self.key = key
        self.groups = [first]  # oldest first
        self.waits = bool(first.unplaced)
        self.first_need = first.unplaced[-1].shape.needs[0] if self.waits else ("", 0)
        # By the GPU models that it may be given: what one group is then charged. None until known.
        self.requests: dict[str, Resources] | None = None if self.waits else {"": first.request}
        self.runnable: list[str] = [] if self.waits else [""]  # the models it could start on
        self.wanted_nodes: set[tuple[NodeSet, str, int]] = set()  # and its first need there
        self.blocked: Hold | None = None  # why it is not runnable
        self.in_quota = 0  # how many of the groups, from the oldest, are in quota
        self.holds: dict[bool, Hold] = {}  # from the last plan that tried it, by `in quota`

    def add(self, group: PodGroup) -> None:
        insort(self.groups, group, key=_AGE)

    def remove(self, group: PodGroup) -> None:
        del self.groups[bisect_left(self.groups, group.age, key=_AGE)]


def batch_key(group: PodGroup, backoff: Hashable) -> Hashable:
    common = group.priority, group.preemptible, group.protected, group.pods[0].gated, group.request
    if not group.unplaced:
        return common, not group.bound
    alike = tuple(
        [(p.shape, p.model, p.gated, p.preempts, p.claims_devices) for p in group.unplaced]
    )
    return common, alike, backoff, group.bound and group.key


def in_line(
    starts: Mapping[Batch, int], done: Container[Batch], used: Callable[[PodGroup], Resources]
) -> Iterator[tuple[Batch, PodGroup]]:
    """The batches' groups from these indexes on, by priority and then by age.

    In a Fair queue, waiting groups go by their user's GPUs in `used` before they go by age.
    A batch ends early once it is in `done`. Both may change between two groups.
    """

    def entry(batch: Batch, index: int) -> tuple[int, int, Age, int, Batch]:
        group, gpus = batch.groups[index], 0
        if group.queue.fair_ordering and batch.waits and not group.bound:
            gpus = 1 + used(group)[USER + group.pods[0].user_or_workload]
        return -group.priority, gpus, group.age, index, batch

    heap = [entry(batch, index) for batch, index in starts.items() if index < len(batch.groups)]
    heapq.heapify(heap)
    while heap:
        _, gpus, _, index, batch = heap[0]
        if gpus and (current := entry(batch, index)) != heap[0]:
            heapq.heapreplace(heap, current)
            continue
        yield batch, batch.groups[index]
        if batch in done or index + 1 == len(batch.groups):
            heapq.heappop(heap)
        else:
            heapq.heapreplace(heap, entry(batch, index + 1))
