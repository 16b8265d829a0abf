"""The ledger: how much of each queue's quota non-preemptible pods hold.

Invariant: every admitted non-preemptible pod is in `settled` or in `pending`. It may briefly be
in both, which refuses too much and never too little.
"""

from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import Literal

import msgspec

from webhook.kube.amounts import NOTHING, RESOURCES, Amounts, Resource
from webhook.policy.tree import Queue, QueueTree

# By queue name, each queue's descendants included.
Use = Mapping[str, Amounts]


class Reservation(msgspec.Struct, frozen=True, gc=False):
    """Quota held for a pod that was admitted and that the leader has not seen yet."""

    namespace: str
    name: str
    queue: str
    request: Amounts


class Shortfall(msgspec.Struct, frozen=True):
    level: Queue
    resource: Resource
    used: Amounts
    request: Amounts


class Ledger(msgspec.Struct, frozen=True, kw_only=True):
    version: Literal[1]
    epoch: int  # of the leader that settles it
    settled: dict[str, Amounts]  # by the pods' own queue, so that a queue may change its parent
    pending: dict[str, Reservation]  # by pod uid

    def use(self, tree: QueueTree) -> dict[str, Amounts]:
        by_leaf = dict(self.settled)
        for held in self.pending.values():
            by_leaf[held.queue] = by_leaf.get(held.queue, NOTHING) + held.request
        return tree.rolled_up(by_leaf)

    def with_pending(self, reservations: Mapping[str, Reservation]) -> "Ledger":
        return msgspec.structs.replace(self, pending={**self.pending, **reservations})

    def settled_to(self, totals: Mapping[str, Amounts], dropped: Collection[str]) -> "Ledger":
        return msgspec.structs.replace(
            self,
            settled={queue: amounts for queue, amounts in totals.items() if amounts},
            pending={uid: held for uid, held in self.pending.items() if uid not in dropped},
        )


def first_shortfall(queue: Queue, request: Amounts, used: Use) -> Shortfall | None:
    """The lowest level whose quota cannot hold the request."""
    for level in queue.path_to_root():
        in_use = used.get(level.name, NOTHING)
        if resource := request.first_above(level.quota, in_use):
            return Shortfall(level, resource, in_use, request)
    return None


def charge(used: dict[str, Amounts], queue: Queue, request: Amounts) -> None:
    for level in queue.path_to_root():
        used[level.name] = used.get(level.name, NOTHING) + request


def refund(used: dict[str, Amounts], queue: Queue, request: Amounts) -> None:
    """Never below nothing: the pods may not all have been let in."""
    for level in queue.path_to_root():
        left = used.get(level.name, NOTHING) - request
        used[level.name] = Amounts(*(max(0, left[resource]) for resource in RESOURCES))


def shortfalls(
    ledger: Ledger, tree: QueueTree, wanted: Iterable[tuple[str, Reservation, bool]]
) -> Iterator[Shortfall | None]:
    """Serves (uid, reservation, dry run) in order. None is a yes, which later ones then count."""
    used = ledger.use(tree)
    granted = set(ledger.pending)
    for uid, reservation, dry_run in wanted:
        queue = tree.get(reservation.queue)
        assert queue, "a reservation is judged by the tree that it was made from"
        shortfall = None if uid in granted else first_shortfall(queue, reservation.request, used)
        if shortfall is None and not dry_run and uid not in granted:
            granted.add(uid)
            charge(used, queue, reservation.request)
        yield shortfall
