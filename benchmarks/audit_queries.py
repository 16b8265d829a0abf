"""`audit list` and `audit summary` against jq, on the same files.

python -m benchmarks.audit_queries [--records 1000000] [--gzip]

jq gets the easier job: it does not sort, drop duplicates or name the person behind a controller.
"""

import argparse
import json
import os
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from benchmarks.audit_history import write_history
from webhook.cli.terminal import print_table

_JQ_LIST = 'select(.namespace == "robotics" and .decision == "denied")'
_JQ_SUMMARY = """reduce inputs as $r ({};
    .decisions[$r.decision] += 1 | .users[$r.user] += 1 | .queues[$r.queue] += 1
    | reduce $r.violations[] as $v (.; .rules[$v.rule] += 1))"""


class Run(NamedTuple):
    seconds: float
    cpu_seconds: float
    megabytes: float
    output: Path


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--records", type=int, default=1_000_000)
    parser.add_argument("--gzip", action="store_true", help="compress the files first")
    options = parser.parse_args()
    with TemporaryDirectory() as scratch:
        folder = Path(scratch, "audit")
        write_history(folder, options.records, packed=options.gzip)
        files = sorted(folder.iterdir())
        print(f"{options.records:,} records, {sum(f.stat().st_size for f in files) >> 20} MiB")

        def ours(name: str, *flags: str) -> Run:
            command = [sys.executable, "-m", "webhook", "audit", name, folder, "-o", "json", *flags]
            return _run(command, Path(scratch, name))

        def jq(name: str, *arguments: str) -> Run:
            if not options.gzip:
                return _run(["jq", *arguments, *files], Path(scratch, name))
            with subprocess.Popen(["gzip", "-dc", *files], stdout=subprocess.PIPE) as unpack:
                return _run(["jq", *arguments], Path(scratch, name), stdin=unpack.stdout)

        listed = ours("list", "-n", "robotics", "--decision", "denied"), jq("a", "-c", _JQ_LIST)
        summed = ours("summary"), jq("b", "-n", _JQ_SUMMARY)
        _check_agreement(listed, summed)
    print_table(
        ("query", "seconds", "jq seconds", "times as fast", "by CPU time", "peak MB"),
        [_row("list", *listed), _row("summary", *summed)],
    )


def _run(command: list[str | Path], output: Path, stdin: object = None) -> Run:
    started = time.perf_counter()
    with output.open("wb") as out, subprocess.Popen(command, stdin=stdin, stdout=out) as process:
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{command[0]} failed")
    megabytes = usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)
    return Run(time.perf_counter() - started, usage.ru_utime + usage.ru_stime, megabytes, output)


def _check_agreement(listed: tuple[Run, Run], summed: tuple[Run, Run]) -> None:
    our_ids = {record["id"] for record in json.loads(listed[0].output.read_bytes())}
    their_ids = {json.loads(line)["id"] for line in listed[1].output.read_bytes().splitlines()}
    ours, theirs = (json.loads(run.output.read_bytes())["decisions"] for run in summed)
    if our_ids != their_ids or {name: n for name, n in ours.items() if n} != theirs:
        sys.exit("gpuwarden and jq disagree")


def _row(name: str, ours: Run, jq: Run) -> list[str]:
    ratios = jq.seconds / ours.seconds, jq.cpu_seconds / ours.cpu_seconds
    figures = (f"{each:.1f}" for each in (ours.seconds, jq.seconds, *ratios))
    return [name, *figures, f"{ours.megabytes:.0f}"]


if __name__ == "__main__":
    main()
