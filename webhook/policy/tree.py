"""Queues, linked into a tree, with every unset bound filled in."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from functools import lru_cache

import msgspec

from webhook.kube.amounts import NOTHING, RESOURCES, UNBOUNDED, Amounts, Resource, amount_of
from webhook.kube.quantity import Quantity, thousandths
from webhook.policy.documents import QueueSpec
from webhook.policy.patterns import any_matches

DEFAULT_QUEUE = "default"


class Queue(msgspec.Struct, frozen=True, eq=False):
    name: str
    parent: "Queue | None"
    is_leaf: bool
    namespaces: tuple[str, ...]
    priority: int
    weight: float
    quota: Amounts
    limit: Amounts
    source: str = ""  # file:line, or the custom resource

    def path_to_root(self) -> Iterator["Queue"]:
        level: Queue | None = self
        while level:
            yield level
            level = level.parent

    def bounds(self, request: Amounts) -> bool:
        """Whether a quota or a limit, at any level, restricts something in the request."""
        return any(
            request.meets(level.quota) or request.meets(level.limit)
            for level in self.path_to_root()
        )


class Access(msgspec.Struct, frozen=True):
    """What the queues' `namespaces` lists mean for one namespace."""

    namespace: str
    listed_by: tuple[Queue, ...]  # exact names first, then the longest pattern

    @property
    def default(self) -> Queue | None:
        return next((queue for queue in self.listed_by if queue.is_leaf), None)

    def allows(self, queue: Queue) -> bool:
        """Every list on the way to the root must name it; a listed namespace needs one such."""
        fences = [level for level in queue.path_to_root() if level.namespaces]
        return all(level in self.listed_by for level in fences) if fences else not self.listed_by


class QueueTree:
    def __init__(
        self, specs: Mapping[str, QueueSpec], sources: Mapping[str, str] | None = None
    ) -> None:
        """`specs` is oldest first, every parent is among them, and they form no cycle."""
        self._specs, self._sources = specs, sources or {}
        self._child_names: dict[str, list[str]] = defaultdict(list)
        for name, spec in specs.items():
            self._child_names[spec.parent_queue].append(name)
        linked = {queue.name: queue for queue in self._linked(None)}
        self._queues = {name: linked[name] for name in specs}
        self.access = lru_cache(maxsize=8192)(self._access)

    def __iter__(self) -> Iterator[Queue]:
        """Oldest first."""
        return iter(self._queues.values())

    def __len__(self) -> int:
        return len(self._queues)

    def get(self, name: str) -> Queue | None:
        return self._queues.get(name)

    def children(self, parent: Queue | None) -> list[Queue]:
        """Oldest first. The roots are the children of None."""
        return [self._queues[name] for name in self._child_names.get(_name_of(parent), ())]

    def rolled_up(self, by_leaf: Mapping[str, Amounts]) -> dict[str, Amounts]:
        """Each queue's amounts, its descendants' included."""
        totals: dict[str, Amounts] = {}
        for name, amounts in by_leaf.items():
            if queue := self.get(name):
                for level in queue.path_to_root():
                    totals[level.name] = totals.get(level.name, NOTHING) + amounts
        return totals

    def _linked(self, parent: Queue | None) -> Iterator[Queue]:
        for name in self._child_names.get(_name_of(parent), ()):
            spec = self._specs[name]
            bounds = spec.resources
            queue = Queue(
                name=name,
                parent=parent,
                is_leaf=name not in self._child_names,
                namespaces=spec.namespaces,
                priority=spec.priority,
                weight=bounds.gpu.over_quota_weight,
                quota=Amounts(
                    self._gpu_quota(name),
                    _bound("cpu", bounds.cpu.quota),
                    _bound("memory", bounds.memory.quota),
                ),
                limit=Amounts(*(_bound(each, getattr(bounds, each).limit) for each in RESOURCES)),
                source=self._sources.get(name, ""),
            )
            yield queue
            yield from self._linked(queue)

    def _gpu_quota(self, name: str) -> int:
        quota = self._specs[name].resources.gpu.quota
        if quota is not None:
            return _bound("gpu", quota)
        return min(UNBOUNDED, sum(map(self._gpu_quota, self._child_names.get(name, ()))))

    def _access(self, namespace: str) -> Access:
        def precedence(queue: Queue) -> tuple[bool, int, str]:
            longest = max(len(each) for each in queue.namespaces if any_matches((each,), namespace))
            return namespace not in queue.namespaces, -longest, queue.name

        listed_by = (queue for queue in self if any_matches(queue.namespaces, namespace))
        return Access(namespace, tuple(sorted(listed_by, key=precedence)))


def _name_of(queue: Queue | None) -> str:
    return queue.name if queue else ""


def _bound(resource: Resource, quantity: Quantity | None) -> int:
    if quantity is None or thousandths(quantity) < 0:
        return UNBOUNDED
    return min(amount_of(resource, quantity), UNBOUNDED)
