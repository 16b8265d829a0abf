"""One replica with two workers and the controller: its start, its memory and its idle CPU."""

import time
from collections.abc import Iterator

from benchmarks.figures import ROUNDS, Row, at_most
from benchmarks.processes import cpu_seconds, family, megabytes
from benchmarks.stage import new_stage

IDLE_SECONDS = 60


def run() -> Iterator[Row]:
    with new_stage() as stage, stage.serving() as replica:
        starts = []
        for _ in range(ROUNDS):
            replica.terminate()
            started = time.monotonic()
            replica.start()
            replica.wait_ready()
            starts.append(time.monotonic() - started)
        yield Row("started until ready: s", starts, target=at_most(5))

        time.sleep(5)  # for the election, and the first plan
        pids = family(replica)
        before = cpu_seconds(*pids)
        time.sleep(IDLE_SECONDS)
        idle = (cpu_seconds(*pids) - before) / IDLE_SECONDS * 100
        yield Row("idle: % of a core", [idle], target=at_most(1))
        yield Row("idle: MB (PSS)", [megabytes(*pids)], target=at_most(300))
