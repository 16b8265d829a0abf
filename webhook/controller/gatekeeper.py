"""The leader's runnable at the gate: take a snapshot, plan, and carry the plan out."""

import logging
import threading
import time
from collections.abc import Sequence

import msgspec

from webhook import metrics
from webhook.cluster.api import ApiError
from webhook.controller.bookkeeping import USAGE_SECONDS, Bookkeeper
from webhook.controller.context import LeaderContext
from webhook.controller.evicting import Evictor
from webhook.controller.releasing import Releaser
from webhook.controller.telling import Teller
from webhook.queues.plan import Eviction, Hold
from webhook.queues.planner import plan
from webhook.queues.snapshot import Memory, Snapshot

log = logging.getLogger(__name__)

# While pods wait, shares drift and minRuntime runs out with no event to tell us.
_TICK_SECONDS = 0.5
_EVICTING_SECONDS = 1.0
_TELLING_SECONDS = 0.05
# Plans that only the clock or the figures call for take at most one part in this many of our time.
_LEISURE = 20


class GateKeeper:
    def __init__(self, context: LeaderContext) -> None:
        self._context = context
        self._woken, self._stopped = threading.Event(), threading.Event()
        self._releaser, self._evictor, self._teller = (
            Releaser(context),
            Evictor(context),
            Teller(context),
        )
        self._books = Bookkeeper(context)
        self._memory = Memory()
        self._plan_seconds = 0.0
        self._thread = threading.Thread(target=self._run, name="gate", daemon=True)

    def start(self) -> None:
        self._thread.start()

    def wake(self) -> None:
        self._woken.set()

    def stop(self) -> None:
        self._stopped.set()
        self._woken.set()
        self._thread.join()  # The next context's keeper must not plan beside this one.
        metrics.publish_queues([])

    def _run(self) -> None:
        while not self._stopped.is_set():
            if not self._context.leading():
                self._stopped.wait(0.1)
                continue
            try:
                self._round()
                self._rest()
            except Exception as error:  # Gated pods depend on this thread's living on.
                unexpected = not isinstance(error, ApiError)
                log.warning("will plan again: %r", error, exc_info=unexpected)
                self._stopped.wait(1)

    def _round(self) -> None:
        self._woken.clear()
        started, now, policies = time.monotonic(), time.time(), self._context.policies.current
        with self._context.pods.lock:
            pods = dict(self._context.pods.records)
        refused = self._releaser.amend(pods)
        unevictable = self._evictor.amend(pods)
        snapshot = Snapshot(
            queues=policies.queues,
            settings=policies.settings,
            pods=[pod for uid, pod in pods.items() if uid not in refused],
            nodes=self._context.nodes.records.values(),
            past_usage=self._books.past_usage(now),
            unevictable=unevictable,
            memory=self._memory,
        )
        decided = plan(snapshot, now)
        self._plan_seconds = time.monotonic() - started

        self._releaser.release(decided.releases)
        undone = {eviction.pod.uid for eviction in self._evict(decided.evictions)}
        promises = {uid: node for uid, node in decided.memory.promises.items() if uid not in undone}
        self._memory = msgspec.structs.replace(decided.memory, promises=promises)

        unsettled = dict.fromkeys(undone | {release.pod.uid for release in decided.releases})
        holds: dict[str, Hold | None] = {**decided.holds, **refused, **unsettled}
        self._teller.tell(pods, holds, max(_TELLING_SECONDS, self._plan_seconds))
        self._books.note(decided.figures)

    def _evict(self, evictions: Sequence[Eviction]) -> Sequence[Eviction]:
        """Returns those that are left to the next plan."""
        until = time.monotonic() + _EVICTING_SECONDS
        for index, eviction in enumerate(evictions):
            if time.monotonic() > until or not self._evictor.evict(eviction):
                self.wake()
                return evictions[index:]
        return ()

    def _rest(self) -> None:
        """Until a change that a pod may be waiting for, or until a plan is due anyway."""
        # Changes come in bursts, and the watches and the ledger need their turn too.
        self._stopped.wait(self._plan_seconds)
        since, leisure = time.monotonic(), self._plan_seconds * _LEISURE
        busy = self._pods_wait() or self._teller.has_work or self._books.has_work
        due = since + max(leisure, _TICK_SECONDS if busy else USAGE_SECONDS)
        while self._woken.wait(max(0, due - time.monotonic())) and not self._stopped.is_set():
            self._woken.clear()
            due = since + leisure
            if time.monotonic() >= due or self._pods_wait():
                return
            self._stopped.wait(self._plan_seconds / 5)

    def _pods_wait(self) -> bool:
        with self._context.pods.lock:
            records = self._context.pods.records.values()
            return any(pod.gated or (pod.queue and not pod.node) for pod in records)
