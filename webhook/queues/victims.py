"""Rule 7: as few victims as will do, and none unless they do."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TypeVar

from webhook.planner.records import PodRecord

K = TypeVar("K")
Victims = Sequence[PodRecord]


def cost(victims: Victims) -> tuple[int, int, int, int, float]:
    """Less is better: low priority, pods that have not started, few, small, and young."""
    return (
        max(each.priority for each in victims),
        sum(1 for each in victims if each.node),
        len(victims),
        sum(each.request.gpu for each in victims),
        -min(each.started or each.created for each in victims),
    )


def fewest(
    candidates: Iterable[PodRecord],
    lack: Mapping[K, int],
    frees: Callable[[PodRecord], Mapping[K, int]],
    allowed: Callable[[Victims], bool] = lambda _: True,
) -> Victims | None:
    """A cheap set that makes up every lack, and from which no pod could be spared."""
    if not lack:
        return []
    gives: dict[str, list[int]] = {}
    useful = []
    for pod in candidates:
        freed = frees(pod)
        gives[pod.uid] = [freed.get(key, 0) for key in lack]
        if any(gives[pod.uid]) and allowed([pod]):
            useful.append(pod)
    needed = list(lack.values())
    choices: list[Victims] = [[pod] for pod in useful if _covers(gives[pod.uid], needed)]
    # The best set is a knapsack problem. Small pods first and large pods first come close.
    for sign in (1, -1):
        useful.sort(key=lambda p: (p.priority, bool(p.node), sign * p.request.gpu, -p.started))
        if chosen := _greedy(useful, gives, needed, allowed):
            choices.append(chosen)
    return min(choices, key=cost, default=None)


def _covers(given: Sequence[int], needed: Sequence[int]) -> bool:
    return all(map(int.__ge__, given, needed))


def _greedy(
    candidates: Victims,
    gives: Mapping[str, list[int]],
    needed: list[int],
    allowed: Callable[[Victims], bool],
) -> Victims | None:
    chosen: list[PodRecord] = []
    for pod in candidates:
        helps = any(given and need > 0 for given, need in zip(gives[pod.uid], needed, strict=True))
        if helps and (not chosen or allowed([*chosen, pod])):
            chosen.append(pod)
            needed = list(map(int.__sub__, needed, gives[pod.uid]))
            if max(needed) <= 0:
                break
    else:
        return None
    for pod in chosen[-2::-1]:
        without = list(map(int.__add__, needed, gives[pod.uid]))
        if max(without) <= 0:
            chosen.remove(pod)
            needed = without
    return chosen
