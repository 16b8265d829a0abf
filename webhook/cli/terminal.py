"""How commands print: data on stdout, the rest on stderr, with control characters escaped."""

import sys
from collections.abc import Iterable, Sequence
from enum import IntEnum

import msgspec


class Exit(IntEnum):
    FINE = 0
    FAILED = 1
    BAD_INPUT = 2


def printable(text: str) -> str:
    """Escapes control characters, so that the text cannot control a terminal."""
    if text.isprintable():
        return text
    return "".join(
        char if char.isprintable() or char == "\n" else char.encode("unicode_escape").decode()
        for char in text
    )


def one_line(text: str) -> str:
    return text if text.isprintable() else printable(text).replace("\n", "\\n")


def say(text: str = "") -> None:
    print(printable(text))


def note(text: str) -> None:
    print(printable(text), file=sys.stderr)


def print_json(value: object) -> None:
    """Always UTF-8, because Python's escapes for other locales are not valid JSON."""
    sys.stdout.flush()
    sys.stdout.buffer.write(msgspec.json.format(msgspec.json.encode(value), indent=2) + b"\n")
    sys.stdout.buffer.flush()


def print_table(headers: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Aligned columns like kubectl's, the same in a terminal and in a pipe."""
    lines = [[header.upper() for header in headers]]
    lines += [[one_line(str(cell)) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    print("\n".join("   ".join(map(str.ljust, line, widths)).rstrip() for line in lines))
