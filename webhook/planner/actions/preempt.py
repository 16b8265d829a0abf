"""Preempt: evict by priority. The scheduler does that where it can do no harm, and else we do."""

from collections.abc import Iterator
from itertools import chain, islice

from webhook.kube.resources import UNBOUNDED
from webhook.planner.actions.reclaim import reclaimable
from webhook.planner.candidate import NO_NODE, Candidate, Failure, is_entitled
from webhook.planner.groups import PodGroup, request_of
from webhook.planner.native_preemption import harmless_node
from webhook.planner.nodes import AssumedPod
from webhook.planner.reasons import Cause
from webhook.planner.records import PodRecord
from webhook.planner.state import ClusterState
from webhook.planner.transaction import Transaction
from webhook.planner.victims import Source, VictimSearch
from webhook.policy.tree import Queue

_FIRST_SAMPLE = 16


def leave_to_scheduler(attempt: Transaction, candidate: Candidate) -> Failure | None:
    """For a lone pod in quota. The scheduler would make room for a gang only in part."""
    group, pod = candidate.group, candidate.group.unplaced[0]
    if group.is_gang or (pod.gated and not candidate.in_quota):
        return NO_NODE
    if (node := harmless_node(attempt.state, pod, candidate.model)) is None:
        return NO_NODE
    # It may choose another node, so nobody counts on what the victims would leave over.
    attempt.place(AssumedPod(pod, node, node.available_part(pod.shape.needs), group.key))
    return None


def preempt(attempt: Transaction, candidate: Candidate) -> Failure | None:
    """Evicts lower priorities of the group's own queue, with borrowers if both are in its way."""
    state, taker = attempt.state, candidate.group
    if not (lower := [group for group in _lower_in_own_queue(state, taker) if group.bound]):
        return NO_NODE
    nodes = list(dict.fromkeys(state.nodes.named[p.node] for each in lower for p in each.bound))
    own = Source(nodes, set(lower).__contains__)
    search = VictimSearch(attempt, candidate)
    may_reclaim = state.settings.reclaim and is_entitled(attempt, candidate)

    def sources(pod: PodRecord) -> Iterator[Source]:
        yield own
        for others in reclaimable(attempt, candidate, search, pod) if may_reclaim else ():
            yield _together(own, others)

    return search.place_by_evicting(sources)


def _together(own: Source, others: Source) -> Source:
    return Source(
        list(dict.fromkeys(chain(own.nodes, others.nodes))),
        lambda group: own.includes(group) or others.includes(group),
        lambda victims: others.is_fair([each for each in victims if not own.includes(each)]),
        others.most_nodes,
    )


def preempt_for_limits(
    attempt: Transaction, candidate: Candidate, *, evict: bool
) -> Failure | None:
    """Evicts until the group fits the limit at every level.

    The victims are its own queue's lower priorities and, for a group in quota at a parent's limit,
    the borrowers of the other queues under that parent.
    """
    state, taker, request = attempt.state, candidate.group, candidate.gated_request
    if (shortfall := state.released.shortfall(taker.queue, request, "limit")) is None:
        return None
    if not evict:
        return Failure(limit=shortfall)
    lack = {
        (level, key): excess
        for level in taker.queue.path_to_root()
        for key, amount in request.items()
        if level.limit[key] < UNBOUNDED
        if (excess := state.released[level.name][key] + amount - level.limit[key]) > 0
    }
    groups = [*_lower_in_own_queue(state, taker), *_never_started(state, candidate)]
    if candidate.in_quota:
        groups += _borrowers_beside(state, taker, highest=list(lack)[-1][0])
    search = VictimSearch(attempt, candidate)
    groups.sort(key=lambda each: (not each.surplus, each.priority, bool(each.bound), -each.started))
    evictable = filter(search.can_evict, groups)
    frees: dict[PodGroup, dict[tuple[Queue, str], int]] = {}
    while sample := list(islice(evictable, len(frees) + _FIRST_SAMPLE)):  # The cheapest are first.
        frees |= {group: _frees(group) for group in sample}
        if victims := search.cheapest(frees, lack):
            for victim in victims:
                search.evict(victim, Cause.DISPLACED)
            return None
    return Failure(limit=shortfall, obstacle=search.obstacle)


def _lower_in_own_queue(state: ClusterState, taker: PodGroup) -> list[PodGroup]:
    return [
        group
        for batch in state.groups.released[taker.queue.name]
        if batch.groups[0].priority < taker.priority
        for group in batch.groups
    ]


def _never_started(state: ClusterState, candidate: Candidate) -> list[PodGroup]:
    """Released groups that cannot run give up their place under the limit to one that can."""
    taker, created_by = candidate.group, state.now - state.settings.start_timeout
    if not state.groups.batch_of[taker.key].runnable or state.timeouts.backoff_of(taker.pods[0]):
        return []
    return [
        group
        for batch in state.groups.released[taker.queue.name]
        if not (batch.groups[0].bound or (batch.waits and batch.runnable))
        for group in batch.groups
        if group.priority >= taker.priority and group.age[0] <= created_by
    ]


def _borrowers_beside(state: ClusterState, taker: PodGroup, highest: Queue) -> list[PodGroup]:
    return [
        group
        for queue in state.cohorts[taker.queue.name]
        if queue is not taker.queue and highest in queue.path_to_root()
        for batch in state.groups.released[queue.name]
        for group in batch.groups
        if group not in state.in_quota
    ]


def _frees(group: PodGroup) -> dict[tuple[Queue, str], int]:
    request = request_of(group.released)
    return {(level, k): n for level in group.queue.path_to_root() for k, n in request.items()}
