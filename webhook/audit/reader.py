"""Finds the records among a source's lines, and says which lines were damaged."""

import re
from collections.abc import Iterator, Sequence
from typing import Annotated, Generic, TypeVar

import msgspec

from webhook.audit.files import span_of
from webhook.audit.record import VERSION
from webhook.audit.sources import Advance, Block, Source, blocks
from webhook.errors import InputError

T = TypeVar("T")

# What `kubectl logs --prefix --timestamps` and a node's log files put before a line. Nothing
# else is taken off: a log message that quotes a user's text must not pass for a record.
_PREFIX = re.compile(rb"\s*(?:\[[^\] ]+\] )?(?:\d{4}-\d\d-\d\dT\S+ )?(?:stdout F )?")
_OPENING = re.compile(rb'\{"version": ?(\d{1,9}), ?"id":')
_SERVER_MESSAGE = re.compile(rb" [A-Z]+ \d+ webhook\.")
_UNDECODABLE = (msgspec.DecodeError, UnicodeDecodeError, RecursionError)

KnownVersion = Annotated[int, msgspec.Meta(ge=1, le=VERSION)]


class Damage(msgspec.Struct, frozen=True):
    place: str
    problem: str
    # An unfinished last line is what a crash leaves. Anything else took a hand or a bad disk.
    torn: bool = False


class Batch(msgspec.Struct, Generic[T], frozen=True):
    """Records with their text and line numbers, in step."""

    records: list[T]
    lines: list[bytes]
    numbers: Sequence[int]


class Reader:
    """Each caller decodes only the fields it needs, which is most of a query's speed."""

    def __init__(self, sources: Sequence[Source], advance: Advance = lambda _: None) -> None:
        self.sources = sources
        self.damage: dict[str, Damage] = {}
        self.recognised = False  # A record was read, or the log of a server that has made none.
        self.foreign: list[str] = []  # Sources with text that is not records.
        self._advance = advance

    def read(self, into: type[T]) -> Iterator[Batch[T]]:
        for source in self.sources:
            yield from self.read_one(source, into)

    def read_one(self, source: Source, into: type[T]) -> Iterator[Batch[T]]:
        decoder = msgspec.json.Decoder(into)
        ours = bool(source.path and span_of(source.path))
        other_text = False
        for block in blocks(source, self._advance):
            numbers = range(block.first_line, block.first_line + len(block.lines))
            try:
                batch = Batch(list(map(decoder.decode, block.lines)), block.lines, numbers)
            except _UNDECODABLE:
                batch = self._sift(source, block, decoder, ours)
                other_text = other_text or any(line.strip(b"[] \r") for line in block.lines)
            if block.unreadable:
                self._note(source, block.first_line, f"the rest is unreadable: {block.unreadable}")
            self.recognised = (
                self.recognised
                or bool(batch.records)
                or any(map(_SERVER_MESSAGE.search, block.lines))
            )
            yield batch
        if other_text and not ours:
            self.foreign.append(source.name)

    def _sift(
        self, source: Source, block: Block, decoder: msgspec.json.Decoder[T], ours: bool
    ) -> Batch[T]:
        records, lines, numbers = [], [], []
        for number, line in enumerate(block.lines, block.first_line):
            # `audit list -o json` ends its lines with commas.
            text = _PREFIX.sub(b"", line, count=1).rstrip(b", \t\r")
            try:
                records.append(decoder.decode(text))
            except _UNDECODABLE as error:
                opening = _OPENING.search(text)
                if opening and opening.start() == 0 and int(opening[1]) > VERSION:
                    raise InputError(
                        f"{source.name}:{number}: a record of version {int(opening[1])}, and this"
                        f" gpuwarden reads up to {VERSION}. Upgrade gpuwarden."
                    ) from None
                if block.unterminated and (opening or ours):
                    self._note(source, number, "the last line is torn", torn=True)
                elif opening or (ours and text):
                    self._note(source, number, f"not a whole record: {error}")
            else:
                lines.append(text)
                numbers.append(number)
        return Batch(records, lines, numbers)

    def _note(self, source: Source, number: int, problem: str, *, torn: bool = False) -> None:
        place = f"{source.name}:{number}"
        self.damage[place] = Damage(place, problem, torn)
