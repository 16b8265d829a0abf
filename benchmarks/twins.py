"""gpuwarden against itself: the same reviews, for replicas in two different clusters."""

from collections.abc import Iterator
from contextlib import closing
from functools import partial

from benchmarks.figures import Row, Target, compared, interleaved
from benchmarks.load import load
from benchmarks.processes import wait_until_quiet
from benchmarks.reviews import PODS, WORKLOADS, Traffic, is_preemptible
from benchmarks.stage import Stage
from benchmarks.workloads import add_workloads
from webhook.kube.meta import Json
from webhook.sandbox.replica import Replica

Twin = tuple[Stage, Replica]


def throughput_rows(ours: Twin, theirs: Twin, peer: str, target: Target) -> Iterator[Row]:
    twins = [(replica, reviews_by_route(stage, replica)) for stage, replica in (ours, theirs)]
    wait_until_quiet()
    for route in ("/mutate", "/validate"):
        large, small = interleaved(
            *(partial(load, each, each.url + route, reviews[route]) for each, reviews in twins)
        )
        yield compared(f"{route}: requests/s", "per_second", large, peer, small, target)
        yield compared(f"{route}: CPU µs a request", "cpu_us", large, peer, small)


def reviews_by_route(stage: Stage, replica: Replica) -> dict[str, list[Json]]:
    with closing(Traffic(stage, replica.url, add_workloads(stage, WORKLOADS))) as traffic:
        new = traffic.new(PODS)
        return {"/mutate": new, "/validate": list(filter(is_preemptible, traffic.mutated(new)))}
