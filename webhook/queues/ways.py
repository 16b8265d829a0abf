"""The ways in which a pod can come by room, from the least disruptive to the most."""

import msgspec

from webhook.planner.records import PodRecord
from webhook.queues.evictions import VictimFinder
from webhook.queues.plan import Cause
from webhook.queues.preemption import endangered, harmless_preemption
from webhook.queues.room import Host, Hosts
from webhook.queues.snapshot import Offer, Snapshot
from webhook.queues.standing import Standing
from webhook.queues.victims import Victims

# A released pod that has had room for this long is stuck on something that we cannot see, such as
# a volume or anti-affinity. It claims no more.
CLAIM_SECONDS = 300


class Way(msgspec.Struct, frozen=True):
    host: Host | None = None
    ready: bool = True  # or else terminating pods must go first
    victims: Victims = ()
    cause: Cause = Cause.DISPLACED
    preempted: Victims = ()  # by the scheduler, we expect
    on_a_new_node: bool = False


class Ways:
    def __init__(self, snapshot: Snapshot, now: float, hosts: Hosts, to_come: int) -> None:
        self._now, self._hosts, self._memory = now, hosts, snapshot.memory
        self._to_come = self._unclaimed = to_come
        self.offers: dict[str, Offer] = {}
        self._lapsed: dict[str, Offer] = {}
        for pod in snapshot.pods:
            if pod.node or pod.gated:
                continue
            offer = self._memory.offers.get(pod.uid)
            if offer and now - offer.since >= CLAIM_SECONDS:
                self.offers[pod.uid] = self._lapsed[pod.uid] = offer
            elif not pod.queue and (host := hosts.named.get(pod.nominated)):
                hosts.keep(pod, host)  # The scheduler is preempting for it.

    def can_run(self, pod: PodRecord) -> bool:
        """Whether room is all that the pod is waiting for."""
        if pod.gated_by_others or self.has_lapsed(pod):
            return False
        grows = 0 < pod.request.gpu <= self._to_come
        return pod.claims_devices or grows or self._hosts.empty.first(pod.shape) is not None

    def has_lapsed(self, pod: PodRecord) -> bool:
        return pod.uid in self._lapsed and self._lapsed[pod.uid].on_a_node

    def free(self, pod: PodRecord) -> Way | None:
        """Room that costs no one anything."""
        if pod.claims_devices:
            return Way()
        hosts, shape = self._hosts, pod.shape
        meant = hosts.named.get(self._memory.promises.get(pod.uid) or pod.nominated)
        for room in (hosts.now, hosts.soon):
            if host := meant if meant and room.holds(shape, meant) else room.first(shape):
                return Way(host, ready=room is hosts.now)
        grows = 0 < pod.request.gpu <= self._unclaimed and pod.uid not in self._lapsed
        if grows and not (pod.gated and endangered(pod, hosts)):
            return Way(on_a_new_node=True)
        return None

    def find(
        self, pod: PodRecord, standing: Standing, finder: VictimFinder, *, at_limit: bool = False
    ) -> Way | None:
        if (way := self.free(pod)) or pod.gated_by_others:
            return way
        # At a limit someone goes in any case, and may as well leave the room too.
        if at_limit and (clearing := finder.displace(pod)):
            return Way(clearing[0], victims=clearing[1])
        before_the_scheduler = pod.uid in standing.in_quota or not pod.gated
        if before_the_scheduler and (preemption := harmless_preemption(pod, self._hosts)):
            return Way(preemption[0], preempted=preemption[1])
        if clearing := finder.reclaim(pod):
            return Way(clearing[0], victims=clearing[1], cause=Cause.RECLAIMED)
        if not at_limit and (clearing := finder.displace(pod)):
            return Way(clearing[0], victims=clearing[1])
        return None

    def take(self, pod: PodRecord, way: Way) -> None:
        if way.on_a_new_node:
            self._unclaimed -= pod.request.gpu
        elif way.host and way.preempted:
            self._hosts.preempt(pod, way.host, way.preempted)
        elif way.host:
            self._hosts.place(pod, way.host)
        if way.ready and not way.victims and not pod.gated:
            offer = Offer(self._now, not way.on_a_new_node)
            earlier = self._memory.offers.get(pod.uid, offer)
            self.offers[pod.uid] = earlier if earlier.on_a_node == offer.on_a_node else offer
