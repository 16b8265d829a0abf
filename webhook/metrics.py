"""What the workers and the controller count. `webhook.server.metrics` shows it to Prometheus.

No label holds a user's text: only our own words, and names from the policy.
"""

import os
from collections.abc import Sequence
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from typing import Any

import msgspec
from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, values

FOLDER_VARIABLE = "PROMETHEUS_MULTIPROC_DIR"
MOST_SERIES = 1000
QUEUES_FILE = "queues.json"

# Holds the figures of this process alone, which is all there is until they are shared.
REGISTRY = CollectorRegistry()

_SECONDS = (0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10)
_Latency = partial(Histogram, buckets=_SECONDS)
_Earliest = partial(Gauge, multiprocess_mode="livemin")
_Highest = partial(Gauge, multiprocess_mode="livemax")

_METRICS: dict[str, tuple[Any, str, tuple[str, ...]]] = {
    "request_duration_seconds": (_Latency, "Time to answer a review.", ("route", "decision")),
    "violations_total": (Counter, "Violations found, by rule.", ("rule", "mode")),
    "evictions_total": (Counter, "Pods evicted, by their queue.", ("queue", "reason")),
    "ledger_conflicts_total": (Counter, "Ledger writes that lost a race.", ()),
    "policy_load_failures_total": (Counter, "Attempts to load policy that failed.", ()),
    "policy_load_failing": (_Highest, "1 while the newest policy is not the one in force.", ()),
    "audit_failures_total": (Counter, "Failures to write or tidy the audit log.", ("place",)),
    "events_dropped_total": (Counter, "Kubernetes Events that were not sent.", ("cause",)),
    "certificate_expiry_timestamp_seconds": (_Earliest, "When the certificate expires.", ()),
}
_series: dict[str, dict[tuple[str, ...], Any]] = {name: {} for name in _METRICS}


class QueueFigures(msgspec.Struct, frozen=True):
    """One queue now, in GPUs. None is no bound."""

    queue: str
    quota: float | None
    limit: float | None
    used: float
    non_preemptible: float
    share: float
    waiting_gpus: float
    waiting_pods: int


class Published(msgspec.Struct, frozen=True):
    pid: int
    queues: Sequence[QueueFigures]


def share_between_processes(folder: Path) -> None:
    """Call with an empty folder, before anything is counted and before any process is started."""
    os.environ[FOLDER_VARIABLE] = str(folder)
    # The library looks at the variable only when it is imported.
    values.ValueClass = values.get_value_class()  # type: ignore[no-untyped-call]
    # An alert on an increase misses the first failure of a series that did not exist before it.
    _one("ledger_conflicts_total")
    _one("policy_load_failures_total")
    for place in ("file", "stdout", "encoding", "tidying"):
        _one("audit_failures_total", place)


def shared_folder() -> Path | None:
    folder = os.environ.get(FOLDER_VARIABLE)
    return Path(folder) if folder else None


def observe_request(route: str, decision: str, seconds: float) -> None:
    _one("request_duration_seconds", route, decision).observe(seconds)


def count_violation(rule: str, mode: str) -> None:
    _one("violations_total", rule, mode).inc()


def count_eviction(queue: str, reason: str) -> None:
    _one("evictions_total", queue, reason).inc()


def count_ledger_conflict() -> None:
    _one("ledger_conflicts_total").inc()


def count_policy_load(*, failed: bool) -> None:
    _one("policy_load_failures_total").inc(failed)
    _one("policy_load_failing").set(failed)


def count_audit_failure(place: str) -> None:
    _one("audit_failures_total", place).inc()


def count_dropped_event(cause: str) -> None:
    _one("events_dropped_total", cause).inc()


def set_certificate_expiry(unix_seconds: float) -> None:
    _one("certificate_expiry_timestamp_seconds").set(unix_seconds)


def publish_queues(queues: Sequence[QueueFigures]) -> None:
    """Replaces every queue's figures. A leader that steps down publishes none.

    They go in a file of their own because the library cannot remove a shared series, and a
    deleted queue's must go.
    """
    if folder := shared_folder():
        with suppress(OSError):  # A full disk must not stop the controller.
            unfinished = folder / f"{QUEUES_FILE}.tmp"
            unfinished.write_bytes(msgspec.json.encode(Published(os.getpid(), queues)))
            unfinished.replace(folder / QUEUES_FILE)


def _one(name: str, *labels: str) -> Any:
    """One series. Finding it here is several times as quick as the library's `labels`."""
    known = _series[name]
    if (series := known.get(labels)) is None:
        if len(known) >= MOST_SERIES:
            return _metric(name).labels(*["other"] * len(labels))
        series = known[labels] = _metric(name).labels(*labels) if labels else _metric(name)
    return series


@cache
def _metric(name: str) -> Any:
    """Made at first use, by when it is known whether processes share their figures."""
    kind, description, labels = _METRICS[name]
    return kind(f"gpuwarden_{name}", description, labels, registry=REGISTRY)
