"""How long an author waits: `check` on one file, and loading 1,000 rules.

python -m benchmarks.authoring
"""

import resource
import statistics
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from webhook.cli.terminal import print_table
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


def main() -> None:
    with TemporaryDirectory() as scratch:
        job, mixed, cel = (Path(scratch, f"{name}.yaml") for name in ("job", "mixed", "cel"))
        job.write_text(as_yaml([_JOB]))
        mixed.write_text(as_yaml([_policy([_rule(n, n % 5) for n in range(RULES)])]))
        cel.write_text(as_yaml([_policy([_rule(n, 0) for n in range(RULES)])]))
        gpuwarden = Path(sys.executable).with_name("gpuwarden")
        commands = {
            'python -c "import yaml"': [sys.executable, "-c", "import yaml"],
            "gpuwarden check job.yaml": [gpuwarden, "check", job],
            "start and load 1,000 mixed rules": [sys.executable, "-c", f"{_LOAD}{RULES}", mixed],
            "start and load 1,000 CEL rules": [sys.executable, "-c", f"{_LOAD}{RULES}", cel],
        }
        # Turn by turn, so that a busy moment costs them all alike.
        rounds = [[_timed(command) for command in commands.values()] for _ in range(ROUNDS)]
    medians = [
        [statistics.median(times) for times in zip(*runs, strict=True)]
        for runs in zip(*rounds, strict=True)
    ]
    rows = [
        (name, f"{wall * 1000:.0f}", f"{cpu * 1000:.0f}", f"{wall / medians[0][0]:.1f}")
        for name, (wall, cpu) in zip(commands, medians, strict=True)
    ]
    print_table(("command", "median ms", "cpu ms", "times the first"), rows)


def _timed(command: list[str | Path]) -> tuple[float, float]:
    wall, cpu = time.perf_counter(), _children_cpu()
    subprocess.run(command, check=True, capture_output=True)
    return time.perf_counter() - wall, _children_cpu() - cpu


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


if __name__ == "__main__":
    main()
