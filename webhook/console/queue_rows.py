"""The queue tree as the pages draw it."""

import msgspec

from webhook.live.queues import QueueReport, notes_on, report_of
from webhook.pages.charts import colour
from webhook.quota.status import ClusterStatus

NEUTRAL = "var(--submitted)"


class QueueRow(msgspec.Struct, frozen=True):
    queue: QueueReport
    depth: int
    is_leaf: bool
    colour: str
    notes: list[str]

    @property
    def bar_gpus(self) -> float:
        """The GPUs that its bar spans."""
        gpu = self.queue.gpu
        return max(gpu.used + gpu.waiting, gpu.quota or 0)


def queue_colours(status: ClusterStatus) -> dict[str, str]:
    """A colour for each leaf queue, the same on every page."""
    parents = {queue.parent for queue in status.queues}
    leaves = (queue.name for queue in status.queues if queue.name not in parents)
    return {name: colour(index) for index, name in enumerate(leaves)}


def queue_rows(status: ClusterStatus, names: set[str] | None = None) -> list[QueueRow]:
    """Each parent before its children. `names` keeps only those."""
    colours, depths, rows = queue_colours(status), dict[str, int](), []
    for queue in status.queues:
        if names is None or queue.name in names:
            depth = depths[queue.name] = depths.get(queue.parent, -1) + 1
            tone, notes = colours.get(queue.name, NEUTRAL), list(notes_on(queue))
            rows.append(QueueRow(report_of(queue), depth, queue.name in colours, tone, notes))
    return rows
