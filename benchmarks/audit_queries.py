"""`audit list` and `audit summary` against jq, on the same million records.

jq gets the easier job: it does not sort, drop duplicates or name the person behind a controller.
"""

import json
import os
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from benchmarks.audit_history import write_history
from benchmarks.figures import BenchmarkError, Row, at_most, compared
from webhook.sandbox.tools import tool

RECORDS = 1_000_000
_JQ_LIST = 'select(.namespace == "robotics" and .decision == "denied")'
_JQ_SUMMARY = """reduce inputs as $r ({};
    .decisions[$r.decision] += 1 | .users[$r.user] += 1 | .queues[$r.queue] += 1
    | reduce $r.violations[] as $v (.; .rules[$v.rule] += 1))"""


class Run(NamedTuple):
    seconds: float
    cpu_seconds: float
    megabytes: float
    output: Path


def run() -> Iterator[Row]:
    with TemporaryDirectory() as scratch:
        folder = Path(scratch, "audit")
        write_history(folder, RECORDS)
        files = sorted(folder.iterdir())

        def ours(name: str, *flags: str) -> Run:
            command = [sys.executable, "-m", "webhook", "audit", name, folder, "-o", "json", *flags]
            return _run(command, Path(scratch, name))

        def jq(name: str, *arguments: str) -> Run:
            return _run([tool("jq"), *arguments, *files], Path(scratch, name))

        listed = ours("list", "-n", "robotics", "--decision", "denied"), jq("a", "-c", _JQ_LIST)
        summed = ours("summary"), jq("b", "-n", _JQ_SUMMARY)
        _check_agreement(listed, summed)
    for name, (our, their) in (("list", listed), ("summary", summed)):
        yield compared(f"{name}: s", "seconds", [our], "jq", [their], at_most(0.2))
        yield compared(f"{name}: CPU s", "cpu_seconds", [our], "jq", [their])
        yield Row(f"{name}: peak MB of its largest process", [our.megabytes], target=at_most(500))


def _run(command: list[str | Path], output: Path) -> Run:
    started = time.perf_counter()
    with output.open("wb") as out, subprocess.Popen(command, stdout=out) as process:
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise BenchmarkError(f"{command[0]} failed")
    megabytes = usage.ru_maxrss / 1000
    return Run(time.perf_counter() - started, usage.ru_utime + usage.ru_stime, megabytes, output)


def _check_agreement(listed: tuple[Run, Run], summed: tuple[Run, Run]) -> None:
    our_ids = {record["id"] for record in json.loads(listed[0].output.read_bytes())}
    their_ids = {json.loads(line)["id"] for line in listed[1].output.read_bytes().splitlines()}
    ours, theirs = (json.loads(run.output.read_bytes())["decisions"] for run in summed)
    if our_ids != their_ids or {name: n for name, n in ours.items() if n} != theirs:
        raise BenchmarkError("gpuwarden and jq disagree")
