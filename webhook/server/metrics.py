"""The body of /metrics: the sum over this replica's workers and its controller."""

import os
from collections.abc import Iterator
from pathlib import Path

import msgspec
from prometheus_client import Metric, generate_latest, multiprocess
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily
from prometheus_client.registry import Collector

from webhook import metrics

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"

_QUEUE_GAUGES = {
    "quota": ("quota_gpus", "GPUs that the queue is guaranteed."),
    "limit": ("limit_gpus", "GPUs that the queue may use at most."),
    "used": ("used_gpus", "GPUs of the queue's released pods."),
    "non_preemptible": ("non_preemptible_gpus", "GPUs that count against the queue's quota."),
    "share": ("share_gpus", "The queue's fair share."),
    "waiting_gpus": ("waiting_gpus", "GPUs of the queue's held pods."),
    "waiting_pods": ("waiting_pods", "Pods that the queue holds."),
}


def exposition() -> bytes:
    return generate_latest(_Replica())


def forget_process(pid: int) -> None:
    """A dead process's counts stay in the sums. Its gauges go."""
    if metrics.shared_folder():
        multiprocess.mark_process_dead(pid)  # type: ignore[no-untyped-call]


class _Replica(Collector):
    def collect(self) -> Iterator[Metric]:
        folder = metrics.shared_folder()
        for metric in _counted(folder):
            yield metric
            if metric.name == "gpuwarden_request_duration_seconds":
                yield _requests(metric)
        if folder:
            yield from _queue_gauges(folder / metrics.QUEUES_FILE)


def _counted(folder: Path | None) -> list[Metric]:
    if folder is None:
        return list(metrics.REGISTRY.collect())
    return list(multiprocess.MultiProcessCollector(None, str(folder)).collect())  # type: ignore[no-untyped-call]


def _requests(latency: Metric) -> Metric:
    """The histogram has counted them already, which saves each request a second update."""
    labels = ["route", "decision"]
    requests = CounterMetricFamily("gpuwarden_requests", "Reviews answered.", labels=labels)
    for sample in latency.samples:
        if sample.name.endswith("_count"):
            requests.add_metric([sample.labels[label] for label in labels], sample.value)
    return requests


def _queue_gauges(path: Path) -> Iterator[Metric]:
    try:
        published = msgspec.json.decode(path.read_bytes(), type=metrics.Published)
        os.kill(published.pid, 0)  # A dead controller's last figures would only mislead.
    except OSError:
        return
    for field, (name, description) in _QUEUE_GAUGES.items():
        gauge = GaugeMetricFamily(f"gpuwarden_queue_{name}", description, labels=["queue"])
        for figures in published.queues:
            if (value := getattr(figures, field)) is not None:
                gauge.add_metric([figures.queue], value)
        yield gauge
