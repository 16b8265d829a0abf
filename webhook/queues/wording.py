"""What people are told about a pod that waits or is evicted."""

from functools import lru_cache

from webhook.kube import resources as amounts
from webhook.kube.resources import UNBOUNDED, Resource
from webhook.planner.records import PodRecord
from webhook.policy.tree import Queue
from webhook.queues.plan import Cause, Hold, Reason, Victim
from webhook.queues.standing import Standing
from webhook.quota.usage import Shortfall

# A plan words thousands of holds out of a few dozen numbers.
describe = lru_cache(maxsize=1024)(amounts.describe)
format_amount = lru_cache(maxsize=1024)(amounts.format_amount)


def no_queue(pod: PodRecord, queue: Queue | None) -> Hold:
    problem = "now has children, and only leaves take pods" if queue else "does not exist"
    return Hold(
        Reason.NO_QUEUE,
        f'Queue "{pod.queue}" {problem}. Restore it, or create the pod again in another queue.',
    )


def over_quota(shortfall: Shortfall) -> Hold:
    level, resource = shortfall.level, shortfall.resource
    return Hold(
        Reason.QUOTA,
        f"It is non-preemptible and asks for {describe(resource, shortfall.request[resource])}, "
        f'but queue "{level.name}" has {format_amount(resource, shortfall.used[resource])} of its '
        f"guaranteed {describe(resource, level.quota[resource])} in non-preemptible use.",
    )


def at_limit(shortfall: Shortfall, obstacle: str = "", *, behind_others: bool = False) -> Hold:
    level, resource = shortfall.level, shortfall.resource
    return Hold(
        Reason.LIMIT,
        f"It asks for {describe(resource, shortfall.request[resource])}, but queue "
        f'"{level.name}" has {format_amount(resource, shortfall.used[resource])} of its limit of '
        f"{describe(resource, level.limit[resource])} in use"
        f"{' or kept for pods ahead of this one' if behind_others else ''}. {obstacle}".strip(),
    )


def above_limit(shortfall: Shortfall) -> Hold:
    level, resource = shortfall.level, shortfall.resource
    return Hold(
        Reason.LIMIT,
        f"It asks for {describe(resource, shortfall.request[resource])}, and the whole limit of "
        f'queue "{level.name}" is now {describe(resource, level.limit[resource])}. Raise the '
        "limit, or ask for less.",
    )


def fits_no_node(pod: PodRecord) -> Hold:
    needs = ", ".join(
        f"{name}={format_amount('memory', n // 1000) if name == 'memory' else _count(n)}"
        for name, n in pod.shape.needs
        if name != "pods"
    )
    return Hold(
        Reason.NO_NODE,
        f"No node could take it, even if empty. It needs {needs}; check those, and its node "
        "selector, affinity and tolerations.",
    )


def no_room(pod: PodRecord, standing: Standing, obstacle: str) -> Hold:
    claim = "is within quota" if pod.uid in standing.in_quota else "must borrow"
    return Hold(
        Reason.NO_ROOM,
        f"It asks for {_asked(pod)} and {claim}, but the nodes that it can use are full or kept "
        f"for pods ahead of it. {_position(standing, pod)} {obstacle}".strip(),
    )


def shielding(pod: PodRecord, protected: PodRecord) -> Hold:
    kind = "is older than the install" if protected.preemptible else "is non-preemptible"
    return Hold(
        Reason.SHIELD,
        f"No node has {_asked(pod)} free for it, and to make room the scheduler would preempt pod "
        f"{protected.full_name}, which {kind}. It starts when a node has room.",
    )


def making_room(pod: PodRecord, node: str) -> Hold:
    where = f" on node {node}" if node else ""
    return Hold(
        Reason.MAKING_ROOM, f"It gets {_asked(pod)}{where} once terminating pods have gone."
    )


def evicted(victim: PodRecord, cause: Cause, pod: PodRecord, standing: Standing) -> Victim:
    """Call before the victim is taken out of the standing."""
    if victim.queue == pod.queue:
        why = f"has priority {pod.priority} to this pod's {victim.priority} in the same queue."
    else:
        right = "quota" if pod.uid in standing.in_quota else "fair share"
        limit = " under a limit that both queues share" if cause is Cause.DISPLACED else ""
        why = (
            f'is within the {right} of queue "{pod.queue}", while this pod was borrowing{limit}. '
            + _position(standing, victim)
        )
    message = f"Evicted for pod {pod.full_name}, which asks for {_asked(pod)} and {why}"
    return Victim(victim, cause, message)


def _position(standing: Standing, pod: PodRecord) -> str:
    queue, resource = standing.paths[pod.queue][0], _main_resource(pod)
    used, quota = standing.placed[queue.name][resource], queue.quota[resource]
    facts = [f"a quota of {format_amount(resource, quota)}"] if quota < UNBOUNDED else []
    if resource == "gpu":
        facts.append(f"a fair share of {_count(standing.shares[queue.name])}")
    against = f", with {' and '.join(facts)}" if facts else ""
    return f'Queue "{queue.name}" uses {describe(resource, used)}{against}.'


def _main_resource(pod: PodRecord) -> Resource:
    return "gpu" if pod.request.gpu else "cpu" if pod.request["cpu"] else "memory"


def _asked(pod: PodRecord) -> str:
    resource = _main_resource(pod)
    return describe(resource, pod.request[resource])


def _count(thousandths: int) -> str:
    return format_amount("gpu", thousandths)
