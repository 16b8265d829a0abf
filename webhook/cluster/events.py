"""Kubernetes Events, sent from a thread of their own and never in a flood."""

import logging
import queue
import socket
import threading
import time
from collections import OrderedDict
from contextlib import suppress
from http import HTTPStatus

import msgspec

from webhook import metrics
from webhook.audit.ids import new_id
from webhook.audit.record import Reference, timestamp
from webhook.cluster.api import Api, ApiError

_logger = logging.getLogger(__name__)

REPEAT_SECONDS = 60.0
PER_SECOND = 10
BACKLOG = 200
_REMEMBERED = 4096
_LONGEST_MESSAGE = 1024


class _Series(msgspec.Struct):
    """One reason on one object. Kubernetes shows it as one Event with a count."""

    namespace: str
    about: Reference
    reason: str
    type: str
    first: str
    message: str = ""
    count: int = 0
    quiet_until: float = 0
    event_name: str = ""


class Events:
    """An object hears of one reason at most once a minute, and a process sends ten a second."""

    def __init__(self, api: Api) -> None:
        self._api = api
        self._known: OrderedDict[tuple[str, Reference, str], _Series] = OrderedDict()
        self._lock = threading.Lock()
        self._backlog: queue.Queue[_Series] = queue.Queue(BACKLOG)
        self._stopped = threading.Event()
        threading.Thread(target=self._send_forever, name="events", daemon=True).start()

    def emit(
        self, namespace: str, about: Reference, reason: str, message: str, *, warning: bool = True
    ) -> None:
        """Returns at once. `reason` is one CamelCase word."""
        key = (namespace, about, reason)
        with self._lock:
            if (series := self._known.get(key)) is None:
                kind = "Warning" if warning else "Normal"
                series = self._known[key] = _Series(*key, kind, timestamp())
                if len(self._known) > _REMEMBERED:
                    self._known.popitem(last=False)
            series.count += 1
            series.message = message
            if time.monotonic() < series.quiet_until:
                return
            try:
                self._backlog.put_nowait(series)
                series.quiet_until = time.monotonic() + REPEAT_SECONDS
            except queue.Full:
                metrics.count_dropped_event("backlog")

    def stop(self) -> None:
        self._stopped.set()

    def _send_forever(self) -> None:
        while not self._stopped.wait(1 / PER_SECOND):
            try:
                with suppress(queue.Empty):
                    self._send(self._backlog.get(timeout=1))
            except ApiError as error:
                metrics.count_dropped_event("refused")
                _logger.debug("an Event was not sent: %s", error)

    def _send(self, series: _Series) -> None:
        news = {
            "message": _shortened(series.message),
            "count": series.count,
            "lastTimestamp": timestamp(),
        }
        if series.event_name:
            path = self._api.resource_path("v1", "Event", series.namespace, series.event_name)
            try:
                self._api.patch(path, news)
                return
            except ApiError as error:
                if error.status != HTTPStatus.NOT_FOUND:  # Events expire after an hour.
                    raise
        name = f"gpuwarden.{new_id().lower()}"
        event = {
            "metadata": {"name": name},
            "involvedObject": msgspec.to_builtins(series.about) | {"namespace": series.namespace},
            "reason": series.reason,
            "type": series.type,
            "source": {"component": "gpuwarden"},
            "reportingComponent": "gpuwarden",
            "reportingInstance": socket.gethostname(),
            "firstTimestamp": series.first,
        }
        self._api.create(self._api.resource_path("v1", "Event", series.namespace), event | news)
        series.event_name = name


def _shortened(message: str) -> str:
    """The middle goes, because a denial ends with its fix and its record."""
    half = _LONGEST_MESSAGE // 2
    return (
        message if len(message) <= _LONGEST_MESSAGE else f"{message[:half]}…{message[1 - half :]}"
    )
