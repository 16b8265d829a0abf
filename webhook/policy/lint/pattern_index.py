"""Finds the patterns that overlap one pattern, without comparing it with all of them."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator

from webhook.policy.patterns import any_matches

# The fixed text before a pattern's first wildcard, and after its last. For a name, both are itself.
Ends = tuple[str, str]
Lengths = tuple[int, int]


class PatternIndex:
    """Two patterns can overlap only if their ends agree, as far as the shorter ones reach."""

    def __init__(self, patterns: Iterable[str] = ()) -> None:
        self._patterns: dict[Lengths, dict[str, Ends]] = defaultdict(dict)
        # The same patterns, grouped by their ends cut to the lengths that a search has needed.
        self._groups: dict[Lengths, dict[Lengths, dict[Ends, list[str]]]] = defaultdict(dict)
        self.add(patterns)

    def add(self, patterns: Iterable[str]) -> None:
        for pattern in patterns:
            start, end = ends = _ends(pattern)
            lengths = len(start), len(end)
            if pattern not in self._patterns[lengths]:
                self._patterns[lengths][pattern] = ends
                for cut, groups in self._groups[lengths].items():
                    groups[_cut(ends, cut)].append(pattern)

    def overlapping(self, pattern: str) -> Iterator[str]:
        """The patterns that match some name that this one matches."""
        start, end = ends = _ends(pattern)
        for lengths in self._patterns:
            cut = min(lengths[0], len(start)), min(lengths[1], len(end))
            candidates = self._grouped(lengths, cut).get(_cut(ends, cut), ())
            yield from (other for other in candidates if _overlap(pattern, other))

    def matches(self, name: str) -> bool:
        return any(any_matches((pattern,), name) for pattern in self.overlapping(name))

    def _grouped(self, lengths: Lengths, cut: Lengths) -> dict[Ends, list[str]]:
        if cut not in self._groups[lengths]:
            groups = self._groups[lengths][cut] = defaultdict(list)
            for pattern, ends in self._patterns[lengths].items():
                groups[_cut(ends, cut)].append(pattern)
        return self._groups[lengths][cut]


def _ends(pattern: str) -> Ends:
    parts = re.split(r"[*?]", pattern)
    return parts[0], parts[-1]


def _cut(ends: Ends, lengths: Lengths) -> Ends:
    start, end = ends
    return start[: lengths[0]], end[len(end) - lengths[1] :]


def _overlap(one: str, other: str) -> bool:
    """For patterns whose ends agree. If both have a `*`, it can stand for whatever differs."""
    both_open = "*" in one and "*" in other
    return one == other or both_open or any_matches((one,), other) or any_matches((other,), one)
