"""Keeps the usage history, and publishes each plan's figures."""

import logging
import time
from typing import TypeVar

from webhook import metrics
from webhook.cluster.api import ApiError
from webhook.cluster.configmap_store import ConfigMapStore, status_store, usage_store
from webhook.controller.context import LeaderContext
from webhook.kube.resources import ONE_GPU, UNBOUNDED
from webhook.quota.history import History
from webhook.quota.status import ClusterStatus, QueueUsage

T = TypeVar("T")
log = logging.getLogger(__name__)

USAGE_SECONDS = 30.0
# Every worker hears of every write, so a larger tree is written less often.
_STATUS_SECONDS, _STATUS_SECONDS_PER_QUEUE = 0.2, 0.005


class Bookkeeper:
    def __init__(self, context: LeaderContext) -> None:
        self._context = context
        self._usage = usage_store(context.api, context.namespace)
        self._status = status_store(context.api, context.namespace)
        self._history = self._usage.read() or History(version=1, at=time.time())
        self._figures: ClusterStatus | None = None
        self._written: ClusterStatus | None = None
        self._usage_at = self._status_at = float("-inf")

    @property
    def has_work(self) -> bool:
        return self._written != self._figures

    def past_usage(self, now: float) -> dict[str, float]:
        """Time without a leader is charged to what this leader's first plan finds running."""
        if figures := self._figures:
            half_life = self._context.policies.current.settings.half_life
            self._history = self._history.advanced(now, figures.running(), figures.gpus, half_life)
        return self._history.fractions()

    def note(self, figures: ClusterStatus) -> None:
        if figures != self._figures:
            self._figures = figures
            self._context.figures[:] = map(_in_gpus, figures.queues)
            metrics.publish_queues(self._context.figures)
        now = time.monotonic()
        pause = max(_STATUS_SECONDS, _STATUS_SECONDS_PER_QUEUE * len(figures.queues))
        stale = self.has_work or now >= self._status_at + 10 * USAGE_SECONDS  # or was deleted
        if stale and now >= self._status_at + pause:
            self._status_at = now
            if self._put(self._status, figures):
                self._written = figures
        pause = min(USAGE_SECONDS, max(1, self._context.policies.current.settings.half_life / 10))
        if self._history.used and now >= self._usage_at + pause:
            self._usage_at = now
            self._put(self._usage, self._history)

    def _put(self, store: ConfigMapStore[T], value: T) -> bool:
        if not self._context.leading():
            return False
        try:
            store.write(value)
        except ApiError as error:
            log.warning("cannot store the queues' figures: %s", error)
            return False
        return True


def _in_gpus(queue: QueueUsage) -> metrics.QueueFigures:
    return metrics.QueueFigures(
        queue=queue.name,
        quota=queue.quota.gpu / ONE_GPU if queue.quota.gpu < UNBOUNDED else None,
        limit=queue.limit.gpu / ONE_GPU if queue.limit.gpu < UNBOUNDED else None,
        used=queue.used.gpu / ONE_GPU,
        non_preemptible=queue.non_preemptible.gpu / ONE_GPU,
        share=queue.share / ONE_GPU,
        waiting_gpus=queue.waiting.gpu / ONE_GPU,
        waiting_pods=queue.waiting_pods,
    )
