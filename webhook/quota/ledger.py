"""The ledger: how much of each queue's quota non-preemptible pods hold.

Invariant: every admitted non-preemptible pod is in `settled` or in `pending`. It may briefly be
in both, which refuses too much and never too little.
"""

from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import Literal

import msgspec

from webhook.kube.resources import NOTHING, Resources, decode_resources
from webhook.policy.tree import QueueTree
from webhook.quota.usage import Shortfall, Usage


class Reservation(msgspec.Struct, frozen=True, gc=False):
    """Quota held for a pod that was admitted and that the leader has not seen yet."""

    namespace: str
    name: str
    queue: str
    request: Resources


class Ledger(msgspec.Struct, frozen=True, kw_only=True):
    version: Literal[1]
    epoch: int  # of the leader that settles it
    settled: dict[str, Resources]  # by the pods' own queue, so that a queue may change its parent
    pending: dict[str, Reservation]  # by pod uid

    def use(self, tree: QueueTree) -> Usage:
        by_leaf = dict(self.settled)
        for held in self.pending.values():
            by_leaf[held.queue] = by_leaf.get(held.queue, NOTHING) + held.request
        return Usage.of(tree, by_leaf)

    def with_pending(self, reservations: Mapping[str, Reservation]) -> "Ledger":
        return msgspec.structs.replace(self, pending={**self.pending, **reservations})

    def settled_to(self, totals: Mapping[str, Resources], dropped: Collection[str]) -> "Ledger":
        return msgspec.structs.replace(
            self,
            settled={queue: amounts for queue, amounts in totals.items() if amounts},
            pending={uid: held for uid, held in self.pending.items() if uid not in dropped},
        )


decode_ledger = msgspec.json.Decoder(Ledger, dec_hook=decode_resources).decode


def shortfalls(
    ledger: Ledger, tree: QueueTree, wanted: Iterable[tuple[str, Reservation, bool]]
) -> Iterator[Shortfall | None]:
    """Serves (uid, reservation, dry run) in order. None is a yes, which later ones then count."""
    used = ledger.use(tree)
    granted = set(ledger.pending)
    for uid, reservation, dry_run in wanted:
        queue = tree.get(reservation.queue)
        assert queue, "a reservation is judged by the tree that it was made from"
        if uid in granted:
            yield None
        elif dry_run:
            yield used.shortfall(queue, reservation.request)
        else:
            if (shortfall := used.reserve(queue, reservation.request)) is None:
                granted.add(uid)
            yield shortfall
