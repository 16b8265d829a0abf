"""Rule 4: keeping room for a pod that needs more than is free.

Kept GPUs stand idle while the node's other pods run to their end. Under a standing backlog of
mixed sizes that would cost a sixth of the cluster, so borrowers have an allowance between them.
Once it is spent, those that are keeping room go on, and no other begins until it has recovered.
"""

from webhook.planner.records import PodRecord
from webhook.queues.room import Free, Host, Hosts, add
from webhook.queues.snapshot import Keeping

ALLOWANCE = 0.03  # of the cluster's GPU time
_HALF_LIFE = 12 * 3600


class Keeper:
    def __init__(self, before: Keeping, now: float, hosts: Hosts, gpus: int) -> None:
        self._before, self._now, self._hosts, self._gpus = before, now, hosts, gpus
        left = 0.5 ** (max(0, now - before.at) / _HALF_LIFE)
        self._spent = before.spent * left + before.idle * (1 - left)
        self._pods: set[str] = set()
        self._queues: set[str] = set()
        self._idle = 0

    @property
    def keeping(self) -> Keeping:
        idle = self._idle / self._gpus if self._gpus else 0
        return Keeping(frozenset(self._pods), idle, self._spent, self._now)

    def heads_its_line(self, pod: PodRecord) -> bool:
        """True for the first pod of each queue that asks. Only that one holds others back."""
        first = pod.queue not in self._queues
        self._queues.add(pod.queue)
        return first

    def keep(self, pod: PodRecord, *, in_quota: bool) -> Host | None:
        """Whatever comes free on the node that is nearest to fitting the pod is kept for it."""
        if pod.gated_by_others or (pod.queue in self._queues and not in_quota):
            return None
        host = next(self._hosts.nearest(pod.shape, self._hosts.room("drained", _drained)), None)
        if host is None:
            return None
        self._queues.add(pod.queue)
        if not in_quota:
            if self._spent > ALLOWANCE and pod.uid not in self._before.pods:
                return None
            self._pods.add(pod.uid)
            resource, needed = pod.shape.needs[0]
            self._idle += pod.request.gpu * max(0, min(needed, host.now.get(resource, 0))) // needed
        self._hosts.keep(pod, host)
        return host


def _drained(host: Host) -> Free:
    """Services and notebooks may never end, so only what preemptible pods hold is waited for."""
    free = host.without(pod for pod in host.residents if pod.queue and pod.preemptible)
    add(free, host.owed.items(), -1)
    return free
