"""Rules 5 and 6: who may be evicted for whom."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import islice, takewhile

from webhook.kube.resources import RESOURCES, UNBOUNDED, Resource
from webhook.planner.records import PodRecord, Shape
from webhook.policy.tree import Queue
from webhook.queues.room import Host, Hosts, fits
from webhook.queues.snapshot import Snapshot
from webhook.queues.standing import Standing
from webhook.queues.victims import Victims, cost, fewest

Clearing = tuple[Host, Victims]

# Like the scheduler, we choose among a sample on a large cluster. A plan that has searched its
# fill leaves the pods whose turn comes later to the next plan, which bounds its time.
_COMPARED = 16
_MOST_HOSTS = 250  # in one search
_MOST_SEARCHES = 2000
_MOST_CANDIDATES = 128


class VictimFinder:
    """Finds victims and changes nothing, until it is told that they go."""

    def __init__(
        self,
        snapshot: Snapshot,
        now: float,
        pods: Iterable[PodRecord],
        standing: Standing,
        hosts: Hosts,
    ) -> None:
        """`pods` are the released, unprotected ones that an eviction would remove."""
        self._standing, self._hosts = standing, hosts
        self._reclaims = snapshot.settings.reclaim
        self._started_by = now - snapshot.settings.min_runtime
        self._searches = _MOST_SEARCHES
        self._evictable: set[str] = set()
        self._removed: set[str] = set()
        self._tried: set[tuple[str, str, int, Shape, bool]] = set()
        self._of_queue: dict[str, list[PodRecord]] = defaultdict(list)
        self._borrowers_under: dict[str, list[PodRecord]] = defaultdict(list)
        self._refused: list[tuple[PodRecord, str]] = []
        self._too_young: dict[str, PodRecord] = {}  # one for each queue
        for pod in sorted(pods, key=lambda p: (p.priority, bool(p.node), -p.started, -p.created)):
            if pod.uid in snapshot.unevictable:
                self._refused.append((pod, snapshot.unevictable[pod.uid]))
                continue
            self._evictable.add(pod.uid)
            self._of_queue[pod.queue].append(pod)
            if standing.is_borrower(pod):
                for level in standing.paths[pod.queue][1:]:
                    self._borrowers_under[level.name].append(pod)
                if pod.started > self._started_by:
                    self._too_young[pod.queue] = pod

    def has_removed(self, pod: PodRecord) -> bool:
        return pod.uid in self._removed

    def remove(self, victim: PodRecord) -> None:
        self._removed.add(victim.uid)
        self._tried.clear()
        self._evictable.discard(victim.uid)
        self._standing.evict(victim)
        self._hosts.vacate(victim)

    def under_limits(self, pod: PodRecord, besides: Victims = ()) -> Victims | None:
        """Rule 5 at a limit: who else must go for every level to hold the pod."""
        lack = self._over_limits(pod)
        for victim in besides:
            for key, amount in self._frees(victim).items():
                if key in lack:
                    lack[key] -= amount
        lack = {key: amount for key, amount in lack.items() if amount > 0}
        candidates = (each for each in self._displaceable(pod) if each not in besides)
        return self._enough_of(candidates, lack) if lack else []

    def displace(self, pod: PodRecord) -> Clearing | None:
        """Rule 5 with no room."""
        if not self._worth_trying("displace", pod):
            return None
        by_node: dict[str, list[PodRecord]] = defaultdict(list)
        for each in self._displaceable(pod):
            by_node[each.node].append(each)
        hosts = (host for name in by_node if (host := self._hosts.named.get(name)))
        usable = (host for host in hosts if host.allows(pod.shape.constraints))
        return self._cheapest(pod, usable, lambda host: by_node[host.name])

    def reclaim(self, pod: PodRecord) -> Clearing | None:
        """Rule 6."""
        standing = self._standing
        in_quota = pod.uid in standing.in_quota
        if not (self._reclaims and self._is_entitled(pod) and self._worth_trying("reclaim", pod)):
            return None

        def others(host: Host) -> list[PodRecord]:
            return [each for each in self._borrowers(host) if each.queue != pod.queue]

        hosts = self._hosts
        room = hosts.room("above share", lambda host: host.without(self._above_share(host)))
        clearing = self._cheapest(
            pod, hosts.nearest(pod.shape, room), others, lambda some: self._is_fair(pod, some)
        )
        if clearing or not in_quota:
            return clearing
        # Shares count GPUs and know nothing of nodes, so every queue may be within its share
        # while borrowers hold the only nodes that this pod can use. Its quota is a guarantee.
        room = hosts.room("borrowed", lambda host: host.without(self._borrowers(host)))
        return self._cheapest(pod, hosts.nearest(pod.shape, room), others)

    def obstacle(self, pod: PodRecord, *, at_limit: bool = False) -> str:
        """What may be keeping the pod from the room that rules 5 and 6 would give it."""
        standing = self._standing
        in_quota, entitled = pod.uid in standing.in_quota, self._is_entitled(pod)

        def yields(other: PodRecord) -> bool:
            if other.queue == pod.queue:
                return other.priority < pod.priority
            if at_limit:
                top = standing.paths[pod.queue][-1]
                return (
                    in_quota and standing.is_borrower(other) and top in standing.paths[other.queue]
                )
            above = standing.excess(standing.paths[other.queue][0]) > 0
            return entitled and standing.is_borrower(other) and (in_quota or above)

        for other, refusal in self._refused[:_MOST_CANDIDATES]:
            if yields(other):
                return f"Pod {other.full_name} cannot be evicted: {refusal}"
        if at_limit or not entitled:
            return ""
        if not self._reclaims:
            return "Borrowed GPUs are not taken back, as reclaim.enabled is false."
        young = islice(self._too_young.values(), _COMPARED)
        if any(other.queue != pod.queue and yields(other) for other in young):
            return "Borrowers are not evicted until they have run for reclaim.minRuntime."
        return ""

    def _is_entitled(self, pod: PodRecord) -> bool:
        standing = self._standing
        if pod.uid in standing.in_quota:
            return pod.request.gpu > 0
        return standing.within_share(pod, standing.paths[pod.queue][:1])

    def _worth_trying(self, rule: str, pod: PodRecord) -> bool:
        """Not if a like pod has tried, and no one has been evicted since."""
        attempt = rule, pod.queue, pod.priority, pod.shape, pod.uid in self._standing.in_quota
        fresh = attempt not in self._tried
        self._tried.add(attempt)
        return fresh and self._searches > 0

    def _over_limits(self, pod: PodRecord) -> dict[tuple[Queue, Resource], int]:
        staying, request = self._standing.staying, pod.request
        return {
            (level, resource): excess
            for level in (self._standing.paths[pod.queue] if pod.gated else ())
            for resource in RESOURCES
            if request[resource] and (limit := level.limit[resource]) < UNBOUNDED
            if (excess := staying[level.name][resource] + request[resource] - limit) > 0
        }

    def _frees(self, pod: PodRecord) -> dict[tuple[Queue, Resource], int]:
        path = self._standing.paths[pod.queue]
        return {(level, each): pod.request[each] for level in path for each in RESOURCES}

    def _enough_of(
        self, candidates: Iterator[PodRecord], lack: Mapping[tuple[Queue, Resource], int]
    ) -> Victims | None:
        """The cheapest come first, so look further only while those seen are not enough."""
        seen: list[PodRecord] = []
        while self._searches > 0 and (more := list(islice(candidates, len(seen) + _COMPARED))):
            seen += more
            self._searches -= len(seen) // _COMPARED
            if victims := fewest(seen, lack, self._frees):
                return victims
        return None

    def _displaceable(self, pod: PodRecord) -> Iterator[PodRecord]:
        """Its own queue's lower priorities; and at a parent's limit, if in quota, borrowers."""
        own = takewhile(lambda each: each.priority < pod.priority, self._of_queue[pod.queue])
        yield from (each for each in own if each.uid in self._evictable)
        if pod.uid in self._standing.in_quota and (full := self._over_limits(pod)):
            highest, _ = list(full)[-1]
            for each in self._borrowers_under[highest.name]:
                if each.queue != pod.queue and each.uid in self._evictable:
                    yield each

    def _borrowers(self, host: Host) -> list[PodRecord]:
        return [
            each
            for each in host.residents
            if each.uid in self._evictable
            and each.node
            and each.started <= self._started_by
            and self._standing.is_borrower(each)
        ]

    def _above_share(self, host: Host) -> Iterator[PodRecord]:
        """The most that queues above their share could give up: small pods, then the largest."""
        by_queue: dict[str, list[PodRecord]] = defaultdict(list)
        for each in sorted(self._borrowers(host), key=lambda each: each.request.gpu):
            by_queue[each.queue].append(each)
        for name, pods in by_queue.items():
            if (excess := self._standing.excess(self._standing.paths[name][0])) > 0:
                yield pods.pop()
                # Any mix of the others may be the one that stays within the excess.
                if pods and pods[0].request.gpu < excess:
                    yield from pods

    def _is_fair(self, pod: PodRecord, victims: Victims) -> bool:
        """Below where the two queues' paths meet, the taker is within share and the giver above."""
        standing = self._standing
        in_quota, path = pod.uid in standing.in_quota, standing.paths[pod.queue]
        taken: dict[Queue, list[int]] = defaultdict(list)
        for victim in victims:
            theirs = standing.paths[victim.queue]
            ours = [level for level in path if level not in theirs]
            if theirs[0] in path or not victim.request.gpu:
                return False
            if not (in_quota or standing.within_share(pod, ours)):
                return False
            branch = [level for level in theirs if level not in path]
            # A pod too large for its share may still be its queue's due, after a long wait.
            owed = not in_quota and standing.served(branch[-1]) < standing.served(ours[-1])
            if owed and standing.excess(branch[-1]) < sum(
                each.request.gpu for each in victims if branch[-1] in standing.paths[each.queue]
            ):
                return False
            for level in branch:
                taken[level].append(victim.request.gpu)
        return all(sum(gpus) - max(gpus) < standing.excess(level) for level, gpus in taken.items())

    def _cheapest(
        self,
        pod: PodRecord,
        hosts: Iterable[Host],
        candidates: Callable[[Host], list[PodRecord]],
        allowed: Callable[[Victims], bool] = lambda _: True,
    ) -> Clearing | None:
        needs = pod.shape.needs
        found: list[Clearing] = []
        for host in islice(hosts, _MOST_HOSTS):
            if len(found) == _COMPARED or self._searches <= 0:
                break
            self._searches -= 1
            some = candidates(host)
            if fits(needs, host.without(some)):
                lack = {name: n for name, need in needs if (n := need - host.soon.get(name, 0)) > 0}
                if victims := fewest(some, lack, lambda each: dict(each.shape.needs), allowed):
                    found.append((host, victims))
        return min(found, key=lambda clearing: cost(clearing[1]), default=None)
