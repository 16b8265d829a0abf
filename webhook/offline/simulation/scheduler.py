"""A model of kube-scheduler. It tries a pod's nominated node, else spreads, else preempts."""

from collections import Counter
from collections.abc import Iterable, Iterator

from webhook.planner.records import NodeRecord, PodRecord


class _Node:
    def __init__(self, record: NodeRecord) -> None:
        self.record = record
        self.free = Counter(record.allocatable)
        self.pods: dict[str, PodRecord] = {}
        self.nominated: dict[str, PodRecord] = {}

    def allows(self, pod: PodRecord) -> bool:
        node = self.record
        constraints = pod.shape.constraints
        return pod.model in ("", node.model) and constraints.allow(
            node.name, node.labels, node.blocking_taints
        )

    def fits(self, pod: PodRecord, without: Iterable[PodRecord] = ()) -> bool:
        """A nominated pod keeps its capacity from pods of its priority and below."""
        free = self.free
        if without or self.nominated:
            free = free.copy()
            for other in without:
                free.update(dict(other.shape.needs))
            for other in self.nominated.values():
                if other.uid != pod.uid and other.priority >= pod.priority:
                    free.subtract(dict(other.shape.needs))
        return all(amount <= free[name] for name, amount in pod.shape.needs)


class Scheduler:
    def __init__(self, nodes: Iterable[NodeRecord]) -> None:
        self._nodes = {node.name: _Node(node) for node in nodes}
        self._pending: dict[str, PodRecord] = {}
        self._retry = False  # Only a change can make a pending pod fit.

    def follow(self, old: PodRecord | None, new: PodRecord | None) -> None:
        if old and old.node:
            self._nodes[old.node].free.update(dict(old.shape.needs))
            del self._nodes[old.node].pods[old.uid]
        elif old and self._pending.pop(old.uid, None) and old.nominated:
            del self._nodes[old.nominated].nominated[old.uid]
        if new and new.node:
            self._nodes[new.node].free.subtract(dict(new.shape.needs))
            self._nodes[new.node].pods[new.uid] = new
        elif new and not new.gated:
            self._pending[new.uid] = new
            if new.nominated:
                self._nodes[new.nominated].nominated[new.uid] = new
        self._retry = self._retry or any(pod and not pod.gated for pod in (old, new))

    def decisions(self) -> Iterator[tuple[PodRecord, str, list[PodRecord]]]:
        """A pod, its node, and the pods to preempt there first. `follow` each before the next."""
        pending = (
            sorted(self._pending.values(), key=lambda pod: -pod.priority) if self._retry else []
        )
        self._retry, unschedulable = False, set()
        for pod in pending:
            like = pod.shape, pod.priority, pod.model, pod.nominated and pod.uid
            if like in unschedulable:
                continue
            if node := self._free_node(pod):
                yield pod, node.record.name, []
            elif (
                pod.preempts and not self._awaits_victims(pod) and (found := self._preemption(pod))
            ):
                yield pod, *found
            else:
                unschedulable.add(like)

    def _free_node(self, pod: PodRecord) -> _Node | None:
        if (nominated := self._nodes.get(pod.nominated)) and nominated.fits(pod):
            return nominated
        resource, amount = pod.shape.needs[0]
        roomy = (node for node in self._nodes.values() if node.free[resource] >= amount)
        by_free = sorted(roomy, key=lambda node: -node.free[resource])
        return next((node for node in by_free if node.fits(pod) and node.allows(pod)), None)

    def _awaits_victims(self, pod: PodRecord) -> bool:
        pods = self._nodes[pod.nominated].pods.values() if pod.nominated else ()
        return any(each.deletion_deadline and each.priority < pod.priority for each in pods)

    def _preemption(self, pod: PodRecord) -> tuple[str, list[PodRecord]] | None:
        """All lower priorities go, and then the highest and oldest come back while they fit."""
        choices = []
        for name, node in self._nodes.items():
            victims = [each for each in node.pods.values() if each.priority < pod.priority]
            if victims and node.fits(pod, victims) and node.allows(pod):
                for each in sorted(victims, key=lambda each: (-each.priority, each.started)):
                    if node.fits(pod, rest := [other for other in victims if other is not each]):
                        victims = rest
                choices.append(
                    (max(each.priority for each in victims), len(victims), name, victims)
                )
        return min(choices)[2:] if choices else None
