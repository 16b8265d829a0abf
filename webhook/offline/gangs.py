"""A workload's gangs, as `check` reports them and a test case expects them."""

from collections.abc import Iterable

import msgspec

from webhook.admission.subject import Membership, Subject
from webhook.kube.resources import ONE_GPU


class GangResult(msgspec.Struct, frozen=True):
    size: int
    gpus: float  # of one such gang
    staged: bool
    replicas: int  # how many such gangs run side by side


def gang_results(templates: Iterable[Subject]) -> list[GangResult]:
    """One for each gang, however many templates its members are made from."""
    # The preemptible members of a gang are counted apart from the others.
    parts: dict[object, dict[bool, Membership]] = {}
    for each in templates:
        if each.gang:
            parts.setdefault((each.queue, each.gang.name), {})[each.preemptible] = each.gang
    return [_result(*each.values()) for each in parts.values()]


def gpu_count(thousandths: int) -> float:
    """An int if it is whole, so that JSON has 4 and not 4.0."""
    whole, part = divmod(thousandths, ONE_GPU)
    return thousandths / ONE_GPU if part else whole


def _result(gang: Membership, *other_parts: Membership) -> GangResult:
    gpus = sum(each.request.gpu for each in (gang, *other_parts))
    return GangResult(gang.size, gpu_count(gpus), gang.staged, gang.copies)
