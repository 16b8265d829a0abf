"""The queue tree's figures: for people, for metrics, and for the usage history."""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence

import msgspec

from webhook.kube.amounts import Amounts
from webhook.policy.tree import Queue
from webhook.queues.snapshot import PodRecord, Snapshot
from webhook.queues.standing import Standing


class QueueFigures(msgspec.Struct, frozen=True, kw_only=True, rename="camel"):
    """One queue, with its descendants, before the plan is carried out."""

    name: str
    parent: str
    quota: Amounts
    limit: Amounts
    used: Amounts  # by released pods
    non_preemptible: Amounts
    waiting: Amounts
    waiting_pods: int
    running_gpus: int
    share: int
    past_usage: float

    @property
    def borrowed(self) -> int:
        return max(0, self.used.gpu - self.quota.gpu)


class Figures(msgspec.Struct, frozen=True, kw_only=True, rename="camel"):
    """GPUs are in thousandths."""

    gpus: int  # on nodes now
    free_gpus: int  # unused capacity included
    queues: Sequence[QueueFigures]  # each parent before its children

    def running(self) -> dict[str, int]:
        return {queue.name: queue.running_gpus for queue in self.queues}


def queue_figures(
    snapshot: Snapshot, pods: Collection[PodRecord], standing: Standing
) -> list[QueueFigures]:
    gated = [pod for pod in pods if pod.gated]
    waiting = standing.tally(gated)
    non_preemptible = standing.tally(pod for pod in pods if not pod.preemptible)
    running = standing.tally(pod for pod in pods if pod.node)
    waiting_pods = Counter(level.name for pod in gated for level in standing.paths[pod.queue])

    def under(parent: Queue | None) -> Iterator[QueueFigures]:
        for queue in snapshot.queues.children(parent):
            yield QueueFigures(
                name=queue.name,
                parent=parent.name if parent else "",
                quota=queue.quota,
                limit=queue.limit,
                used=standing.released[queue.name],
                non_preemptible=non_preemptible[queue.name],
                waiting=waiting[queue.name],
                waiting_pods=waiting_pods[queue.name],
                running_gpus=running[queue.name].gpu,
                share=standing.shares[queue.name],
                past_usage=round(snapshot.past_usage.get(queue.name, 0.0), 3),
            )
            yield from under(queue)

    return list(under(None))
