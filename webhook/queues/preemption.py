"""Rule 3: what the native scheduler would do for a pod that has no free node.

It deletes pods of lower priority, on the node where the highest of them is lowest. It knows
nothing of "non-preemptible", so a pod for which it would take such a one stays gated.
"""

from itertools import islice

from webhook.planner.records import PodRecord
from webhook.queues.room import Free, Host, Hosts, add, fits

_COMPARED = 4  # hosts: the scheduler makes the real choice, so a sample will do


def harmless_preemption(pod: PodRecord, hosts: Hosts) -> tuple[Host, list[PodRecord]] | None:
    """Where priority makes room, if the scheduler would take no protected pod in its stead."""
    if not pod.preempts:
        return None

    def yielding(host: Host) -> list[PodRecord]:
        return [each for each in _below(pod.priority, host) if not each.protected]

    room = hosts.room(("yielding", pod.priority), lambda host: host.without(yielding(host)))
    choices = [
        (host, preemption_victims(pod, host, yielding(host)))
        for host in islice(room.fitting(pod.shape), _COMPARED)
    ]
    if not choices:
        return None
    host, victims = min(choices, key=lambda choice: highest(choice[1]))
    # A pod older than the install may have no priority at all, and so be the first to go.
    return None if endangered(pod, hosts, highest(victims) + 1) else (host, victims)


def endangered(pod: PodRecord, hosts: Hosts, below: int | None = None) -> PodRecord | None:
    """A protected pod, of a priority below this, that the scheduler might preempt for the pod."""
    if not pod.preempts:
        return None
    priority = pod.priority if below is None else below

    def exposed(host: Host) -> Free:
        if not any(each.protected for each in _below(priority, host)):
            return {}
        free = dict(host.node.allocatable)  # The scheduler knows nothing of room that we keep.
        for each in host.residents:
            if each.priority >= priority:
                add(free, each.shape.needs, -1)
        return free

    for host in hosts.room(("exposed", priority), exposed).fitting(pod.shape):
        for victim in preemption_victims(pod, host, _below(priority, host)):
            if victim.protected:
                return victim
    return None


def _below(priority: int, host: Host) -> list[PodRecord]:
    return [each for each in host.residents if each.priority < priority]


def highest(victims: list[PodRecord]) -> int:
    return max((each.priority for each in victims), default=-(2**31))


def preemption_victims(pod: PodRecord, host: Host, lower: list[PodRecord]) -> list[PodRecord]:
    """As the scheduler does it: all go, then the highest and oldest come back while they fit."""
    free = host.without(lower)
    victims = []
    for each in sorted(lower, key=lambda each: (-each.priority, each.started)):
        add(free, each.shape.needs, -1)
        if not fits(pod.shape.needs, free):
            add(free, each.shape.needs)
            victims.append(each)
    return victims
