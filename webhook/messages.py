"""Phrases that messages share."""

from collections.abc import Iterable


def some(names: Iterable[str]) -> str:
    """`a, b, c and 7 more`"""
    listed = sorted(set(names))
    return ", ".join(listed[:3]) + (f" and {len(listed) - 3} more" if len(listed) > 3 else "")
