"""Settles the ledger: counts the pods that exist, and drops the reservations that are spent."""

import logging
import time
from collections.abc import Callable, Collection
from http import HTTPStatus

import msgspec

from webhook.cluster.api import Api, ApiError
from webhook.cluster.ledger_store import LedgerStore
from webhook.controller.pods import Pods
from webhook.kube.pod import Pod
from webhook.quota.ledger import Ledger, Reservation

log = logging.getLogger(__name__)

# The API server gives up on a create after this long, and does not tell us when one fails.
EXPIRY_SECONDS = 60.0
_FIRST_LOOK_SECONDS = 0.25
_MOST_LOOKS_AT_ONCE = 10
# For creates that we said yes to in a ledger that is lost: they land before we list pods.
_LANDING_SECONDS = 1.0


class SupersededError(Exception):
    """The ledger carries another leader's epoch."""


class PendingReservation(msgspec.Struct):
    """A reservation whose pod we wait for, by our own clock."""

    since: float
    next_look: float


class LedgerReconciler:
    def __init__(self, api: Api, store: LedgerStore, leading: Callable[[], bool]) -> None:
        self._api, self._store, self._leading = api, store, leading
        self._epoch = 0
        self._pending: dict[str, PendingReservation] = {}
        self._spent: set[str] = set()

    def take_over(self) -> None:
        """Fences off earlier leaders. A list of pods from before this could miss their work."""
        while self._leading():
            stored = self._store.read()
            known = self._store.last_readable
            self._epoch = (known.epoch if known else 0) + 1
            if stored.ledger is None:
                time.sleep(_LANDING_SECONDS)
                return
            if self._store.write(msgspec.structs.replace(stored.ledger, epoch=self._epoch), stored):
                return

    def settle(self, pods: Pods) -> None:
        stored = self._store.known
        self._look_for_missing_pods(self._store.last_readable, pods)
        while self._leading():
            if stored.ledger is None and stored != self._store.known:
                return  # Our watch has yet to bring the last reservations in it.
            ledger = stored.ledger or self._rebuilt()
            if ledger.epoch != self._epoch:
                if stored == (stored := self._store.read()):
                    raise SupersededError
                continue
            # One look at the pods gives both halves, so that no pod is in neither.
            with pods.lock:
                dropped = {
                    uid for uid in ledger.pending if uid in self._spent or pods.has_seen(uid)
                }
                settled = ledger.settled_to(pods.non_preemptible, dropped)
            if settled == stored.ledger or self._store.write(settled, stored):
                if stored.ledger is None:
                    log.info("built the ledger from %d pods", len(pods.records))
                return
            stored = self._store.read()

    def seconds_to_next_look(self) -> float | None:
        soonest = min(
            (reservation.next_look for reservation in self._pending.values()), default=None
        )
        return None if soonest is None else max(0, soonest - time.monotonic())

    def _rebuilt(self) -> Ledger:
        """The last reservations that we saw still stand for creates in flight."""
        last = self._store.last_readable
        return Ledger(
            version=1, epoch=self._epoch, settled={}, pending=last.pending if last else {}
        )

    def _look_for_missing_pods(self, ledger: Ledger | None, pods: Pods) -> None:
        now, pending = time.monotonic(), ledger.pending if ledger else {}
        self._spent &= pending.keys()
        self._pending = {
            uid: self._pending.get(uid) or PendingReservation(now, now + _FIRST_LOOK_SECONDS)
            for uid in pending
            if uid not in self._spent and not pods.has_seen(uid)
        }
        for uid in self._due(now):
            reservation = self._pending[uid]
            age = now - reservation.since
            if self._is_spent(uid, pending[uid], expired=age >= EXPIRY_SECONDS):
                self._spent.add(uid)
            until_expiry = EXPIRY_SECONDS - age
            reservation.next_look = now + (min(age, until_expiry) if until_expiry > 0 else 1)

    def _due(self, now: float) -> Collection[str]:
        due = [uid for uid, reservation in self._pending.items() if reservation.next_look <= now]
        return sorted(due, key=lambda uid: self._pending[uid].next_look)[:_MOST_LOOKS_AT_ONCE]

    def _is_spent(self, uid: str, reservation: Reservation, *, expired: bool) -> bool:
        """Read live, since our watch may be behind."""
        try:
            path = self._api.resource_path("v1", "Pod", reservation.namespace, reservation.name)
            pod = self._api.get(path, Pod)
        except ApiError as error:
            if error.status not in (HTTPStatus.NOT_FOUND, HTTPStatus.BAD_REQUEST):
                raise
            return expired
        return pod.metadata.uid != uid or pod.finished
