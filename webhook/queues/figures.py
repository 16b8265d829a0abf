"""The queue tree's figures: for people, for metrics, and for the usage history."""

from collections import Counter
from collections.abc import Collection, Iterator
from typing import Literal

import msgspec

from webhook.kube.amounts import NO_BOUND, NOTHING, Amounts
from webhook.policy.tree import Queue
from webhook.queues.snapshot import PodRecord, Snapshot
from webhook.queues.standing import Standing
from webhook.queues.supply import Supply


class QueueFigures(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True, rename="camel"):
    """One queue, with its descendants, before the plan is carried out."""

    name: str
    parent: str = ""
    quota: Amounts
    limit: Amounts = NO_BOUND
    used: Amounts = NOTHING  # by released pods
    non_preemptible: Amounts = NOTHING
    waiting: Amounts = NOTHING
    waiting_pods: int = 0
    running_gpus: int = 0
    share: int = 0
    past_usage: float = 0.0


class Figures(msgspec.Struct, frozen=True, kw_only=True, rename="camel"):
    """GPUs are in thousandths."""

    version: Literal[1]
    enforcing: bool
    gpus: int  # on nodes now
    free_gpus: int  # unused capacity included
    queues: list[QueueFigures]  # each parent before its children

    def running(self) -> dict[str, int]:
        return {queue.name: queue.running_gpus for queue in self.queues}


def figures_of(
    snapshot: Snapshot, pods: Collection[PodRecord], standing: Standing, supply: Supply
) -> Figures:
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
                limit=NO_BOUND if queue.limit == NO_BOUND else queue.limit,  # so it is omitted
                used=standing.released[queue.name],
                non_preemptible=non_preemptible[queue.name],
                waiting=waiting[queue.name],
                waiting_pods=waiting_pods[queue.name],
                running_gpus=running[queue.name].gpu,
                share=standing.shares[queue.name],
                past_usage=round(snapshot.past_usage.get(queue.name, 0.0), 3),
            )
            yield from under(queue)

    return Figures(
        version=1,
        enforcing=snapshot.settings.enforcing,
        gpus=supply.present,
        free_gpus=supply.free,
        queues=list(under(None)),
    )
