"""Stands for election, and while elected settles the ledger and runs the other runnables."""

import logging
import threading
import time
from collections.abc import Callable, Collection
from contextlib import ExitStack

from webhook.audit.log import AuditLog
from webhook.cluster.api import Api, ApiError
from webhook.cluster.events import Events
from webhook.cluster.lease import Lease, lease_path
from webhook.cluster.ledger_store import LedgerStore
from webhook.cluster.policies import ClusterPolicies, PolicySource
from webhook.controller.context import LeaderContext, Runnable
from webhook.controller.gatekeeper import GateKeeper
from webhook.controller.ledger_reconciler import LedgerReconciler, SupersededError
from webhook.controller.pods import Pods
from webhook.controller.status import StatusWriter
from webhook.kube.meta import Object

log = logging.getLogger(__name__)

# Each write of ours can cost a worker a lost race, so changes are gathered for this long.
_SETTLE_PAUSE = 0.25
_POLL = 0.25


def runnables_of(context: LeaderContext) -> list[Runnable]:
    runnables: list[Runnable] = [GateKeeper(context)]
    if isinstance(context.policies, ClusterPolicies):
        runnables.append(StatusWriter(context, context.policies))
    return runnables


class Leader:
    def __init__(self, api: Api, namespace: str, exempt: Collection[str], audit: AuditLog) -> None:
        self._api, self._namespace, self._exempt = api, namespace, exempt
        self._audit, self._events = audit, Events(api)
        self._changed = threading.Event()
        self._runnables: list[Runnable] = []

    def wake(self) -> None:
        self._changed.set()
        for runnable in self._runnables:
            runnable.wake()

    def run(self, policies: PolicySource, stopping: threading.Event) -> None:
        while not (policies.synced.wait(_POLL) or stopping.is_set()):
            pass
        lease = Lease(self._api, self._namespace).start()
        while not stopping.is_set():
            if (term := lease.wait(_POLL)) is None:
                continue

            def leading(term: int = term) -> bool:
                return lease.held(term) and not stopping.is_set()

            try:
                self._lead(policies, leading)
            except Exception as error:  # Every term starts from nothing, so that is the cure.
                expected = isinstance(error, ApiError | SupersededError)
                log.warning("starting the term again: %r", error, exc_info=not expected)
                stopping.wait(1)
        lease.stop()
        self._events.stop()

    def _lead(self, policies: PolicySource, leading: Callable[[], bool]) -> None:
        with ExitStack() as cleanup:
            store = LedgerStore(self._api, self._namespace, self._changed.set)
            cleanup.callback(store.watch.start().stop)
            reconciler = LedgerReconciler(self._api, store, leading)
            reconciler.take_over()

            pods = Pods(self._api, policies.current, self._exempt, self._installed_at())
            pods.listeners.append(self.wake)
            cleanup.callback(pods.watch.start().stop)
            while not pods.watch.synced.wait(_POLL):
                if not leading():
                    return

            context = LeaderContext(
                self._api, self._namespace, policies, pods, self._audit, self._events, leading
            )
            self._runnables = runnables_of(context)
            cleanup.callback(self._runnables.clear)
            for runnable in self._runnables:
                runnable.start()
                cleanup.callback(runnable.stop)
            while leading() and pods.follow(policies.current):
                self._settle(reconciler, pods)

    def _settle(self, reconciler: LedgerReconciler, pods: Pods) -> None:
        self._changed.clear()
        try:
            reconciler.settle(pods)
        except ApiError as error:
            log.warning("cannot settle the ledger: %s", error)
            time.sleep(1)
            return
        time.sleep(_SETTLE_PAUSE)
        look = reconciler.seconds_to_next_look()
        self._changed.wait(1 if look is None else min(look, 1))

    def _installed_at(self) -> str:
        """The Lease is as old as our first start, by the same clock as the pods' ages."""
        lease = self._api.get(lease_path(self._namespace), Object)
        return lease.metadata.creation_timestamp or ""
