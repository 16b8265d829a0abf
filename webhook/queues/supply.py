"""How many GPUs the cluster has to give."""

from collections import defaultdict

import msgspec

from webhook.queues.snapshot import Snapshot


class Supply(msgspec.Struct, frozen=True):
    """In thousandths."""

    present: int
    to_come: int  # the part of `capacity` that no node provides yet
    taken: int  # by bound pods
    unqueued: int  # the part of `taken` that no queue answers for

    @property
    def shared(self) -> int:
        return max(0, self.present + self.to_come - self.unqueued)

    @property
    def free(self) -> int:
        return max(0, self.present + self.to_come - self.taken)


def supply_of(snapshot: Snapshot) -> Supply:
    """A cordoned or failed node counts for what still runs there, and so do DRA devices."""
    on_node: dict[str, int] = defaultdict(int)
    taken = unqueued = claimed = 0
    for pod in snapshot.pods:
        if (gpus := pod.request.gpu) and pod.node:
            taken += gpus
            unqueued += 0 if snapshot.queues.get(pod.queue) else gpus
            if pod.claims_devices:
                claimed += gpus
            else:
                on_node[pod.node] += gpus
    accelerators = snapshot.settings.accelerators
    present = claimed + sum(
        node.gpus(accelerators) if node.in_service else on_node[node.name]
        for node in snapshot.nodes
    )
    return Supply(present, max(0, (snapshot.settings.capacity or 0) - present), taken, unqueued)
