"""How the CPU time of `simulate` grows with the number of waiting jobs."""

import json
import tempfile
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from benchmarks.figures import BenchmarkError, Row, at_most, interleaved
from webhook.kube.names import API_VERSION
from webhook.offline.simulation.run import simulate
from webhook.offline.simulation.scenario import load_setup
from webhook.offline.simulation.submission import submit

JOBS = 1000
# The queue's quota on 16 GPUs, and the jobs. They all arrive at the start, and they all finish.
CASES: dict[str, tuple[int, dict[str, object]]] = {
    "borrowers": (4, {}),
    "borrowers of mixed sizes": (4, {"gpus": [1, 2, 4]}),
    "gangs": (4, {"gpus": 2, "pods": 2}),
    "denied for quota": (4, {"priorityClass": "build"}),
    "no bound on the quota": (-1, {}),
    "no bound on the quota, mixed sizes": (-1, {"gpus": [1, 2, 4]}),
    "no bound on the quota, gangs": (-1, {"gpus": 2, "pods": 2}),
    "no bound on the quota, non-preemptible": (-1, {"priorityClass": "build"}),
}


def run() -> Iterator[Row]:
    for title, case in CASES.items():
        few, many = interleaved(
            *(partial(cpu_seconds, n, *case) for n in (JOBS, 4 * JOBS)), rounds=3
        )
        yield Row(f"{4 * JOBS:,} jobs, {title}: CPU s", many, f"{JOBS:,} jobs", few, at_most(5))


def cpu_seconds(jobs: int, quota: int, fields: dict[str, object]) -> float:
    stream = {"name": "sweep", "count": jobs, "runtime": ["61s", "173s", "307s"], **fields}
    rule = {"name": "train", "match": {"gpu": True}, "priority": {"default": "train"}}
    specs = {
        "Scenario": {"duration": f"{jobs}m", "nodes": [{"count": 2, "gpus": 8}], "jobs": [stream]},
        "Queue": {"resources": {"gpu": {"quota": quota}}},
        "Policy": {"rules": [rule]},
    }
    documents = [
        {"apiVersion": API_VERSION, "kind": kind, "metadata": {"name": "default"}, "spec": spec}
        for kind, spec in specs.items()
    ]
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "scenario.json")).write_text(json.dumps(documents))
        setup = load_setup(path, None)
    submissions, started = submit(setup), time.process_time()
    (queue,) = simulate(setup, submissions, 1).queues
    if queue.finished != jobs:
        raise BenchmarkError(f"{queue.finished} of {jobs} jobs finished")
    return time.process_time() - started
