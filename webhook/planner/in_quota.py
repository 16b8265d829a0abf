"""Which groups are in quota. The other preemptible ones are borrowers.

Non-preemptible groups come first, then the rest by priority and age, for as long as their running
total fits the quota at every level. Groups that no node could take only get what is left.
"""

from collections import defaultdict
from collections.abc import Collection, Hashable, Mapping, Sequence

from webhook.kube.resources import MODEL, NO_BOUND, NOTHING, UNBOUNDED, Resources, total
from webhook.planner.batches import Batch, in_line
from webhook.planner.groups import PodGroup
from webhook.planner.nodes import NodeSet
from webhook.policy.tree import Queue, QueueTree
from webhook.quota.usage import Usage


def coupled_queues(tree: QueueTree) -> dict[str, tuple[Queue, ...]]:
    """For each queue, the queues whose use decides what it may start, itself included.

    Those are the queues under a common limit, or under a quota that is less than theirs together.
    """
    binding = {queue for queue in tree if not queue.is_leaf and _binds_children(queue, tree)}
    members: dict[Queue, list[Queue]] = defaultdict(list)
    for queue in tree:
        above = [level for level in queue.path_to_root() if level in binding]
        members[above[-1] if above else queue].append(queue)
    return {queue.name: coupled for coupled in map(tuple, members.values()) for queue in coupled}


def _binds_children(parent: Queue, tree: QueueTree) -> bool:
    quotas = [child.quota for child in tree.children(parent)]
    keys = {key for quota in (parent.quota, *quotas) for key in quota}
    return parent.limit != NO_BOUND or any(
        parent.quota[key] < UNBOUNDED
        and parent.quota[key] < sum(min(q[key], q.gpu) if "/" in key else q[key] for q in quotas)
        for key in keys
    )


class InQuota:
    def __init__(self) -> None:
        self.usage = Usage()
        # By "gpu" or a model's key, then by queue: the GPUs that run or could run.
        self.demand: dict[str, dict[str, int]] = defaultdict(dict)
        # By queue: the nodes that its waiting pods could use, and its batches of borrowers.
        self.wanted_nodes: dict[str, set[tuple[NodeSet, str, int]]] = {}
        self.borrowing: dict[str, list[Batch]] = {}
        self._models: dict[str, dict[str, str]] = defaultdict(dict)  # by queue and group key
        self._own_usage: dict[str, Resources] = {}

    def __contains__(self, group: PodGroup) -> bool:
        return group.key in self._models[group.queue.name]

    def model_of(self, group: PodGroup) -> str | None:
        """The GPU model whose quota it counts against. None if it is not in quota."""
        return self._models[group.queue.name].get(group.key)

    def recount(
        self,
        coupled: Sequence[Queue],
        batches: Mapping[str, Mapping[Hashable, Batch]],
        budgets_spent: Collection[str],
    ) -> None:
        counted = [
            batch
            for queue in coupled
            for batch in batches.get(queue.name, {}).values()
            if batch.requests and batch.groups[0].request
        ]
        for queue in coupled:
            name = queue.name
            self._models[name], self.wanted_nodes[name], self.borrowing[name] = {}, set(), []
            for demand in self.demand.values():
                demand.pop(name, None)
        used = Usage()
        self._count_non_preemptible([b for b in counted if not b.groups[0].preemptible], used)
        preemptible = [batch for batch in counted if batch.groups[0].preemptible]
        if not self._count_if_all_fit(preemptible, coupled, used):
            self._count_in_line([batch for batch in preemptible if batch.runnable], used)
            self._count_in_line([batch for batch in preemptible if not batch.runnable], used)
        for batch in counted:
            self._add_demand(batch, budgets_spent)
        for queue in coupled:
            own = used[queue.name] if queue.is_leaf else NOTHING
            if change := own - self._own_usage.get(queue.name, NOTHING):
                self._own_usage[queue.name] = own
                self.usage.add(queue, change)

    def _count_non_preemptible(self, batches: list[Batch], used: Usage) -> None:
        """They never borrow. One that a lowered quota keeps at the gate takes none of it."""
        for batch in sorted(batches, key=lambda each: each.groups[0].pods[0].gated):
            assert batch.requests
            model, first = next(iter(batch.runnable or batch.requests)), batch.groups[0]
            self._take_whole(batch, model)
            if not first.pods[0].gated and batch.runnable:
                used.add(first.queue, batch.requests[model] * len(batch.groups))
            elif batch.runnable:
                for _ in batch.groups:
                    if used.reserve(first.queue, batch.requests[model]):
                        break

    def _count_if_all_fit(
        self, batches: list[Batch], coupled: Sequence[Queue], used: Usage
    ) -> bool:
        """A short cut that does not read every group of a queue with quota to spare."""
        if len(coupled) > 1 or len(batches) * 4 > sum(len(batch.groups) for batch in batches):
            return False
        models = [(batch.runnable or list(batch.requests or ()))[0] for batch in batches]
        pairs = list(zip(batches, models, strict=True))
        asked = total(b.requests[model] * len(b.groups) for b, model in pairs if b.requests)
        if used.reserve(coupled[0], asked):
            return False
        for batch, model in pairs:
            self._take_whole(batch, model)
        return True

    def _take_whole(self, batch: Batch, model: str) -> None:
        batch.in_quota_count = len(batch.groups)
        keys = [group.key for group in batch.groups]
        self._models[batch.groups[0].queue.name].update(dict.fromkeys(keys, model))

    def _count_in_line(self, batches: list[Batch], used: Usage) -> None:
        if not batches:
            return
        done: set[Batch] = set()
        # Behind a waiting borrower, a queue's waiting groups are borrowers too. Otherwise a stream
        # of small ones would pass it for ever.
        exhausted: set[tuple[Queue, str]] = set()
        for batch in batches:
            batch.in_quota_count = 0
        line = in_line(dict.fromkeys(batches, 0), done, lambda group: used[group.queue.name])
        for batch, group in line:
            assert batch.requests
            queue, gated = group.queue, batch.waits and group.pods[0].gated
            for model in batch.runnable or batch.requests:
                request = batch.requests[model]
                if gated and exhausted and any((queue, key) in exhausted for key in request):
                    continue
                if (shortfall := used.reserve(queue, request)) is None:
                    self._models[queue.name][group.key] = model
                    batch.in_quota_count += 1
                    break
                if gated and batch.runnable and _could_fit(group, request):
                    exhausted.add((queue, shortfall.resource))
            else:
                done.add(batch)

    def _add_demand(self, batch: Batch, budgets_spent: Collection[str]) -> None:
        assert batch.requests
        group, count = batch.groups[0], len(batch.groups)
        spent = budgets_spent and any(q.name in budgets_spent for q in group.queue.path_to_root())
        if spent and not group.bound:
            count = batch.in_quota_count
        name = group.queue.name
        most: dict[str, int] = {}
        for model in batch.runnable:  # It could run on any of them, so it is demand for each.
            most |= batch.requests[model]
        for key, gpus in most.items():
            if key == "gpu" or key.startswith(MODEL):
                self.demand[key][name] = self.demand[key].get(name, 0) + gpus * count
        if count and batch.waits and "gpu" in most:
            self.wanted_nodes[name].update(batch.wanted_nodes)
        if group.bound and not group.protected and batch.in_quota_count < len(batch.groups):
            self.borrowing[name].append(batch)


def _could_fit(group: PodGroup, request: Resources) -> bool:
    """A group that is larger than the whole quota can only ever borrow, so it holds none back."""
    return not any(request.first_above(level.quota) for level in group.queue.path_to_root())
