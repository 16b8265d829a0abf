"""The planner: which gated pods to release, which to hold and why, and whom to evict for them.

1. No release takes a queue past its limit, or its non-preemptible use past its quota.
2. Within a queue: priority, then age. Between queues: pods in quota, then the queue furthest
   under its share.
3. A pod in quota is released even with no free node, unless that would cost a protected pod.
4. A borrower is released only into free room that no better claim is waiting for.
5. At a limit, or with no room, a pod displaces lower-priority pods of its own queue. At a
   parent's limit, a pod in quota displaces its siblings' borrowers.
6. A pod within its quota or fair share, with no room, reclaims other queues' borrowers.
7. No eviction unless it makes the pod fit. It is released when its victims are gone.
"""

from collections import defaultdict
from itertools import takewhile
from math import inf

from webhook.kube.resources import NOTHING
from webhook.planner.records import PodRecord
from webhook.queues import wording
from webhook.queues.evictions import VictimFinder
from webhook.queues.figures import figures_of
from webhook.queues.keeping import Keeper
from webhook.queues.plan import Cause, Eviction, Hold, Plan, Release
from webhook.queues.preemption import endangered
from webhook.queues.room import Host, Hosts, fits
from webhook.queues.snapshot import Memory, Snapshot
from webhook.queues.standing import Standing
from webhook.queues.steering import steered
from webhook.queues.supply import supply_of
from webhook.queues.turns import in_turn
from webhook.queues.victims import Victims
from webhook.queues.ways import Way, Ways
from webhook.quota.usage import Shortfall

# How far a terminating pod may be from its deadline, either way, and still be room on its way.
# Beyond that it has an endless grace period, a finalizer or a dead node.
_PATIENCE = 60


def plan(snapshot: Snapshot, now: float) -> Plan:
    planner = _Planner(snapshot, now)
    if snapshot.settings.enforcing:
        return planner.run()
    releases = [
        Release(pod) for pod in snapshot.pods if pod.gated and pod.deletion_deadline is None
    ]
    return Plan(releases=releases, evictions=[], holds={}, memory=Memory(), figures=planner.figures)


class _Planner:
    def __init__(self, snapshot: Snapshot, now: float) -> None:
        self._snapshot = snapshot
        self._holds: dict[str, Hold] = {}
        self._released: list[tuple[PodRecord, Host | None]] = []
        self._evictions: list[Eviction] = []
        self._promises: dict[str, str] = {}
        self._promised_hosts: list[Host] = []
        self._claims: dict[Host, list[PodRecord]] = defaultdict(list)

        earliest, latest = now - _PATIENCE, now + snapshot.settings.max_grace_period + _PATIENCE
        terminating = {
            pod.uid: pod.deletion_deadline
            for pod in snapshot.pods
            if pod.deletion_deadline is not None
        }
        self._leaving = {uid for uid, time in terminating.items() if earliest <= time <= latest}
        self._pods = [pod for pod in snapshot.pods if pod.queue and self._counts(pod)]
        supply = supply_of(snapshot)
        self._hosts = hosts = Hosts(snapshot.nodes, snapshot.pods, self._leaving)
        self._ways = Ways(snapshot, now, hosts, supply.to_come)
        self._keeper = Keeper(snapshot.memory.keeping, now, hosts, supply.present)
        self._standing = Standing(
            snapshot, self._pods, self._leaving, self._ways.can_run, supply.shared
        )
        self._non_preemptible = self._standing.tally(
            pod for pod in self._pods if not pod.preemptible and not pod.gated
        )
        evictable = (
            pod
            for pod in self._pods
            if not (pod.gated or pod.protected) and terminating.get(pod.uid, inf) > latest
        )
        self._finder = VictimFinder(snapshot, now, evictable, self._standing, hosts)
        self.figures = figures_of(snapshot, self._pods, self._standing, supply)

    def run(self) -> Plan:
        promised, in_quota = self._snapshot.memory.promises, self._standing.in_quota
        # Released pods that have room come first: the scheduler is giving it to them anyway.
        unbound = [pod for pod in self._pods if not pod.node and pod.deletion_deadline is None]
        unbound.sort(key=lambda pod: (pod.uid not in promised, not pod.nominated))
        waiting = [pod for pod in unbound if pod.gated or not self._has_room(pod)]
        for pod in waiting:
            if pod.uid in promised:
                self._consider(pod)
        waiting = [pod for pod in waiting if pod.uid not in promised]
        for pod in in_turn((pod for pod in waiting if pod.uid in in_quota), self._standing):
            self._consider(pod)
        for pod in in_turn((pod for pod in waiting if pod.uid not in in_quota), self._standing):
            self._consider(pod)
        # A copied manifest can bring our gate to a pod that has no queue to wait in.
        unqueued = (pod for pod in self._snapshot.pods if pod.gated and not pod.queue)
        strays = [Release(pod) for pod in unqueued if pod.deletion_deadline is None]
        return Plan(
            releases=[*steered(self._released, self._claims, self._holds, self._hosts), *strays],
            evictions=self._evictions,
            holds=self._holds,
            memory=Memory(self._promises, self._ways.offers, self._keeper.keeping),
            figures=self.figures,
        )

    def _counts(self, pod: PodRecord) -> bool:
        """Whether the pod has a place in a queue. A gated one that has none is told why."""
        queue = self._snapshot.queues.get(pod.queue)
        if not pod.gated:
            return queue is not None
        if pod.deletion_deadline is not None:
            return False
        if not (queue and queue.is_leaf):
            self._holds[pod.uid] = wording.no_queue(pod, queue)
            return False
        for level in queue.path_to_root():
            if resource := pod.request.first_above(level.limit):  # It was lowered since.
                shortfall = Shortfall(level, resource, NOTHING, pod.request)
                self._holds[pod.uid] = wording.above_limit(shortfall)
                return False
        return True

    def _has_room(self, pod: PodRecord) -> bool:
        """For a released pod. One that is not going to take any room needs none."""
        if pod.gated_by_others or self._ways.has_lapsed(pod):
            return True
        if way := self._ways.free(pod):
            self._take(pod, way)
        return way is not None

    def _consider(self, pod: PodRecord) -> None:
        standing = self._standing
        if not pod.gated and self._finder.has_removed(pod):
            return
        limit = standing.at_limit(pod, standing.staying) if pod.gated else None
        if pod.uid in standing.over_quota:
            self._holds[pod.uid] = wording.over_quota(standing.over_quota[pod.uid])
        elif limit:
            self._at_limit(pod, limit)
        elif behind := self._behind_others(pod):
            self._holds[pod.uid] = wording.at_limit(behind, behind_others=True)
        elif way := self._ways.find(pod, standing, self._finder):
            self._take(pod, way)
        else:
            self._without_room(pod)

    def _behind_others(self, pod: PodRecord) -> Shortfall | None:
        standing = self._standing
        if pod.gated and standing.ahead and pod.uid not in standing.in_quota:
            return standing.at_limit(pod, standing.staying, standing.ahead)
        return None

    def _at_limit(self, pod: PodRecord, limit: Shortfall) -> None:
        standing, finder = self._standing, self._finder
        if not pod.gated_by_others and (displaced := finder.under_limits(pod)):
            way = self._ways.find(pod, standing, finder, at_limit=True)
            if not way and pod.uid in standing.in_quota and not any(p.node for p in displaced):
                way = Way()  # It takes the place in line of pods that have no node either.
            if way and (others := finder.under_limits(pod, besides=way.victims)) is not None:
                self._take(pod, way, others)
                return
        self._holds[pod.uid] = wording.at_limit(limit, finder.obstacle(pod, at_limit=True))
        could_fit = self._ways.can_run(pod) and not standing.at_limit(pod, self._non_preemptible)
        if could_fit and self._keeper.heads_its_line(pod):
            above = limit.level.parent
            levels = takewhile(lambda level: level is not above, standing.paths[pod.queue])
            standing.ahead.add(levels, pod.request)

    def _take(self, pod: PodRecord, way: Way, displaced: Victims = ()) -> None:
        standing, node = self._standing, way.host.name if way.host else ""
        causes = [(each, way.cause) for each in way.victims]
        causes += [(each, Cause.DISPLACED) for each in displaced]
        if causes:
            victims = [wording.evicted(each, cause, pod, standing) for each, cause in causes]
            self._evictions.append(Eviction(pod, victims))
            for victim in victims:
                self._finder.remove(victim.pod)
        over_limit = pod.gated and standing.at_limit(pod, standing.released)
        ready = way.ready and not causes and not over_limit
        standing.admit(pod, placed=True)
        self._ways.take(pod, way)
        if way.host:
            self._claims[way.host].append(pod)
        if not ready:
            self._holds[pod.uid] = wording.making_room(pod, node)
            if causes or pod.uid in self._snapshot.memory.promises:
                self._promises[pod.uid] = node
                self._promised_hosts += [way.host] if way.host else []
        elif pod.gated:
            self._released.append((pod, None if way.preempted else way.host))

    def _without_room(self, pod: PodRecord) -> None:
        standing = self._standing
        in_quota = pod.uid in standing.in_quota
        hold = self._keeps_gated(pod) if in_quota and pod.gated else None
        released = in_quota and pod.gated and not hold
        if not hold and not self._hosts.empty.first(pod.shape):
            hold = wording.fits_no_node(pod)
        self._holds[pod.uid] = hold or wording.no_room(pod, standing, self._finder.obstacle(pod))
        if released:
            standing.admit(pod, placed=False)
            self._released.append((pod, None))
        if host := self._keeper.keep(pod, in_quota=in_quota):
            self._claims[host].append(pod)
            if pod.gated and not released:
                standing.ahead.add(standing.paths[pod.queue], pod.request)

    def _keeps_gated(self, pod: PodRecord) -> Hold | None:
        """The exceptions to rule 3."""
        if protected := endangered(pod, self._hosts):
            return wording.shielding(pod, protected)
        if self._standing.at_limit(pod, self._standing.released):
            return wording.making_room(pod, "")
        needs, constraints = pod.shape.needs, pod.shape.constraints
        if any(
            fits(needs, host.unbound) and host.allows(constraints) for host in self._promised_hosts
        ):
            return wording.no_room(pod, self._standing, "Pods are being evicted for one of those.")
        return None
