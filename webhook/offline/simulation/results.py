"""What a simulation measured."""

import csv
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from statistics import fmean
from typing import TextIO

import msgspec

from webhook.kube.resources import ONE_GPU, UNBOUNDED
from webhook.quota.status import ClusterStatus
from webhook.quota.usage import Usage

SAMPLES = 240
HEADERS = (
    "Queue",
    "GPU-hours",
    "Of cluster",
    "Finished",
    "Unfinished",
    "Mean wait",
    "Longest wait",
    "Evicted",
    "Preempted",
    "Lost GPU-hours",
    "Denied",
)


class QueueResult(msgspec.Struct, frozen=True, kw_only=True, rename="camel"):
    """Waits are in seconds, and those still going on at the end count for their time so far."""

    name: str
    quota: float | None
    gpu_hours: float
    of_cluster: float
    finished: int
    unfinished: int
    mean_wait: float
    longest_wait: float
    evicted: int  # by gpuwarden
    preempted: int  # by the scheduler
    lost_gpu_hours: float
    denied: int
    # Mean GPUs in each of the run's equal intervals.
    allocated: list[float]
    fair_share: list[float]


class Result(msgspec.Struct, frozen=True, kw_only=True, rename="camel"):
    k_value: float
    gpus: float
    seconds: float
    utilisation: float
    queues: list[QueueResult]


class Meter:
    def __init__(self, duration: float, queues: Sequence[str]) -> None:
        self.counts: dict[str, Counter[str]] = defaultdict(Counter)
        self.waits: dict[str, list[float]] = defaultdict(list)
        self.lost: dict[str, float] = defaultdict(float)  # thousandths of a GPU, times seconds
        self._duration, self._interval = duration, duration / SAMPLES
        self._allocated = {name: [0.0] * SAMPLES for name in queues}
        self._share = {name: [0.0] * SAMPLES for name in queues}

    def spend(self, start: float, end: float, used: Usage, shares: Mapping[str, int]) -> None:
        """The queues used this much, and had these shares, from `start` until `end`."""
        for index in range(
            int(start / self._interval), min(SAMPLES, int(end / self._interval) + 1)
        ):
            overlap = min(end, (index + 1) * self._interval) - max(start, index * self._interval)
            weight = max(0, overlap) / self._interval / ONE_GPU
            for name, allocated in self._allocated.items():
                allocated[index] += used[name].gpu * weight
                self._share[name][index] += shares[name] * weight

    def result(
        self, k_value: float, status: ClusterStatus, unfinished: Mapping[str, int]
    ) -> Result:
        gpus, hours = status.gpus / ONE_GPU, self._duration / 3600
        quotas = {queue.name: queue.quota.gpu for queue in status.queues}

        def part(mean_gpus: float) -> float:
            return round(mean_gpus / gpus, 4) if gpus else 0

        queues = [
            QueueResult(
                name=name,
                quota=quotas[name] / ONE_GPU if quotas[name] < UNBOUNDED else None,
                gpu_hours=round(fmean(allocated) * hours, 2),
                of_cluster=part(fmean(allocated)),
                finished=self.counts[name]["finished"],
                unfinished=unfinished.get(name, 0),
                mean_wait=round(fmean(self.waits[name] or [0])),
                longest_wait=round(max(self.waits[name], default=0)),
                evicted=self.counts[name]["evicted"],
                preempted=self.counts[name]["preempted"],
                lost_gpu_hours=round(self.lost[name] / ONE_GPU / 3600, 2),
                denied=self.counts[name]["denied"],
                allocated=[round(each, 3) for each in allocated],
                fair_share=[round(each, 3) for each in self._share[name]],
            )
            for name, allocated in self._allocated.items()
        ]
        used = part(sum(map(fmean, self._allocated.values())))
        return Result(
            k_value=k_value, gpus=gpus, seconds=self._duration, utilisation=used, queues=queues
        )


def headline(result: Result) -> str:
    return (
        f"kValue {result.k_value:g}: {result.utilisation:.1%} of {result.gpus:g} GPUs "
        f"in use over {span(result.seconds)}"
    )


def summary_rows(result: Result) -> Iterator[list[str]]:
    for each in result.queues:
        yield [
            each.name,
            f"{each.gpu_hours:,.0f}" if each.gpu_hours >= 100 else f"{each.gpu_hours:.1f}",
            f"{each.of_cluster:.1%}",
            str(each.finished),
            str(each.unfinished),
            span(each.mean_wait),
            span(each.longest_wait),
            str(each.evicted),
            str(each.preempted),
            f"{each.lost_gpu_hours:.1f}",
            str(each.denied),
        ]


def write_csv(results: Sequence[Result], file: TextIO) -> None:
    """The timeline. A queue's name starts with a letter or digit, so it is never a formula."""
    writer = csv.writer(file, lineterminator="\n")
    writer.writerow(["k_value", "seconds", "queue", "allocated_gpus", "fair_share_gpus"])
    for result in results:
        for index in range(SAMPLES):
            time = round(index * result.seconds / SAMPLES, 3)
            writer.writerows(
                [result.k_value, time, each.name, each.allocated[index], each.fair_share[index]]
                for each in result.queues
            )


def span(seconds: float) -> str:
    """`45s`, `1h30m` or `2d4h`: the two largest units."""
    left = round(seconds)
    parts: list[str] = []
    for unit, size in (("d", 86400), ("h", 3600), ("m", 60), ("s", 1)):
        count, left = divmod(left, size)
        if count or parts:
            parts.append(f"{count}{unit}" if count else "")
    return "".join(parts[:2]) or "0s"
