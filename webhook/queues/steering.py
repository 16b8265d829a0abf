"""Which releases need a nominated node.

The scheduler places a released pod wherever it likes, and it likes the emptiest node: the very one
that we are keeping for a larger pod. It tries a pod's nominated node first, so we name one, but
only where its own choice could do harm.
"""

from collections import Counter
from collections.abc import Mapping, Sequence

from webhook.planner.records import PodRecord, Shape
from webhook.queues.plan import Release
from webhook.queues.room import Host, Hosts, fits


def steered(
    released: Sequence[tuple[PodRecord, Host | None]],
    claims: Mapping[Host, Sequence[PodRecord]],
    held: Mapping[str, object],
    hosts: Hosts,
) -> list[Release]:
    """`claims` are the pods, released or held, that this plan gave room on each host."""
    counts = Counter(pod.shape for pod, host in released if host)
    # Claimants that could go nowhere else. Pods of one shape may swap places, unless one is held.
    needed = {
        host: {
            None if pod.uid in held else pod.shape
            for pod in pods
            if pod.uid in held or not hosts.now.first(pod.shape)
        }
        for host, pods in (claims.items() if counts else ())
    }
    contested = [(host, shapes) for host, shapes in needed.items() if shapes]

    def could_intrude(shape: Shape) -> bool:
        together = tuple((name, amount * counts[shape]) for name, amount in shape.needs)
        return any(
            fits(shape.needs, host.unbound)
            and shapes != {shape}
            and not fits(together, host.now)
            and host.allows(shape.constraints)
            for host, shapes in contested
        )

    intruders = set(filter(could_intrude, counts))
    return [
        Release(pod, host.name if host and pod.shape in intruders else "") for pod, host in released
    ]
