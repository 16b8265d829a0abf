"""A pretend cluster: the real planner, a model of the scheduler, and pods that take time to go."""

from collections.abc import Iterable
from typing import Any

import msgspec

from webhook.offline.simulation.scheduler import Scheduler
from webhook.planner.cycle import plan
from webhook.planner.plan import Plan
from webhook.planner.records import NodeRecord, PodRecord
from webhook.planner.state import ClusterState
from webhook.policy.settings import Settings
from webhook.policy.tree import QueueTree
from webhook.quota.usage import Usage


class Turn(msgspec.Struct, frozen=True):
    """What one plan and one pass of the scheduler did."""

    plan: Plan
    started: list[PodRecord]
    evicted: list[PodRecord]
    preempted: list[PodRecord]

    @property
    def changed(self) -> bool:
        decided = self.plan.releases or self.plan.unfinished
        return bool(decided or self.started or self.evicted or self.preempted)


class World:
    def __init__(
        self, queues: QueueTree, settings: Settings, nodes: Iterable[NodeRecord], grace: float
    ) -> None:
        self._nodes = by_name = {node.name: node for node in nodes}
        self.queues, self.settings = queues, settings
        self.pods: dict[str, PodRecord] = {}
        self.bound, self.non_preemptible = Usage(), Usage()
        self.state = ClusterState(queues, settings)
        self.state.update(0, nodes=by_name)
        self._scheduler = Scheduler(by_name.values())
        self._changed: dict[str, PodRecord | None] = {}
        self._grace = min(grace, settings.max_grace_period)

    def set_queues(self, queues: QueueTree) -> None:
        """The same queues with other quotas. As in the leader, the planner's state is made anew."""
        self.queues, old = queues, self.state
        self.state = ClusterState(queues, self.settings, old)
        self.state.update(old.now, self.pods, self._nodes)
        self.state.past_usage, self._changed = old.past_usage, {}

    def set_pod(self, uid: str, pod: PodRecord | None) -> None:
        old = self.pods.pop(uid, None)
        if pod:
            self.pods[uid] = pod
        self._changed[uid] = pod
        self._scheduler.follow(old, pod)
        for each, count in ((old, Usage.subtract), (pod, Usage.add)):
            if each and (queue := self.queues.get(each.queue)):
                if each.node:
                    count(self.bound, queue, each.request)
                if not each.preemptible:
                    count(self.non_preemptible, queue, each.request)

    def turn(self, now: float) -> Turn:
        self.state.update(now, self._changed)
        self._changed = {}
        decided = plan(self.state)
        self.state.commit(decided)
        for release in decided.releases:
            request = release.pod.request.on_model(release.model)
            changes = {"nominated": release.node, "model": release.model, "request": request}
            self._change(release.pod.uid, gated=False, **changes)
        evicted = [p for each in decided.evictions for v in each.victims for p in v.group.released]
        self._terminate(evicted, now)
        started, preempted = [], []
        for pod, node, victims in self._scheduler.decisions():
            if victims:
                running = [victim for victim in victims if victim.deletion_deadline is None]
                self._change(pod.uid, nominated=node)
                self._terminate(running, now)
                preempted += running
            else:
                started.append(self._change(pod.uid, node=node, nominated="", started=now))
        return Turn(decided, started, evicted, preempted)

    def _terminate(self, victims: Iterable[PodRecord], now: float) -> None:
        for victim in victims:
            if self.pods[victim.uid].node:
                self._change(victim.uid, deletion_deadline=now + self._grace)
            else:
                self.set_pod(victim.uid, None)

    def _change(self, uid: str, **fields: Any) -> PodRecord:
        pod = msgspec.structs.replace(self.pods[uid], **fields)
        self.set_pod(uid, pod)
        return pod
