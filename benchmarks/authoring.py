"""How long an author waits: `check` on one file, and loading 1,000 rules."""

import resource
import subprocess
import sys
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from benchmarks.figures import Row, at_most, column, compared, interleaved
from webhook.kube.meta import Json
from webhook.kube.names import API_VERSION
from webhook.policy.writing import as_yaml

ROUNDS = 15
RULES = 1000

_CONTAINER = {"name": "a", "image": "a:1", "resources": {"limits": {"nvidia.com/gpu": 1}}}
_JOB = {
    "apiVersion": "batch/v1",
    "kind": "Job",
    "metadata": {"name": "tune"},
    "spec": {"template": {"spec": {"restartPolicy": "Never", "containers": [_CONTAINER]}}},
}
_LOAD = "import sys, webhook.policy.loading as p; assert len(p.load_folder(sys.argv[1]).rules) == "


class Timing(NamedTuple):
    ms: float
    cpu_ms: float


def run() -> Iterator[Row]:
    with TemporaryDirectory() as scratch:
        job, mixed, cel = (Path(scratch, f"{name}.yaml") for name in ("job", "mixed", "cel"))
        job.write_text(as_yaml([_JOB]))
        mixed.write_text(as_yaml([mixed_rules()]))
        cel.write_text(as_yaml([_policy([_rule(n, 0) for n in range(RULES)])]))
        commands = (
            [sys.executable, "-c", "import yaml"],
            [Path(sys.executable).with_name("gpuwarden"), "check", job],
            [sys.executable, "-c", f"{_LOAD}{RULES}", mixed],
            [sys.executable, "-c", f"{_LOAD}{RULES}", cel],
        )
        bare, check, *loads = interleaved(*(partial(_timed, c) for c in commands), rounds=ROUNDS)
    yield compared("check one file: ms", "ms", check, "import yaml", bare, at_most(8))
    yield compared("check one file: CPU ms", "cpu_ms", check, "import yaml", bare)
    for kind, timings in zip(("mixed", "CEL"), loads, strict=True):
        measure = f"start, and load {RULES:,} {kind} rules: ms"
        yield Row(measure, column(timings, "ms"), target=at_most(1000))


def mixed_rules() -> Json:
    """A Policy of every action, each rule for namespaces of its own."""
    return _policy([_rule(number, number % 5) for number in range(RULES)])


def _timed(command: list[str | Path]) -> Timing:
    wall, cpu = time.perf_counter(), _children_cpu()
    subprocess.run(command, check=True, capture_output=True)
    return Timing((time.perf_counter() - wall) * 1000, (_children_cpu() - cpu) * 1000)


def _children_cpu() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def _policy(rules: list[Json]) -> Json:
    head = {"apiVersion": API_VERSION, "kind": "Policy", "metadata": {"name": "many"}}
    return head | {"spec": {"rules": rules}}


def _rule(number: int, shape: int) -> Json:
    expression = f"object.spec.containers.all(c, !c.image.endsWith(':{number}'))"
    actions: list[Json] = [
        {"require": {"expression": expression, "message": "not in {{ queue }}"}},
        {"priority": {"default": "train"}},
        {"maximum": {"perPod": {"gpu": number}, "perContainer": {"memory": f"{number}Gi"}}},
        {"defaults": {"requests": {"cpu": f"{number}m"}, "limits": {"memory": "2Gi"}}},
        {"placement": {"tolerations": [{"key": "pool", "value": f"pool-{number}"}]}},
    ]
    match = {"gpu": True, "namespaces": [f"team-{number}-*"]}
    return {"name": f"rule-{number}", "match": match, **actions[shape]}
