"""Room on nodes, as it stands part of the way through one plan."""

from bisect import bisect_left, insort
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from itertools import islice

from webhook.kube.node import Constraints
from webhook.planner.records import Needs, NodeRecord, PodRecord, Shape

Free = dict[str, int]


def fits(needs: Needs, free: Mapping[str, int]) -> bool:
    for name, amount in needs:  # noqa: SIM110 - the planner's hottest loop; all() is 3x slower
        if amount > free.get(name, 0):
            return False
    return True


def add(free: Free, needs: Iterable[tuple[str, int]], times: int = 1) -> None:
    for name, amount in needs:
        free[name] = free.get(name, 0) + amount * times


class Host:
    """One node's accounts. What a pod has claimed is taken from `now` and `soon` alike."""

    def __init__(self, node: NodeRecord, index: int) -> None:
        self.node, self.name, self.index = node, node.name, index
        self.unbound: Free = dict(node.allocatable)  # free as the scheduler sees it
        self.now: Free = {}
        self.soon: Free = {}  # once terminating pods are gone
        self.owed: Free = {}  # claimed, and not even on its way
        self.residents: list[PodRecord] = []  # bound or about to be, and not leaving
        self._allows: dict[Constraints, bool] = {}

    def allows(self, constraints: Constraints) -> bool:
        if (allowed := self._allows.get(constraints)) is None:
            allowed = constraints.allow(self.name, self.node.labels, self.node.blocking_taints)
            self._allows[constraints] = allowed
        return allowed

    def without(self, pods: Iterable[PodRecord]) -> Free:
        """What would be free soon if these pods left too."""
        free = dict(self.soon)
        add(free, [need for pod in pods for need in pod.shape.needs])
        return free


Measure = Callable[[Host], Mapping[str, int]]


class Room:
    """The hosts, sorted by what one measure says is free, so that no search reads them all."""

    def __init__(self, hosts: list[Host], measure: Measure) -> None:
        self.stale: set[int] = set()
        self._hosts, self._measure = hosts, measure
        self._free = [dict(measure(host)) for host in hosts]
        self._sorted: dict[str, list[tuple[int, int]]] = {}
        self._too_big: set[Shape] = set()
        self._last: dict[Shape, Host] = {}

    def holds(self, shape: Shape, host: Host) -> bool:
        if self.stale:
            self._measure_again()
        return fits(shape.needs, self._free[host.index]) and host.allows(shape.constraints)

    def first(self, shape: Shape) -> Host | None:
        """A host that the shape fits tightly, which leaves whole nodes for large pods."""
        if shape in self._too_big and not self.stale:
            return None
        host = self._last.pop(shape, None)
        if not (host and self.holds(shape, host)):
            host = next(self.fitting(shape), None)
        if host:
            self._last[shape] = host
        return host

    def fitting(self, shape: Shape) -> Iterator[Host]:
        """Tightest first. Change no host until done with it."""
        if self.stale:
            self._measure_again()
        if shape in self._too_big:
            return
        needs, constraints = shape.needs, shape.constraints
        ranked = self._ranked(needs[0][0])
        found = False
        for _, index in islice(ranked, bisect_left(ranked, (needs[0][1], 0)), None):
            if fits(needs, self._free[index]) and self._hosts[index].allows(constraints):
                found = True
                yield self._hosts[index]
        if not found:
            self._too_big.add(shape)

    def with_some(self, resource: str) -> Iterator[Host]:
        """The hosts that have any of it free, roomiest first."""
        if self.stale:
            self._measure_again()
        for amount, index in reversed(self._ranked(resource)):
            if amount <= 0:
                return
            yield self._hosts[index]

    def _ranked(self, resource: str) -> list[tuple[int, int]]:
        if resource not in self._sorted:
            amounts = ((free.get(resource, 0), index) for index, free in enumerate(self._free))
            self._sorted[resource] = sorted(amounts)
        return self._sorted[resource]

    def _measure_again(self) -> None:
        while self.stale:
            index = self.stale.pop()
            old, new = self._free[index], dict(self._measure(self._hosts[index]))
            self._free[index] = new
            if self._too_big and not fits(tuple(new.items()), old):
                self._too_big.clear()
            for resource, ranked in self._sorted.items():
                del ranked[bisect_left(ranked, (old.get(resource, 0), index))]
                insort(ranked, (new.get(resource, 0), index))


class Hosts:
    """Every node, and every way in which this plan has measured them."""

    def __init__(
        self, nodes: Iterable[NodeRecord], pods: Iterable[PodRecord], leaving: set[str]
    ) -> None:
        self._all = [Host(node, index) for index, node in enumerate(nodes)]
        self.named = {host.name: host for host in self._all}
        going: list[tuple[Host, PodRecord]] = []
        for pod in pods:
            if host := self.named.get(pod.node):
                add(host.unbound, pod.shape.needs, -1)
                if pod.uid in leaving:
                    going.append((host, pod))
                else:
                    host.residents.append(pod)
        for host in self._all:
            host.now, host.soon = dict(host.unbound), dict(host.unbound)
        for host, pod in going:
            add(host.soon, pod.shape.needs)
        self._rooms: dict[Hashable, Room] = {}
        self.empty = Room(self._all, lambda host: host.node.allocatable)
        self.now = self.room("now", lambda host: host.now)
        self.soon = self.room("soon", lambda host: host.soon)

    def room(self, name: Hashable, measure: Measure) -> Room:
        """Measured at the first call with this name, and kept up to date from then on."""
        if name not in self._rooms:
            self._rooms[name] = Room(self._all, measure)
        return self._rooms[name]

    def nearest(self, shape: Shape, room: Room) -> Iterator[Host]:
        """The hosts where the shape fits by that measure, those that lack least first."""
        if room.first(shape):
            resource = shape.needs[0][0]
            yield from (host for host in self.soon.with_some(resource) if room.holds(shape, host))
            yield from (host for host in room.fitting(shape) if host.soon.get(resource, 0) <= 0)

    def place(self, pod: PodRecord, host: Host) -> None:
        host.residents.append(pod)
        self._take(host, pod.shape.needs)

    def preempt(self, pod: PodRecord, host: Host, victims: Sequence[PodRecord]) -> None:
        """Where the scheduler is expected to do so. It may not, so no one counts on a surplus."""
        host.residents = [*(each for each in host.residents if each not in victims), pod]
        self._take(host, _at_hand(pod, host))

    def keep(self, pod: PodRecord, host: Host) -> None:
        """Keeps what is free for a pod that needs more."""
        at_hand = _at_hand(pod, host)
        add(host.owed, pod.shape.needs)
        add(host.owed, at_hand, -1)
        self._take(host, at_hand)

    def vacate(self, pod: PodRecord) -> None:
        host = self.named.get(pod.node)
        if host and pod in host.residents:
            host.residents.remove(pod)
            add(host.soon, pod.shape.needs)
            self._changed(host)

    def _take(self, host: Host, needs: Needs) -> None:
        add(host.now, needs, -1)
        add(host.soon, needs, -1)
        self._changed(host)

    def _changed(self, host: Host) -> None:
        for room in self._rooms.values():
            room.stale.add(host.index)


def _at_hand(pod: PodRecord, host: Host) -> Needs:
    return tuple((name, max(0, min(n, host.soon.get(name, 0)))) for name, n in pod.shape.needs)
