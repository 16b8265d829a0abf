"""Rule 2: whose turn it is."""

import heapq
from collections import defaultdict
from collections.abc import Iterable, Iterator

from webhook.planner.records import PodRecord
from webhook.policy.tree import Queue
from webhook.queues.standing import Standing


def in_turn(pods: Iterable[PodRecord], standing: Standing) -> Iterator[PodRecord]:
    """Within a queue by priority, then age. Between queues by `Standing.rank`, level by level.

    A queue is ranked anew after each of its pods, so decide on a pod before taking the next.
    """
    lines: dict[Queue | None, list[PodRecord]] = defaultdict(list)
    children: dict[Queue | None, dict[Queue, None]] = defaultdict(dict)
    for pod in sorted(pods, key=lambda each: (-each.priority, each.created)):
        path = standing.paths[pod.queue]
        if path[0] not in lines:
            for level in path:
                children[level.parent][level] = None
        lines[path[0]].append(pod)

    def under(parent: Queue | None) -> Iterator[PodRecord]:
        yield from lines[parent]
        streams = [(child, under(child)) for child in children[parent]]
        heads = [next(stream) for _, stream in streams]
        heap = [(standing.rank(q), heads[i].created, i) for i, (q, _) in enumerate(streams)]
        heapq.heapify(heap)
        while heap:
            index = heapq.heappop(heap)[-1]
            yield heads[index]
            child, stream = streams[index]
            if head := next(stream, None):
                heads[index] = head
                heapq.heappush(heap, (standing.rank(child), head.created, index))

    return under(None)
