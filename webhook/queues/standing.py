"""Where each queue stands: which pods are in quota, what is used, and what is fair."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable
from math import inf

from webhook.kube.resources import NO_BOUND, NOTHING, RESOURCES, Resources
from webhook.planner.records import PodRecord
from webhook.policy.tree import Queue
from webhook.queues.snapshot import Snapshot
from webhook.quota.fair_share import fair_shares
from webhook.quota.usage import Shortfall, Usage

Path = tuple[Queue, ...]


class Tally(Usage):
    """Resources by queue name, each queue's descendants included."""

    def __missing__(self, name: str) -> Resources:
        return NOTHING

    def add(self, path: Iterable[Queue], amounts: Resources) -> None:  # type: ignore[override]
        for level in path:
            self[level.name] += amounts


class Standing:
    """It follows the plan's decisions as they are made. Shares and `in_quota` stay as they were."""

    def __init__(
        self,
        snapshot: Snapshot,
        pods: Collection[PodRecord],
        leaving: set[str],
        can_run: Callable[[PodRecord], bool],
        gpus: int,
    ) -> None:
        """`pods` are those that count against a queue, and `gpus` are there to be shared."""
        tree, settings = snapshot.queues, snapshot.settings
        self.paths: dict[str, Path] = {queue.name: tuple(queue.path_to_root()) for queue in tree}
        self._limited = {
            name: [level for level in path if level.limit != NO_BOUND]
            for name, path in self.paths.items()
        }
        self._past_usage = snapshot.past_usage if settings.k_value else {}
        staying = [pod for pod in pods if pod.uid not in leaving]
        self.released = self.tally(pod for pod in pods if not pod.gated)
        self.staying = self.tally(pod for pod in staying if not pod.gated)
        self.placed = self.tally(pod for pod in staying if pod.node)  # what shares are held to
        self.ahead = Tally()  # asked for by held pods whose turn has come
        self.in_quota: set[str] = set()
        self.over_quota: dict[str, Shortfall] = {}  # non-preemptible pods that must wait
        self._fill_quotas(
            (pod for pod in pods if pod.uid not in leaving or not pod.preemptible), can_run
        )
        demand: dict[str, int] = defaultdict(int)
        for pod in staying:
            if pod.node or can_run(pod):
                demand[pod.queue] += pod.request.gpu
        self.shares = fair_shares(tree, gpus, demand, self._past_usage, settings.k_value)

    def tally(self, pods: Iterable[PodRecord]) -> Tally:
        by_leaf = Tally()
        for pod in pods:
            by_leaf[pod.queue] += pod.request
        totals = Tally()
        for name, amounts in by_leaf.items():
            totals.add(self.paths[name], amounts)
        return totals

    def at_limit(self, pod: PodRecord, used: Tally, more: Tally | None = None) -> Shortfall | None:
        """The lowest level whose limit cannot hold the pod."""
        for level in self._limited[pod.queue]:
            in_use = used[level.name] + more[level.name] if more else used[level.name]
            if resource := pod.request.first_above(level.limit, in_use):
                return Shortfall(level, resource, in_use, pod.request)
        return None

    def is_borrower(self, pod: PodRecord) -> bool:
        return pod.queue in self.paths and not pod.protected and pod.uid not in self.in_quota

    def excess(self, level: Queue) -> int:
        """GPUs above the queue's share."""
        return self.placed[level.name].gpu - self.shares[level.name]

    def within_share(self, pod: PodRecord, levels: Iterable[Queue]) -> bool:
        gpus = pod.request.gpu
        return gpus > 0 and all(self.excess(level) + gpus <= 0 for level in levels)

    def served(self, level: Queue) -> float:
        """Past usage for its weight. Of two siblings, the less served is owed time."""
        usage = self._past_usage.get(level.name, 0)
        return usage / level.weight if level.weight else inf

    def rank(self, level: Queue) -> tuple[bool, int, float, int, float]:
        """Among siblings the lowest goes first: the one furthest under its share."""
        used = self.placed[level.name].gpu + self.ahead[level.name].gpu
        share = self.shares[level.name]
        filled = used / share if share else inf
        return used >= share, -level.priority, filled, used - share, self.served(level)

    def admit(self, pod: PodRecord, *, placed: bool) -> None:
        path = self.paths[pod.queue]
        if pod.gated:
            self.released.add(path, pod.request)
            self.staying.add(path, pod.request)
        if placed:
            self.placed.add(path, pod.request)

    def evict(self, pod: PodRecord) -> None:
        freed = NOTHING - pod.request
        self.staying.add(self.paths[pod.queue], freed)
        if pod.node:
            self.placed.add(self.paths[pod.queue], freed)

    def _fill_quotas(self, pods: Iterable[PodRecord], can_run: Callable[[PodRecord], bool]) -> None:
        used = Tally()
        # Behind a waiting borrower, a queue's waiting pods are borrowers too. Otherwise a stream
        # of small ones would pass it for ever.
        full: set[tuple[str, str]] = set()
        for pod in sorted(pods, key=_quota_order):
            path, request = self.paths[pod.queue], pod.request
            shortfall = used.shortfall(path[0], request)
            if not pod.preemptible and not pod.gated:
                shortfall = None  # It holds its quota, even one that was lowered since.
            if shortfall and not pod.preemptible:
                self.over_quota[pod.uid] = shortfall
            elif shortfall:
                if pod.gated and can_run(pod):
                    full.add((pod.queue, shortfall.resource))
            elif not (pod.gated and full and _asks_for_any(pod, full)):
                self.in_quota.add(pod.uid)
                used.add(path, request)


def _quota_order(pod: PodRecord) -> tuple[bool, bool, int, float, bool]:
    return pod.preemptible, pod.gated and not pod.preemptible, -pod.priority, pod.created, pod.gated


def _asks_for_any(pod: PodRecord, full: set[tuple[str, str]]) -> bool:
    return any((pod.queue, resource) in full and pod.request[resource] for resource in RESOURCES)
