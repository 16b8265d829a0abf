"""Reviews over kept TLS connections, each sent as soon as the last is answered. wrk sends them."""

import subprocess
from collections.abc import Iterable
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import NamedTuple

import msgspec

from benchmarks.figures import BenchmarkError
from benchmarks.processes import cpu_seconds, family
from webhook.kube.meta import Json
from webhook.sandbox.process import Process
from webhook.sandbox.tools import tool

_SCRIPT = Path(__file__).with_name("load.lua")


class Load(NamedTuple):
    requests: int
    per_second: float
    p50_ms: float
    p99_ms: float
    cpu_us: float  # for each request, in all the server's processes


def load(
    server: Process,
    url: str,
    reviews: Iterable[Json],
    *,
    allowed: bool = True,
    connections: int = 32,
    seconds: int = 4,
) -> Load:
    """Fails unless every answer has the expected verdict."""
    with NamedTemporaryFile() as file:
        file.write(msgspec.json.Encoder().encode_lines(reviews))
        file.flush()
        command = [tool("wrk"), "--threads=1", f"--connections={connections}", "--timeout=10s"]
        command += [f"--duration={seconds}s", f"--script={_SCRIPT}", f"{url}?timeout=10s"]
        command += ["--", file.name, str(allowed).lower()]
        pids = family(server)
        before = cpu_seconds(*pids)
        done = subprocess.run(command, capture_output=True, text=True, timeout=seconds + 60)
        server_cpu = cpu_seconds(*pids) - before
    if done.returncode:
        raise BenchmarkError(f"wrk failed: {done.stderr or done.stdout}")
    requests, failed, microseconds, p50, p99 = map(float, done.stdout.splitlines()[-1].split())
    if failed or not requests:
        raise BenchmarkError(f"{url} failed {failed:.0f} of {requests:.0f} reviews")
    return Load(
        requests=int(requests),
        per_second=requests / microseconds * 1e6,
        p50_ms=p50 / 1000,
        p99_ms=p99 / 1000,
        cpu_us=server_cpu / requests * 1e6,
    )
