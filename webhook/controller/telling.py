"""Keeps our condition on waiting pods true, with few writes."""

import logging
import time
from collections.abc import Iterator, Mapping
from datetime import UTC, datetime

import msgspec

from webhook.audit.record import Reference
from webhook.cluster.api import ApiError
from webhook.controller.context import LeaderContext
from webhook.controller.releasing import patch_pod
from webhook.kube.names import RELEASED_CONDITION
from webhook.kube.pod import Condition
from webhook.planner.records import PodRecord
from webhook.queues.plan import Hold

log = logging.getLogger(__name__)

_WRITES_PER_SECOND = 20
_NEW_REASON_SECONDS = 1
# Only the numbers have changed. With many pods waiting, each hears of that less often.
_NEW_NUMBERS_SECONDS = 2
_NEW_NUMBERS_PER_SECOND = 2

_RELEASED = Condition(RELEASED_CONDITION, "True", "Released", "It is up to the scheduler now.")


class _Told(msgspec.Struct, frozen=True):
    condition: Condition
    at: float = float("-inf")


class Teller:
    def __init__(self, context: LeaderContext) -> None:
        self._context = context
        self._told: dict[str, _Told] = {}  # pods that show a reason to wait
        self._allowance = float(_WRITES_PER_SECOND)
        self._counted_at = time.monotonic()
        with context.pods.lock:
            for uid, pod in context.pods.records.items():
                if pod.released_condition and pod.released_condition.reason != _RELEASED.reason:
                    self._told[uid] = _Told(pod.released_condition)

    @property
    def has_work(self) -> bool:
        return bool(self._told)

    def tell(
        self, pods: Mapping[str, PodRecord], holds: Mapping[str, Hold | None], seconds: float
    ) -> None:
        """Writes for about this long. A hold of None is not settled: its pod is left as it is."""
        now = time.monotonic()
        earned = (now - self._counted_at) * _WRITES_PER_SECOND
        self._allowance, self._counted_at = min(self._allowance + earned, _WRITES_PER_SECOND), now
        self._told = {uid: told for uid, told in self._told.items() if uid in pods}
        due = sorted(self._due(pods, holds, now), key=lambda each: each[0])
        until = time.monotonic() + seconds
        for _, uid, condition in due:
            if self._allowance < 1 or time.monotonic() > until or not self._context.leading():
                return
            self._allowance -= 1
            self._write(pods[uid], condition)

    def _due(
        self, pods: Mapping[str, PodRecord], holds: Mapping[str, Hold | None], now: float
    ) -> Iterator[tuple[float, str, Condition]]:
        """Each with when it fell due."""
        timeout = max(_NEW_NUMBERS_SECONDS, len(holds) / _NEW_NUMBERS_PER_SECOND)
        for uid in self._told.keys() - holds.keys():
            if not pods[uid].gated:
                yield self._told[uid].at, uid, _RELEASED
        for uid, hold in holds.items():
            if hold is None:
                continue
            status = "False" if pods[uid].gated else "True"
            told = self._told.get(uid) or _Told(Condition())
            same_reason = (told.condition.status, told.condition.reason) == (status, hold.reason)
            due = told.at + (timeout if same_reason else _NEW_REASON_SECONDS)
            if due <= now and not (same_reason and told.condition.message == hold.message):
                yield due, uid, Condition(RELEASED_CONDITION, status, hold.reason, hold.message)

    def _write(self, pod: PodRecord, condition: Condition) -> None:
        before = self._told.get(pod.uid, _Told(Condition())).condition
        if before.status != condition.status:  # Otherwise the patch leaves the time as it is.
            now = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
            condition = msgspec.structs.replace(condition, last_transition_time=now)
        try:
            patch_pod(self._context, pod, {"status": {"conditions": [condition]}})
        except ApiError as error:
            log.debug("cannot set the condition of pod %s: %s", pod.full_name, error)
            self._told[pod.uid] = _Told(before, time.monotonic())
            return
        waits = condition.reason != _RELEASED.reason
        if waits:
            self._told[pod.uid] = _Told(condition, time.monotonic())
        else:
            del self._told[pod.uid]
        if waits and before.reason != condition.reason:
            about = Reference("v1", "Pod", pod.name, pod.uid)
            self._context.events.emit(
                pod.namespace, about, condition.reason, condition.message, warning=False
            )
