"""One way to measure and to print: contenders take turns, and a figure is a median of rounds."""

import operator
from collections.abc import Callable, Iterable, Sequence
from statistics import median
from typing import Literal, NamedTuple, TypeVar

from webhook.cli.terminal import print_table

T = TypeVar("T")

ROUNDS = 5
_HOLDS = {"at least": operator.ge, "at most": operator.le}


class BenchmarkError(Exception):
    """A contender did not do the work, so its time would mean nothing."""


class Target(NamedTuple):
    bound: Literal["at least", "at most"]
    value: float


class Row(NamedTuple):
    """With a peer, the target is for the ratio of the medians. Without, it is for our median."""

    measure: str
    ours: Sequence[float]
    peer: str = ""
    theirs: Sequence[float] = ()
    target: Target | None = None

    @property
    def result(self) -> float:
        return median(self.ours) / (median(self.theirs) if self.peer else 1)

    @property
    def verdict(self) -> str:
        if self.target is None:
            return ""
        met = _HOLDS[self.target.bound](self.result, self.target.value)
        return f"{self.target.bound} {self.target.value:g}: {'met' if met else 'MISSED'}"


def at_least(value: float) -> Target:
    return Target("at least", value)


def at_most(value: float) -> Target:
    return Target("at most", value)


def interleaved(*contenders: Callable[[], T], rounds: int = ROUNDS) -> list[list[T]]:
    """Each contender's results, after a round of warming up. They take turns to go first."""
    results: list[list[T]] = [[] for _ in contenders]
    for turn in range(rounds + 1):
        for place in range(len(contenders)):
            index = (turn + place) % len(contenders)
            results[index].append(contenders[index]())
    return [each[1:] for each in results]


def column(results: Iterable[object], field: str) -> list[float]:
    return [getattr(result, field) for result in results]


def compared(
    measure: str,
    field: str,
    ours: Iterable[object],
    peer: str,
    theirs: Iterable[object],
    target: Target | None = None,
) -> Row:
    """A row of one field of both sides' results."""
    return Row(measure, column(ours, field), peer, column(theirs, field), target)


def print_rows(rows: Iterable[Row]) -> None:
    print_table(
        ("measure", "gpuwarden", "peer", "its figure", "ratio", "target"), map(_cells, rows)
    )


def _cells(row: Row) -> tuple[str, ...]:
    ratio = f"{row.result:.2f}" if row.peer else ""
    return row.measure, _figure(row.ours), row.peer, _figure(row.theirs), ratio, row.verdict


def _figure(values: Sequence[float]) -> str:
    """The median, and in brackets the lowest and the highest."""
    if not values:
        return ""
    spread = f" ({_number(min(values))} to {_number(max(values))})" if len(values) > 1 else ""
    return _number(median(values)) + spread


def _number(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"
