"""What kube-scheduler would do for a released pod that has no free node.

It deletes pods of lower priority. It knows neither "non-preemptible" nor gangs, and it does not
always take the lowest: it avoids disruption budgets first, and compares only a sample of nodes.
"""

from collections.abc import Iterator

from webhook.planner.nodes import NodeInfo, add, fits
from webhook.planner.records import PodRecord
from webhook.planner.state import ClusterState


def endangered_pod(state: ClusterState, pod: PodRecord, model: str) -> PodRecord | None:
    """A protected pod or a gang's member that the scheduler might preempt for this pod."""
    for _, at_risk in _options(state, pod, model, guarded_only=True):
        if endangered := next(filter(state.nodes.must_not_be_preempted, at_risk), None):
            return endangered
    return None


def harmless_node(state: ClusterState, pod: PodRecord, model: str) -> NodeInfo | None:
    """A node where preemption makes the pod fit, provided that no choice could do harm."""
    options = _options(state, pod, model, guarded_only=False)
    works = (
        node
        for node, at_risk in options
        if fits(pod.shape.needs, node.free_without(each for each in at_risk if each.node))
        and any(each.node for each in at_risk)
    )
    node = next(works, None)
    return None if node is None or endangered_pod(state, pod, model) else node


def _options(
    state: ClusterState, pod: PodRecord, model: str, *, guarded_only: bool
) -> Iterator[tuple[NodeInfo, list[PodRecord]]]:
    """Each node where preemption could work, and the pods there that it might cost."""
    if not pod.preempts:
        return
    allowed, conflicts = state.nodes.allowed(pod, model), state.conflicts.of(pod)
    guarded = state.nodes.must_not_be_preempted
    for node in _least_awaited_first(_nodes_to_examine(state, pod, guarded_only)):
        if node not in allowed or node.record is None:
            continue
        starting = [each.pod for each in node.placements.values() if not each.reserved_for]
        residents = [*node.pods.values(), *starting]
        lower = [each for each in residents if each.priority < pod.priority]
        if not lower or (guarded_only and not any(map(guarded, lower))):
            continue
        free = dict(node.record.allocatable)  # The scheduler knows nothing of our reservations.
        for each in residents:
            add(free, each.shape.needs, -1)
        lacking = {name for name, amount in pod.shape.needs if amount > free.get(name, 0)}
        blocking = [each for each, _ in conflicts.lasting(node)] if conflicts else []
        removable = lower
        if guarded_only:  # The scheduler may not count an unbound pod, so assume that it does not.
            removable = [p for p in residents if p.priority < pod.priority or not p.node]
            blocking = [each for each in blocking if each.node or each in lower]
        for each in removable:
            add(free, each.shape.needs)
        if fits(pod.shape.needs, free) and all(each in lower for each in blocking):
            uses = (each for each in lower if any(name in lacking for name, _ in each.shape.needs))
            yield node, [*blocking, *uses]


def _nodes_to_examine(
    state: ClusterState, pod: PodRecord, guarded_only: bool
) -> Iterator[NodeInfo]:
    """Those with GPU pods of lower priority, and those where only something else is lacking."""
    for (priority, guarded), nodes in list(state.nodes.by_priority.items()):
        if priority < pod.priority and (guarded or not guarded_only):
            yield from nodes
    yield from state.nodes.fullest_first(pod.shape.needs)


def _least_awaited_first(nodes: Iterator[NodeInfo]) -> Iterator[NodeInfo]:
    awaited = []
    for node in nodes:
        if node.awaited_by:
            awaited.append(node)
        else:
            yield node
    yield from sorted(awaited, key=lambda node: len(node.placements))
