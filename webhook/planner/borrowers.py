"""Where borrowers run. Made at most once in a plan, so that no search reads every node."""

from typing import Final

from webhook.planner.nodes import NodeInfo
from webhook.planner.shares import Shares
from webhook.planner.state import ClusterState
from webhook.policy.tree import Queue


class Borrowers:
    NO_PRIORITY: Final = -(2**31)

    def __init__(self, state: ClusterState, shares: Shares, key: str, above_share: bool) -> None:
        # By queue: the first start among its borrowers that have not run for minRuntime.
        self.young: dict[Queue, float] = {}
        self._lowest_young_priority = 2**31
        latest_start, named = state.now - state.settings.min_runtime, state.nodes.named
        cheapest: dict[NodeInfo, tuple[int, float]] = {}
        old_enough: set[NodeInfo] = set()
        for name, batches in state.in_quota.borrowing.items():
            queue = state.queues.get(name)
            if not (batches and queue) or (above_share and shares.excess(queue, key) <= 0):
                continue
            for group in (each for batch in batches for each in batch.groups[batch.in_quota :]):
                started = group.started
                if started > latest_start:
                    self.young[queue] = min(started, self.young.get(queue, started))
                    self._lowest_young_priority = min(self._lowest_young_priority, group.priority)
                cost = group.priority, -started
                for node in (named[pod.node] for pod in group.bound):
                    cheapest[node] = min(cost, cheapest.get(node, cost))
                    if started <= latest_start:
                        old_enough.add(node)
        self._all = sorted(cheapest, key=lambda node: (-node.free_gpus, cheapest[node]))
        self._old_enough = [node for node in self._all if node in old_enough]

    def nodes(self, outranks: int) -> list[NodeInfo]:
        """Those with a borrower that is old enough or below this priority, emptiest first."""
        return self._all if outranks > self._lowest_young_priority else self._old_enough
