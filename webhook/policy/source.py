"""A document together with where it was written, and what can be wrong with it."""

from collections.abc import Iterable, Iterator
from typing import Any

import msgspec

from webhook.errors import InputError
from webhook.kube.meta import Json

FieldPath = tuple[str | int, ...]

# A suggestion compares one name with all the others, so only the first few mistakes get one.
MAX_SUGGESTIONS = 5
_MAX_SHOWN = 100


class Location(msgspec.Struct, frozen=True, gc=False):
    """Where a value is. The locations of a document have the same shape as its data."""

    line: int = 0
    text: str = ""  # a scalar as it was typed
    inside: "dict[Any, Location] | None" = None
    first_set_on: int = 0  # for a key that its mapping has twice, the line of the earlier one


class Problem(msgspec.Struct, frozen=True, order=True):
    file: str
    line: int
    field: str
    cause: str

    def __str__(self) -> str:
        return ": ".join(filter(None, (_where(self.file, self.line), self.field, self.cause)))


class DocumentError(InputError):
    """Everything that is wrong with some documents, a line each."""

    def __init__(self, problems: Iterable[Problem]) -> None:
        self.problems = sorted(set(problems))
        count = len(self.problems)
        lines = [str(problem) for problem in self.problems[:_MAX_SHOWN]]
        if count > _MAX_SHOWN:
            lines.append(f"and {count - _MAX_SHOWN} more")
        super().__init__("\n".join([f"{count} problems", *lines] if count > 1 else lines))


class Document(msgspec.Struct, frozen=True):
    """A mapping from a file. One from a cluster has its name as `file`, and no lines."""

    data: Json
    file: str
    root: Location = Location()

    def location(self, *path: str | int) -> Location:
        """Where that field is, or else its nearest ancestor that the file has."""
        location = self.root
        for step in path:
            if not location.inside or step not in location.inside:
                break
            location = location.inside[step]
        return location

    def where(self, *path: str | int) -> str:
        """`file:line`."""
        return _where(self.file, self.location(*path).line)

    def part(self, *path: str | int) -> "Document":
        """A mapping inside this one, as a document of its own."""
        data: Any = self.data
        for step in path:
            data = data[step]
        return Document(data, self.file, self.location(*path))

    def problem(self, path: FieldPath, cause: str) -> Problem:
        field = "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in path)
        return Problem(self.file, self.location(*path).line, field.removeprefix("."), cause)

    def error(self, path: FieldPath, cause: str) -> DocumentError:
        return DocumentError([self.problem(path, cause)])

    def duplicate_keys(self) -> list[Problem]:
        """Keys that a mapping has twice. `data` has the last value of each, as kubectl would."""
        return [
            Problem(self.file, at.line, "", already_set(key, at.first_set_on))
            for key, at in fields_in(self.root)
            if at.first_set_on
        ]


def fields_in(location: Location) -> Iterator[tuple[str | int, Location]]:
    """Every key and list index, at any depth."""
    for key, inner in (location.inside or {}).items():
        yield key, inner
        if inner.inside:
            yield from fields_in(inner)


def already_set(key: str | int, line: int) -> str:
    return f"{quoted(key)} is already set on line {line}"


def did_you_mean(word: str, choices: Iterable[str]) -> str:
    """`; did you mean "quota"?`, or nothing when no choice is close."""
    from difflib import get_close_matches  # Valid input never needs it.

    by_lower = {choice.lower(): choice for choice in choices}
    close = get_close_matches(word[:100].lower(), by_lower, n=1, cutoff=0.6)
    return f'; did you mean "{by_lower[close[0]]}"?' if close else ""


def quoted(value: object) -> str:
    """A user's value, short enough for a message."""
    text = str(value)
    return f'"{text}"' if len(text) <= 80 else f'"{text[:77]}..."'


def _where(file: str, line: int) -> str:
    return f"{file}:{line}" if line else file
