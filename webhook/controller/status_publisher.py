"""Publishes the cluster's status and detail, and keeps the usage history."""

import logging
import threading
import time
from collections.abc import Mapping
from http import HTTPStatus
from math import inf
from typing import Generic, TypeVar

from webhook import metrics
from webhook.cluster.api import ApiError
from webhook.cluster.configmap_store import ConfigMapStore, detail_store, status_store, usage_store
from webhook.controller.context import LeaderContext
from webhook.kube.resources import MODEL, Resources
from webhook.planner.state import ClusterState
from webhook.planner.status import cluster_detail, cluster_status
from webhook.quota.history import History

T = TypeVar("T")
log = logging.getLogger(__name__)

_HISTORY_SECONDS = 30.0
_REWRITE_SECONDS = 300.0  # in case it was deleted
# Every worker hears of every write of the status, so a larger tree is written less often.
_STATUS_SECONDS, _STATUS_SECONDS_PER_QUEUE = 0.2, 0.005
_DETAIL_SECONDS = 0.5
_MOST_ENTRIES = 20_000  # in each list of the detail; halved whenever a ConfigMap cannot hold it
_DUTY_CYCLE = 15  # Building a value takes at most one part in this many of the planner's time.


class _Writer(Generic[T]):
    """Stores the latest value from a thread of its own, so that a slow write delays no plan."""

    def __init__(self, context: LeaderContext, store: ConfigMapStore[T]) -> None:
        self.too_large = False
        self._context, self._store = context, store
        self._value: T | None = None
        self._changed, self._stopped = threading.Event(), threading.Event()
        threading.Thread(target=self._run, name="publish", daemon=True).start()

    def publish(self, value: T) -> None:
        if value != self._value:
            self._value = value
            self._changed.set()

    def stop(self) -> None:
        self._stopped.set()
        self._changed.set()

    def _run(self) -> None:
        while not self._stopped.is_set():
            self._changed.wait(_REWRITE_SECONDS)
            self._changed.clear()
            try:
                if (
                    self._value is not None
                    and self._context.leading()
                    and not self._stopped.is_set()
                ):
                    self._store.write(self._value)
            except ApiError as error:
                log.warning("cannot store the cluster's status: %s", error)
                sizes = HTTPStatus.REQUEST_ENTITY_TOO_LARGE, HTTPStatus.UNPROCESSABLE_ENTITY
                self.too_large = error.status in sizes
                self._stopped.wait(1)
                self._changed.set()


class StatusPublisher:
    def __init__(self, context: LeaderContext) -> None:
        api, namespace, self._context = context.api, context.namespace, context
        self._history = usage_store(api, namespace).read() or History(version=1, at=time.time())
        self._history_writer = _Writer(context, usage_store(api, namespace))
        self._status_writer = _Writer(context, status_store(api, namespace))
        self._detail_writer = _Writer(context, detail_store(api, namespace))
        self._history_due = self._status_due = self._detail_due = -inf
        self._status_is_stale = self._detail_is_stale = True
        self._most_entries = _MOST_ENTRIES

    def past_usage(self, now: float) -> Mapping[str, Mapping[str, float]]:
        """Time without a leader is charged to what this leader's first plan finds running."""
        if status := self._context.published.status:
            half_life = self._context.pods.policies.settings.half_life
            used = {queue.name: queue.used for queue in status.queues}
            gpus = Resources(
                {MODEL + each.name: each.gpus for each in status.models}, gpu=status.gpus
            )
            self._history = self._history.following(now, used, gpus, half_life)
        return self._history.fractions_by_key()

    def mark_stale(self) -> None:
        self._status_is_stale = self._detail_is_stale = True

    def publish(self, state: ClusterState) -> float:
        """Publishes what is due. Returns the seconds until more is."""
        self._status_is_stale |= time.monotonic() >= self._history_due
        if self._status_is_stale and time.monotonic() >= self._status_due:
            self._publish_status(state)
        if self._detail_is_stale and (started := time.monotonic()) >= self._detail_due:
            if self._detail_writer.too_large:
                self._most_entries, self._detail_writer.too_large = self._most_entries // 2, False
            self._detail_writer.publish(cluster_detail(state, self._most_entries))
            self._detail_is_stale, self._detail_due = False, _next_time(started, _DETAIL_SECONDS)
        status_due = self._status_due if self._status_is_stale else self._history_due
        return (
            min(status_due, self._detail_due if self._detail_is_stale else inf) - time.monotonic()
        )

    def stop(self) -> None:
        for writer in (self._history_writer, self._status_writer, self._detail_writer):
            writer.stop()
        metrics.publish_status(None)

    def _publish_status(self, state: ClusterState) -> None:
        context, started = self._context, time.monotonic()
        state.past_usage = self.past_usage(time.time())  # before what was running changes
        status = cluster_status(state, context.budgets.used, context.denied.by_queue)
        if status != context.published.status:
            context.published.status = status
            metrics.publish_status(status)
            self._status_writer.publish(status)
        pause = max(_STATUS_SECONDS, _STATUS_SECONDS_PER_QUEUE * len(status.queues))
        self._status_is_stale, self._status_due = False, _next_time(started, pause)
        if started >= self._history_due:
            self._history_due = started + min(
                _HISTORY_SECONDS, max(1, state.settings.half_life / 10)
            )
            if self._history.used:
                self._history_writer.publish(self._history)


def _next_time(started: float, pause: float) -> float:
    return started + max(pause, (time.monotonic() - started) * _DUTY_CYCLE)
