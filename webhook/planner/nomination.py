"""Which released pods are nominated to a node.

The scheduler spreads pods over the emptiest nodes, which leaves none whole for a large pod, and it
knows nothing of our reservations. It does try a pod's nominated node first.
"""

from collections.abc import Iterable, Iterator
from functools import cache

from webhook.planner.nodes import AssumedPod, NodeSet
from webhook.planner.plan import Assignment, Release, Stage
from webhook.planner.state import ClusterState


def releases_of(state: ClusterState, assignments: Iterable[Assignment]) -> Iterator[Release]:
    @cache
    def all_placements() -> list[tuple[Assignment, AssumedPod]]:
        return [(each, one) for each in state.assignments.values() for one in each.placements]

    @cache
    def others_wait_for_a_node() -> bool:
        return any(
            each.stage is not Stage.RELEASED and p.primary_amount for each, p in all_placements()
        )

    @cache
    def interchangeable(nodes: NodeSet, resource: str, amount: int) -> bool:
        """Whether this pod, and every other that has a placement there, fills any node it gets."""
        return nodes.largest(resource) <= amount and all(
            each.stage is Stage.RELEASED
            and one.needs[0] == (resource, amount)
            and state.nodes.allowed(one.pod, each.model) is nodes
            for each, one in all_placements()
            if one.node in nodes
        )

    def nominates(placement: AssumedPod, model: str) -> bool:
        pod = placement.pod
        nodes = state.nodes.allowed(pod, model)
        if not placement.whole or len(nodes) == 1 or interchangeable(nodes, *pod.shape.needs[0]):
            return False
        packs = state.settings.packing and pod.request.gpu > 0 and not pod.prefers_nodes
        return packs or others_wait_for_a_node()

    for assignment in assignments:
        if (
            assignment.stage is not Stage.RELEASED
            and assignment.stage is not Stage.RELEASED_WITHOUT_NODE
        ):
            continue
        ready, model = assignment.stage is Stage.RELEASED, assignment.model
        placements = {each.pod.uid: each for each in assignment.placements if ready}
        for pod in assignment.group.pods:
            if pod.gated:
                placement = placements.get(pod.uid)
                node = placement.node.name if placement and nominates(placement, model) else ""
                yield Release(pod, node, pod.model or model)
