"""The queue tree's figures: for people, for metrics, and for the usage history."""

from collections import Counter
from collections.abc import Collection, Iterator

from webhook.kube.resources import NO_BOUND
from webhook.planner.records import PodRecord
from webhook.policy.tree import Queue
from webhook.queues.snapshot import Snapshot
from webhook.queues.standing import Standing
from webhook.queues.supply import Supply
from webhook.quota.status import ClusterStatus, QueueUsage


def figures_of(
    snapshot: Snapshot, pods: Collection[PodRecord], standing: Standing, supply: Supply
) -> ClusterStatus:
    gated = [pod for pod in pods if pod.gated]
    waiting = standing.tally(gated)
    non_preemptible = standing.tally(pod for pod in pods if not pod.preemptible)
    running = standing.tally(pod for pod in pods if pod.node)
    waiting_pods = Counter(level.name for pod in gated for level in standing.paths[pod.queue])

    def under(parent: Queue | None) -> Iterator[QueueUsage]:
        for queue in snapshot.queues.children(parent):
            yield QueueUsage(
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

    return ClusterStatus(
        version=1,
        enforcing=snapshot.settings.enforcing,
        gpus=supply.present,
        free_gpus=supply.free,
        queues=list(under(None)),
    )
