"""Selects records in one pass, and names the person behind each controller's."""

import pickle
import re
from bisect import bisect
from collections.abc import Iterable, Iterator
from datetime import UTC, date, datetime, timedelta
from tempfile import TemporaryFile
from typing import Annotated

import msgspec

from webhook.audit.reader import KnownVersion, Reader
from webhook.audit.record import Record, Verdict, timestamp
from webhook.errors import InputError

_CONTROLLERS = ("system:serviceaccount:", "system:kube-controller-manager")
_BUILT_IN_CONTROLLERS = ("system:serviceaccount:kube-system:", "system:kube-controller-manager")
_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 604800}


class Named(msgspec.Struct, frozen=True, gc=False):
    kind: str = ""
    name: str = ""
    uid: str = ""


class Identified(msgspec.Struct, frozen=True, gc=False):
    uid: str = ""


class Broken(msgspec.Struct, frozen=True, gc=False):
    rule: str


class Entry(msgspec.Struct, gc=False, rename="camel"):
    """The part of a record that queries look at."""

    version: KnownVersion
    id: str
    time: Annotated[str, msgspec.Meta(min_length=20, max_length=24)]  # An offset would not sort.
    decision: Verdict
    about: str = ""
    dry_run: bool = False
    user: str = ""
    namespace: str = ""
    object: Identified = Identified()
    workload: Named = Named()
    queue: str = ""
    gpus: float = 0
    violations: tuple[Broken, ...] = ()
    # Filled in by `select`.
    person: str = ""
    line: bytes = b""

    @property
    def by_controller(self) -> bool:
        """A person who names someone else's workload as an owner is still themselves."""
        acts_for_others = not self.user or self.user.startswith(_CONTROLLERS)
        owned = self.workload.uid != self.object.uid or self.decision == "evicted"
        return acts_for_others and owned

    def record(self) -> Record:
        try:
            return msgspec.json.decode(self.line, type=Record)
        except (msgspec.DecodeError, UnicodeDecodeError) as error:
            raise InputError(f"record {self.id} is damaged: {error}. Run `audit verify`.") from None


class Filter(msgspec.Struct, frozen=True):
    """A record must meet every field that is set, and any one of a field's values."""

    since: str = ""
    until: str = ""
    users: frozenset[str] = frozenset()
    namespaces: frozenset[str] = frozenset()
    queues: frozenset[str] = frozenset()
    rules: frozenset[str] = frozenset()
    decisions: frozenset[str] = frozenset()
    id_prefixes: tuple[str, ...] = ()
    workload_uid: str = ""

    def __str__(self) -> str:
        values = zip(self.__struct_fields__, msgspec.structs.astuple(self), strict=True)
        return "; ".join(
            f"{name.replace('_', ' ')} {each if isinstance(each, str) else ', '.join(sorted(each))}"
            for name, each in values
            if each
        )

    def by_namespace(self, entries: list[Entry]) -> list[Entry]:
        if not self.namespaces:
            return entries
        return [each for each in entries if each.namespace in self.namespaces]

    def narrow(self, entries: list[Entry]) -> list[Entry]:
        """By the fields in which a pod's record may differ from its workload's, but the user."""
        if self.since:
            entries = [each for each in entries if each.time >= self.since]
        if self.until:
            entries = [each for each in entries if each.time < self.until]
        if self.queues:
            entries = [each for each in entries if each.queue in self.queues]
        if self.decisions:
            entries = [each for each in entries if each.decision in self.decisions]
        if self.id_prefixes:
            entries = [each for each in entries if each.id.startswith(self.id_prefixes)]
        if self.workload_uid:
            entries = [each for each in entries if each.workload.uid == self.workload_uid]
        if self.rules:
            entries = [each for each in entries if self._breaks_a_rule(each)]
        return entries

    def by_user(self, entries: list[Entry]) -> list[Entry]:
        if not self.users:
            return entries
        return [each for each in entries if each.person in self.users or each.user in self.users]

    def _breaks_a_rule(self, entry: Entry) -> bool:
        """`policy/rule` answers to either half too."""
        return any(
            each.rule in self.rules or not self.rules.isdisjoint(each.rule.split("/"))
            for each in entry.violations
        )


def select(reader: Reader, wanted: Filter, *, with_lines: bool = False) -> Iterator[list[Entry]]:
    """Each matching record once, in batches and in no order.

    A controller's records wait on disk until the end, since the one that says who applied their
    workload may be in any file.
    """
    people = _People()
    given: set[int] = set()  # A folder and the container's log hold the same records.
    with TemporaryFile() as waiting:
        batches = 0
        for batch in reader.read(Entry):
            if with_lines:
                for entry, line in zip(batch.records, batch.lines, strict=True):
                    entry.line = line
            entries = wanted.by_namespace(batch.records)
            people.learn(entries)
            own, controllers = _split(wanted.narrow(entries), given)
            yield wanted.by_user(own)
            if controllers:
                pickle.dump(msgspec.msgpack.encode(controllers), waiting)
                batches += 1
        waiting.seek(0)
        for _ in range(batches):
            controllers = msgspec.msgpack.decode(pickle.load(waiting), type=list[Entry])
            for entry in controllers:
                entry.person = people.behind(entry)
            yield wanted.by_user(controllers)


def in_order(batches: Iterable[list[Entry]], newest: int | None = None) -> Iterator[Entry]:
    """Oldest first: all, or so many of the newest. Only the times stay in memory."""
    with TemporaryFile() as aside:
        index, offset = [], 0
        for batch in batches:
            for entry in batch:
                size = aside.write(msgspec.msgpack.encode(entry))
                index.append(f"{entry.time} {offset:012x} {size:x}")
                offset += size
        index.sort()
        decode = msgspec.msgpack.Decoder(Entry).decode
        for key in index[-newest:] if newest else index:
            _, start, length = key.rsplit(" ", 2)
            aside.seek(int(start, 16))
            yield decode(aside.read(int(length, 16)))


def moment(text: str, now: datetime, *, end_of_day: bool = False) -> str:
    """An age such as 1h30m, a date or a time, as records write it. UTC unless it says."""
    text = text.strip()
    try:
        if re.fullmatch(r"(\d+(\.\d+)?[smhdw])+", text):
            parts = re.findall(r"([\d.]+)(\w)", text)
            when = now - timedelta(seconds=sum(float(n) * _SECONDS[unit] for n, unit in parts))
        elif len(text) <= len("2026-01-31"):
            day = date.fromisoformat(text) + timedelta(days=end_of_day)
            when = datetime(day.year, day.month, day.day, tzinfo=UTC)
        else:
            when = datetime.fromisoformat(text)
        return timestamp(max(0, when.replace(tzinfo=when.tzinfo or UTC).timestamp()))
    except (ValueError, OverflowError):
        raise InputError(
            f"{text!r} is not a time. Write an age (90m, 24h, 7d), a date (2026-01-31)"
            " or a time (2026-01-31T09:00Z)."
        ) from None


def _split(entries: list[Entry], given: set[int]) -> tuple[list[Entry], list[Entry]]:
    own, controllers = [], []
    for entry in entries:
        if (key := hash(entry.id)) not in given:
            given.add(key)
            if entry.by_controller:
                controllers.append(entry)
            else:
                entry.person = entry.user
                own.append(entry)
    return own, controllers


class _People:
    """Who applied each workload, and when."""

    def __init__(self) -> None:
        # Tuples of text, which the garbage collector soon stops looking at.
        self._applied: dict[str, tuple[str, ...]] = {}

    def learn(self, entries: list[Entry]) -> None:
        applied = self._applied
        for entry in entries:
            if (
                entry.decision != "denied"
                and (uid := entry.workload.uid)
                and (entry.about == "workload" or uid == entry.object.uid)
                and entry.user
                and not entry.dry_run
                and not entry.user.startswith(_BUILT_IN_CONTROLLERS)
            ):
                turn = f"{entry.time} {entry.user}"
                applied[uid] = tuple(sorted((*applied[uid], turn))) if uid in applied else (turn,)

    def behind(self, entry: Entry) -> str:
        """Whoever applied it last before the record; or first, if replicas' clocks differ."""
        turns = self._applied.get(entry.workload.uid)
        if turns is None:
            return entry.person or entry.user
        return turns[max(bisect(turns, f"{entry.time}~") - 1, 0)].partition(" ")[2]
