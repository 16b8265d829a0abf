"""Follows each writer's chain, and names the place where it breaks."""

import re
from collections.abc import Sequence
from datetime import datetime

import msgspec

from webhook.audit.chain import Hasher, Link
from webhook.audit.files import Span, span_of
from webhook.audit.ids import ID_PATTERN, made_at
from webhook.audit.reader import KnownVersion, Reader
from webhook.audit.sources import Source

MOST_FAULTS = 100


class Fault(msgspec.Struct, frozen=True):
    place: str
    problem: str


class Head(msgspec.Struct, frozen=True):
    """Where a writer's chain ends. Kept elsewhere, it vouches for all that precedes it."""

    writer: str
    first: int
    last: int
    hash: str
    finished: bool


class Verification(msgspec.Struct, frozen=True, rename="camel"):
    intact: bool
    records: int
    keyed: int
    # Keyed records whose hashes could not be checked, for want of the key.
    unchecked: int
    writers: list[Head]
    fault_count: int
    faults: list[Fault]
    notes: list[Fault]


class _Chained(msgspec.Struct, frozen=True):
    version: KnownVersion
    id: str
    decision: str
    chain: Link | None = None


class _Gap(msgspec.Struct):
    place: str
    missing: range
    found: set[int] = set()


class _Writer(msgspec.Struct):
    first: int
    last: int
    hash: str = ""
    finished: bool = False
    gaps: list[_Gap] = []


def verify(
    reader: Reader, key: bytes | None, expired_before: datetime, *, excerpt: bool = False
) -> Verification:
    """The writers' own files make one copy of the log. Any other source is a copy by itself."""
    check = _Check(reader, key, expired_before, excerpt)
    named = {source: span for source in reader.sources if (span := _span(source))}
    # Logs are read first: a live folder can only have grown since.
    for source in reader.sources:
        if source not in named:
            check.follow([source])
    if named:
        check.follow(sorted(named, key=lambda each: (named[each].writer, named[each].first)))
        check.compare_with_logs()
    return check.result()


def _span(source: Source) -> Span | None:
    return span_of(source.path) if source.path else None


def _records(first: int, last: int) -> str:
    return f"record {first} is" if first == last else f"records {first} to {last} are"


class _Check:
    def __init__(
        self, reader: Reader, key: bytes | None, expired_before: datetime, excerpt: bool
    ) -> None:
        self._reader = reader
        self._hasher = Hasher(key)
        self._has_key = key is not None
        self._expired_before = expired_before
        self._excerpt = excerpt
        self._writers: dict[str, _Writer] = {}  # Of the copy being followed.
        self._heads: dict[str, Head] = {}
        self._logged: dict[str, tuple[str, _Writer]] = {}
        self._records = self._keyed = self._unchecked = self._mismatched = self._fault_count = 0
        self._faults: list[Fault] = []
        self._notes: list[Fault] = []

    def follow(self, sources: Sequence[Source]) -> None:
        self._writers = {}
        for source in sources:
            span = _span(source)
            for batch in self._reader.read_one(source, _Chained):
                for each, line, number in zip(
                    batch.records, batch.lines, batch.numbers, strict=True
                ):
                    self._check(each, line.rstrip(), f"{source.name}:{number}", span)
            if span and span.last:
                self._check_end(source, span, span.last)
        for name, writer in self._writers.items():
            self._report_gaps(name, writer)
            if name not in self._heads or self._heads[name].last <= writer.last:
                head = Head(name, writer.first, writer.last, writer.hash, writer.finished)
                self._heads[name] = head
                if not _span(sources[0]):
                    self._logged[name] = sources[0].name, writer

    def compare_with_logs(self) -> None:
        for name, (place, logged) in self._logged.items():
            last = self._writers[name].last if name in self._writers else 0
            if last < logged.last:
                missing = _records(last + 1, logged.last)
                self._fault(place, f"{missing} missing from the files of writer {name}")

    def result(self) -> Verification:
        ours = {source.name for source in self._reader.sources if _span(source)}
        for damage in self._reader.damage.values():
            # In a container's log, a line that was spoilt and matters leaves a gap.
            if damage.place.rpartition(":")[0] in ours and not damage.torn:
                self._fault(damage.place, damage.problem)
            else:
                self._notes.append(Fault(damage.place, damage.problem))
        if self._has_key and self._mismatched == self._keyed > 1:
            self._faults.insert(0, Fault("key", "no record matches it. Is it the right key?"))
        return Verification(
            intact=self._records > 0 and not self._fault_count and not self._unchecked,
            records=self._records,
            keyed=self._keyed,
            unchecked=self._unchecked,
            writers=list(self._heads.values()),
            fault_count=self._fault_count,
            faults=self._faults,
            notes=self._notes[:MOST_FAULTS],
        )

    def _check(self, record: _Chained, line: bytes, place: str, span: Span | None) -> None:
        self._records += 1
        link = record.chain
        if link is None:
            self._fault(place, f"record {record.id} is in no chain: it was added or edited")
            return
        self._keyed += link.keyed
        if link.keyed and not self._has_key:
            self._unchecked += 1
        elif self._has_key and not link.keyed:
            self._fault(place, f"record {record.id} was not written with a key")
        elif not self._hasher.matches(line):
            self._mismatched += 1
            self._fault(place, f"record {record.id} was edited: its hash does not match")
        if link.writer not in self._writers:
            self._writers[link.writer] = self._begin(link.writer, link.seq, place, span)
        self._extend(self._writers[link.writer], link, place)
        log, logged = self._logged.get(link.writer, ("", None))
        if logged and logged.last == link.seq and logged.hash != link.hash:
            self._fault(place, f"the chain up to record {record.id} differs from that in {log}")

    def _begin(self, name: str, seq: int, place: str, span: Span | None) -> _Writer:
        """A chain starts at 1, unless its first files are old enough to have expired."""
        born = re.search(f"{ID_PATTERN}$", name)
        first = 1
        if self._excerpt:
            first = seq
        elif span and born and born[0] < "0Z" and made_at(born[0]) < self._expired_before:
            first = span.first
        if first > 1:
            self._notes.append(Fault(place, f"writer {name} is checked from its record {first}"))
        return _Writer(first, first - 1)

    def _extend(self, writer: _Writer, link: Link, place: str) -> None:
        if link.seq <= writer.last:
            gap = next((gap for gap in reversed(writer.gaps) if link.seq in gap.missing), None)
            if gap and link.seq not in gap.found:
                gap.found.add(link.seq)
                self._fault(place, f"record {link.seq} is out of order: it belongs at {gap.place}")
            else:
                self._fault(place, f"record {link.seq} is repeated or out of order")
            return
        if link.seq > writer.last + 1:
            writer.gaps.append(_Gap(place, range(writer.last + 1, link.seq)))
        elif writer.hash and link.prev != writer.hash:
            self._fault(place, f"the record before this one, {writer.last}, was replaced")
        writer.last, writer.hash, writer.finished = link.seq, link.hash, False

    def _check_end(self, source: Source, span: Span, last: int) -> None:
        if span.writer not in self._writers:
            self._writers[span.writer] = self._begin(span.writer, span.first, source.name, span)
        writer = self._writers[span.writer]
        if writer.last < last:
            writer.gaps.append(_Gap(f"{source.name}:end", range(writer.last + 1, last + 1)))
            writer.last, writer.hash = last, ""
        elif writer.last > last:
            self._fault(source.name, f"{_records(last + 1, writer.last)} past the file's end")
        writer.finished = True

    def _report_gaps(self, name: str, writer: _Writer) -> None:
        for gap in writer.gaps:
            if gap.missing.stop - gap.missing.start > len(gap.found):
                missing = _records(gap.missing.start, gap.missing.stop - 1)
                some = "partly " if gap.found else ""
                self._fault(gap.place, f"{missing} {some}missing here, of writer {name}")

    def _fault(self, place: str, problem: str) -> None:
        self._fault_count += 1
        if len(self._faults) < MOST_FAULTS:
            self._faults.append(Fault(place, problem))
