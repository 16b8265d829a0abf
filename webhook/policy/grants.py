"""Grants: more quota for a time."""

import math
from collections.abc import Iterable

import msgspec

from webhook.kube.quantity import thousandths
from webhook.kube.resources import MODEL, UNBOUNDED, Bounds, describe
from webhook.policy.documents import Grant
from webhook.policy.syntax import epoch_seconds


class QueueGrant(msgspec.Struct, frozen=True):
    """Times are seconds since the epoch."""

    queue: str
    gpus: int  # thousandths
    model: str
    start: float
    end: float
    written: Grant

    @classmethod
    def of(cls, queue: str, grant: Grant) -> "QueueGrant":
        start = epoch_seconds(grant.start) if grant.start else -math.inf
        end = epoch_seconds(grant.until)
        return cls(queue, thousandths(grant.gpus), grant.model, start, end, grant)

    @property
    def amount(self) -> str:
        return describe(MODEL + self.model if self.model else "gpu", self.gpus)


def with_grants(bounds: Bounds, grants: Iterable[QueueGrant], forbidden: Iterable[str]) -> Bounds:
    """A quota or a limit with grants added. A forbidden model needs a grant that names it."""
    for grant in grants:
        by_model = {key for key in bounds if key.startswith(MODEL)}
        if not grant.model:
            keys = by_model - {MODEL + model for model in forbidden}
        else:
            # The other models stay within what the queue had.
            others = {f"{MODEL}*": min(bounds[f"{MODEL}*"], bounds.gpu)}
            bounds, keys = Bounds(bounds | others), {MODEL + grant.model}
        more = {key: min(bounds[key] + grant.gpus, UNBOUNDED) for key in ("gpu", *sorted(keys))}
        bounds = Bounds(bounds | more)
    return bounds
