"""From YAML or JSON text to plain values and their lines, as kubectl would read them.

Values are built from the parser's events, so a limit stops the work as soon as it is passed.
"""

import json
import re
from collections.abc import Iterator
from typing import Any

import yaml

from webhook.policy.scalars import resolve
from webhook.policy.source import DocumentError, Location, Problem, already_set, quoted

MAX_DEPTH = 100
MAX_ALIAS_BYTES = 4 * 2**20

Parsed = tuple[Any, Location]

_Loader = getattr(yaml, "CBaseLoader", yaml.BaseLoader)
_BYTES_PER_VALUE = 16
_CORE = "tag:yaml.org,2002:"
_TEXT_TAGS = {"!", _CORE + "str", _CORE + "timestamp"}
_TAGS = {
    None,
    *_TEXT_TAGS,
    *(_CORE + tag for tag in ("int", "float", "bool", "null", "map", "seq")),
}
_SURROGATE = re.compile(r"[\ud800-\udfff]")
_SPACE = re.compile(r"\s*")
# Escapes, and the characters that JSON takes as they are but YAML does not.
_ESCAPE = re.compile(r"\\ud[89ab]..\\ud[c-f]..|\\.|[\x7f-\x9f\u2028\u2029\ufffe\uffff]", re.I)
_BRACES_HINT = "put text that starts with {{ in quotes, or if this is a template, render it first"
_HINTS = {
    r"^ *(```|//)": "remove the ``` or // line; a comment starts with #",
    r"^ *\t": "indent with spaces, not tabs",
    r"\{\{": _BRACES_HINT,
    r"[:\-\[,] *[*&!%@`]": "put a value that starts with * & ! % @ or ` in quotes",
    r"[\u00a0\u201c\u201d\u2018\u2019]": "retype the curly quotes or no-break spaces",
    r"^[^{#]*: [^{#]*: ": "put a value that contains ': ' in quotes",
}


def parse(text: str, file: str) -> list[Parsed]:
    """Every document in the text."""
    builder = _Builder(file)
    for piece, lines_before in _json_values(text) or [(text, 0)]:
        builder.read(piece, lines_before)
    if builder.problems:
        raise DocumentError(builder.problems)
    return builder.documents


def _json_values(text: str) -> list[tuple[str, int]]:
    """A stream of JSON values, each rewritten as YAML. Nothing if the text is not one."""
    values: list[tuple[str, int]] = []
    start = counted = lines = 0
    while (start := _skip_space(text, start)) < len(text):
        if text[start] not in "{[":
            return []
        try:
            end = json.JSONDecoder().raw_decode(text, start)[1]
        except (ValueError, RecursionError):
            return []
        lines += text.count("\n", counted, start)
        values.append((_ESCAPE.sub(_yaml_escape, text[start:end]).replace("\t", " "), lines))
        counted, start = start, end
    return values


def _skip_space(text: str, start: int) -> int:
    space = _SPACE.match(text, start)
    return space.end() if space else start


def _yaml_escape(escape: re.Match[str]) -> str:
    """YAML has no surrogate pairs, but can escape any character by its number."""
    if len(escape[0]) == 2:
        return escape[0]
    character = json.loads(f'"{escape[0]}"')
    return f"\\U{ord(character):08x}"


class _Builder:
    def __init__(self, file: str) -> None:
        self.documents: list[Parsed] = []
        self.problems: list[Problem] = []
        self._file = file
        self._anchors: dict[str, Parsed] = {}
        self._alias_bytes = 0
        self._first_line = 1

    def read(self, text: str, lines_before: int) -> None:
        self._first_line = lines_before + 1
        try:
            self._next: Any = _Loader(text).get_event
            while event := self._next():
                if isinstance(event, yaml.DocumentStartEvent):
                    self._anchors = {}
                    self.documents.append(self._value(self._next(), 0))
        except yaml.MarkedYAMLError as error:
            raise self._syntax_error(error, text) from None
        except yaml.reader.ReaderError as error:
            odd = chr(int(error.character))
            line = self._first_line + text.count("\n", 0, max(text.find(odd), 0))
            raise self._fatal(line, f"the control character {odd!r} is not allowed") from None

    def _value(self, event: Any, depth: int) -> Parsed:
        line = event.start_mark.line + self._first_line
        if type(event) is yaml.AliasEvent:
            return self._alias(str(event.anchor), line, depth)
        if event.tag not in _TAGS:
            tag = quoted(event.tag.replace(_CORE, "!!"))
            self._report(
                line, f"YAML reads {tag} as a tag; put a value that starts with ! in quotes"
            )
        if type(event) is yaml.ScalarEvent:
            parsed = self._scalar(event, line), Location(line, event.value)
        elif depth >= MAX_DEPTH:
            raise self._too_deep(line)
        elif type(event) is yaml.MappingStartEvent:
            parsed = self._mapping(line, depth + 1)
        else:
            parsed = self._sequence(line, depth + 1)
        if event.anchor:
            self._anchors[event.anchor] = parsed
        return parsed

    def _scalar(self, event: Any, line: int) -> Any:
        if not event.value.isascii() and _SURROGATE.search(event.value):
            raise self._fatal(line, "an escape stands for half of a character")
        if event.tag in _TEXT_TAGS or (event.style and event.tag is None):
            return event.value
        try:
            return resolve(event.value)
        except ValueError as error:
            self._report(line, str(error))
            return None

    def _sequence(self, line: int, depth: int) -> Parsed:
        items: list[Any] = []
        locations: dict[int, Location] = {}
        while type(event := self._next()) is not yaml.SequenceEndEvent:
            item, locations[len(items)] = self._value(event, depth)
            items.append(item)
        return items, Location(line, "", locations)

    def _mapping(self, line: int, depth: int) -> Parsed:
        members: dict[str, Any] = {}
        locations: dict[str, Location] = {}
        written: dict[str, int] = {}
        while type(event := self._next()) is not yaml.MappingEndEvent:
            key, at = self._value(event, depth)
            value, location = self._value(self._next(), depth)
            if key == "<<" and not getattr(event, "style", None):
                # As in kubectl, a merge overrides the keys above it, and yields to those below.
                for merged, merged_locations in self._merged(value, location):
                    members.update(merged)
                    locations.update(merged_locations)
                continue
            name = key if type(key) is str else self._key_text(key, at.line)
            first = written.get(name, 0)
            if first and depth == 1 and name in ("kind", "items"):
                cause = f"{already_set(name, first)}; put a line of --- between documents"
                raise self._fatal(at.line, cause)
            written[name], members[name] = at.line, value
            locations[name] = Location(at.line, location.text, location.inside, first)
        return members, Location(line, "", locations)

    def _key_text(self, key: object, line: int) -> str:
        if isinstance(key, int | float):
            return json.dumps(key)
        hint = _BRACES_HINT if isinstance(key, dict) else "put it in quotes"
        raise self._fatal(line, f"a key must be text; {hint}")

    def _merged(self, value: Any, location: Location) -> Iterator[tuple[Any, Any]]:
        """The mappings to merge, the one that wins last."""
        inside = location.inside or {}
        sources = zip(value, inside.values(), strict=True) if type(value) is list else None
        for source, at in reversed(list(sources or [(value, location)])):
            if not isinstance(source, dict):
                raise self._fatal(location.line, "<< merges a mapping, or a list of mappings")
            yield source, at.inside

    def _alias(self, anchor: str, line: int, depth: int) -> Parsed:
        if anchor not in self._anchors:
            raise self._fatal(
                line, f"no anchor &{anchor} comes before this; put a value with * in quotes"
            )
        value, location = self._anchors[anchor]
        return self._copy(value, line, depth), Location(line, location.text, location.inside)

    def _copy(self, value: Any, line: int, depth: int) -> Any:
        self._alias_bytes += _BYTES_PER_VALUE + (len(value) if type(value) is str else 0)
        if self._alias_bytes > MAX_ALIAS_BYTES:
            raise self._fatal(line, f"aliases expand to more than {MAX_ALIAS_BYTES >> 20} MiB")
        if not isinstance(value, dict | list):
            return value
        if depth >= MAX_DEPTH:
            raise self._too_deep(line)
        if isinstance(value, list):
            return [self._copy(item, line, depth + 1) for item in value]
        self._alias_bytes += sum(map(len, value))
        return {key: self._copy(item, line, depth + 1) for key, item in value.items()}

    def _syntax_error(self, error: yaml.MarkedYAMLError, text: str) -> DocumentError:
        index = error.problem_mark.line if error.problem_mark else 0
        if "nesting depth" in str(error.problem):  # libyaml looks ahead, and has a limit too.
            return self._too_deep(index + self._first_line)
        cause = f"not valid YAML: {error.problem}"
        if error.context and error.context_mark and error.context_mark.line != index:
            cause += f" {error.context} from line {error.context_mark.line + self._first_line}"
        # The parser may notice a mistake only on the next line.
        suspects = reversed(text.split("\n", index + 1)[max(index - 1, 0) : index + 1])
        hints = (
            f"; {hint}"
            for typed in suspects
            for sign, hint in _HINTS.items()
            if re.search(sign, typed[:1000])
        )
        return self._fatal(index + self._first_line, cause + next(hints, ""))

    def _too_deep(self, line: int) -> DocumentError:
        return self._fatal(line, f"nested more than {MAX_DEPTH} levels deep")

    def _report(self, line: int, cause: str) -> None:
        self.problems.append(Problem(self._file, line, "", cause))

    def _fatal(self, line: int, cause: str) -> DocumentError:
        self._report(line, cause)
        return DocumentError(self.problems)
