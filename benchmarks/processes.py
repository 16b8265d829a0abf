"""What a running program and its children use, as Linux's /proc tells it."""

import os
import re
import time
from contextlib import suppress
from pathlib import Path

from webhook.sandbox.process import Process

_PROC = Path("/proc")
_QUIET_CORES = 0.3  # Idle control planes take some.


def family(process: Process) -> list[int]:
    """The pids of its process group, oldest first."""
    members = []
    for folder in _PROC.glob("[0-9]*"):
        with suppress(OSError):  # It has ended since.
            if os.getpgid(pid := int(folder.name)) == process.pid:
                members.append((_status(pid)[19], pid))
    return [pid for _, pid in sorted(members)]


def controller_of(replica: Process) -> int:
    """The pid of a replica's controller, once it leads."""
    return int(re.findall(r" (\d+) \S+ leading as ", replica.log.read_text())[-1])


def busy_seconds() -> float:
    """CPU time of the whole machine, less idleness and waiting for the disk."""
    user, nice, system, _, _, hard, soft = map(int, (_PROC / "stat").read_text().split()[1:8])
    return (user + nice + system + hard + soft) / os.sysconf("SC_CLK_TCK")


def wait_until_quiet() -> None:
    """So that no contender pays for what the last one left to do. It gives up after a minute."""
    for _ in range(200):
        before = busy_seconds()
        time.sleep(0.3)
        if busy_seconds() - before < 0.3 * _QUIET_CORES:
            return


def cpu_seconds(*pids: int) -> float:
    """User and system time, of all threads."""
    return sum(sum(_status(pid)[11:13]) for pid in pids) / os.sysconf("SC_CLK_TCK")


def megabytes(*pids: int) -> float:
    """The proportional set size: a page that processes share is split between them."""
    rollups = "".join((_PROC / f"{pid}/smaps_rollup").read_text() for pid in pids)
    return sum(map(int, re.findall(r"^Pss: +(\d+) kB", rollups, re.MULTILINE))) * 1024 / 1e6


def _status(pid: int) -> list[int]:
    """The fields of /proc/PID/stat that follow the name. The first, a letter, reads as 0."""
    fields = (_PROC / f"{pid}/stat").read_text().rpartition(")")[2].split()
    return [0, *map(int, fields[1:])]
