"""Fair share: how many GPUs each queue should have now, in thousandths."""

from collections.abc import Mapping, Sequence
from itertools import groupby

from webhook.kube.resources import ONE_GPU
from webhook.policy.tree import Queue, QueueTree


def fair_shares(
    tree: QueueTree,
    gpus: int,
    demand: Mapping[str, int],
    past_usage: Mapping[str, float],
    k_value: float,
) -> dict[str, int]:
    """Divides `gpus` level by level. `demand` is what runs or waits, by the pods' own queue."""
    wanted: dict[str, int] = {}
    shares: dict[str, int] = {}

    def want(queue: Queue) -> int:
        asked = demand.get(queue.name, 0) + sum(map(want, tree.children(queue)))
        wanted[queue.name] = min(asked, queue.limit.gpu)
        return wanted[queue.name]

    def divide(siblings: Sequence[Queue], total: int) -> None:
        shares.update((each.name, min(each.quota.gpu, wanted[each.name])) for each in siblings)
        spare = total - sum(shares[each.name] for each in siblings)
        by_priority = sorted(siblings, key=lambda each: -each.priority)
        for _, equals in groupby(by_priority, key=lambda each: each.priority):
            unmet = {each: wanted[each.name] - shares[each.name] for each in equals}
            for queue, extra in _by_weight(spare, unmet, past_usage, k_value).items():
                shares[queue.name] += extra
                spare -= extra
        for parent in siblings:
            if not parent.is_leaf:
                divide(tree.children(parent), shares[parent.name])

    roots = tree.children(None)
    for root in roots:
        want(root)
    divide(roots, gpus)
    return shares


def _by_weight(
    spare: int, unmet: Mapping[Queue, int], past_usage: Mapping[str, float], k_value: float
) -> dict[Queue, int]:
    """What a queue cannot use of its portion is divided again among the others."""
    given: dict[Queue, int] = {}
    competing = [queue for queue, amount in unmet.items() if amount > 0 and queue.weight > 0]
    while competing and spare > 0:
        portions = _portions(spare, competing, past_usage, k_value)
        satisfied = {queue: unmet[queue] for queue in competing if unmet[queue] <= portions[queue]}
        if not satisfied:
            return given | _in_whole_gpus(spare, portions, unmet)
        given |= satisfied
        spare -= sum(satisfied.values())
        competing = [queue for queue in competing if queue not in satisfied]
    return given


def _portions(
    spare: int, queues: Sequence[Queue], past_usage: Mapping[str, float], k_value: float
) -> dict[Queue, float]:
    """In proportion to max(0, W + k(W - U))."""
    weights = sum(queue.weight for queue in queues)
    due = {queue: queue.weight / weights for queue in queues}
    corrected = {
        queue: max(0.0, part + k_value * (part - past_usage.get(queue.name, 0)))
        for queue, part in due.items()
    }
    whole = sum(corrected.values())
    parts = {queue: part / whole for queue, part in corrected.items()} if whole else due
    # Rounded, so that a float's last digit decides no tie.
    return {queue: round(spare * part, 6) for queue, part in parts.items()}


def _in_whole_gpus(
    spare: int, portions: Mapping[Queue, float], unmet: Mapping[Queue, int]
) -> dict[Queue, int]:
    """By largest remainder. The sort is stable, so a tie goes to the older queue."""
    given = {queue: int(portion // ONE_GPU) * ONE_GPU for queue, portion in portions.items()}
    spare -= sum(given.values())
    for queue in sorted(portions, key=lambda each: round(given[each] - portions[each], 3)):
        extra = min(ONE_GPU, spare, unmet[queue] - given[queue])
        given[queue] += extra
        spare -= extra
    return given
