"""Ten minutes of reviews, denials, and pods that come and go: does a replica's memory grow?"""

import time
from collections.abc import Iterator
from contextlib import closing
from itertools import count

from benchmarks.figures import BenchmarkError, Row, at_most
from benchmarks.load import load
from benchmarks.processes import family, megabytes
from benchmarks.reviews import MISTAKES, PODS, WORKLOADS, Traffic, is_preemptible
from benchmarks.stage import TEAMS, new_stage
from benchmarks.workloads import add_workloads, inference_pod

SECONDS = 600
_PODS_A_ROUND = 100


def run() -> Iterator[Row]:
    with new_stage() as stage, stage.serving() as replica:
        stage.add_nodes(2, gpus=64)
        with closing(Traffic(stage, replica.url, add_workloads(stage, WORKLOADS))) as traffic:
            new = traffic.new(PODS)
            preemptible = list(filter(is_preemptible, traffic.mutated(new)))
            mistaken = traffic.mutated(traffic.new(PODS, *MISTAKES))
        pids, numbers, sizes, reviews = family(replica), count(), [], 0
        until = time.monotonic() + SECONDS
        while time.monotonic() < until:
            reviews += load(replica, f"{replica.url}/mutate", new).requests
            validate = f"{replica.url}/validate"
            reviews += load(replica, validate, preemptible).requests
            reviews += load(replica, validate, mistaken, allowed=False, seconds=1).requests
            stage.create_all(inference_pod(TEAMS[0], next(numbers)) for _ in range(_PODS_A_ROUND))
            stage.delete_pods(TEAMS[0])
            sizes.append(megabytes(*pids))
        if family(replica) != pids:
            raise BenchmarkError("a process of the replica was replaced")
    fifth = len(sizes) // 5
    yield Row("reviews answered", [reviews])
    yield Row("MB (PSS), at most", [max(sizes)], target=at_most(300))
    early, late = sizes[fifth : 2 * fifth], sizes[-fifth:]
    yield Row("MB in the last fifth", late, "the second fifth", early, at_most(1.05))
