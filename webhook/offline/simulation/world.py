"""A pretend cluster: the real planner, a model of the scheduler, and pods that take time to go."""

from collections.abc import Iterable
from typing import Any

import msgspec

from webhook.offline.simulation.scheduler import schedule
from webhook.planner.records import NodeRecord, PodRecord
from webhook.policy.settings import Settings
from webhook.policy.tree import QueueTree
from webhook.queues.plan import Plan
from webhook.queues.planner import plan
from webhook.queues.snapshot import Memory, Snapshot


class Turn(msgspec.Struct, frozen=True):
    """What one plan and one pass of the scheduler did."""

    plan: Plan
    started: list[PodRecord]
    evicted: list[PodRecord]
    preempted: list[PodRecord]

    @property
    def changed(self) -> bool:
        return bool(self.plan.releases or self.started or self.evicted or self.preempted)


class World:
    def __init__(
        self, queues: QueueTree, settings: Settings, nodes: Iterable[NodeRecord], grace: float
    ) -> None:
        self.queues, self.settings, self.nodes = queues, settings, list(nodes)
        self.pods: dict[str, PodRecord] = {}
        self.past_usage: dict[str, float] = {}
        self._grace = min(grace, settings.max_grace_period)
        self._memory = Memory()

    def snapshot(self) -> Snapshot:
        return Snapshot(
            queues=self.queues,
            settings=self.settings,
            pods=list(self.pods.values()),
            nodes=self.nodes,
            past_usage=self.past_usage,
            memory=self._memory,
        )

    def turn(self, now: float) -> Turn:
        decided = plan(self.snapshot(), now)
        self._memory = decided.memory
        for release in decided.releases:
            self._change(release.pod.uid, gated=False, nominated=release.node)
        evicted = [victim.pod for each in decided.evictions for victim in each.victims]
        self._terminate(evicted, now)
        bindings, preemptions = schedule(self.nodes, self.pods.values())
        started = [self._change(uid, node=node, started=now) for uid, node in bindings.items()]
        preempted = []
        for pod, node, victims in preemptions:
            self._change(pod.uid, nominated=node)
            preempted += victims
        self._terminate(preempted, now)
        return Turn(decided, started, evicted, preempted)

    def _terminate(self, victims: Iterable[PodRecord], now: float) -> None:
        for victim in victims:
            if self.pods[victim.uid].node:
                self._change(victim.uid, deletion_deadline=now + self._grace)
            else:
                del self.pods[victim.uid]

    def _change(self, uid: str, **fields: Any) -> PodRecord:
        pod = self.pods[uid] = msgspec.structs.replace(self.pods[uid], **fields)
        return pod
