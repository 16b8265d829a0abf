"""Selects records in one pass, and notes what could make the answer misleading."""

import pickle
from bisect import bisect
from collections import defaultdict
from collections.abc import Iterable, Iterator
from difflib import get_close_matches
from tempfile import TemporaryFile

import msgspec

from webhook.audit.entry import Entry, EntryWithQueuePath
from webhook.audit.filters import Filter, matching, rule_names
from webhook.audit.reader import Reader

_BUILT_IN_CONTROLLERS = ("system:serviceaccount:kube-system:", "system:kube-controller-manager")
_MAX_NAMES = 5


class Query:
    """Yields each matching record once, in batches and in no order. Iterate over it only once.

    A controller's records wait on disk until the end, since the record that says who applied their
    workload may be in any file.
    """

    def __init__(self, reader: Reader, wanted: Filter, *, with_lines: bool = False) -> None:
        self.wanted = wanted
        self.matched = 0
        self.first = self.last = ""  # The times of all records read, matching or not.
        self._reader, self._with_lines = reader, with_lines
        self._submitters = _Submitters()
        self._queue_paths: dict[str, set[str]] = defaultdict(set)
        self._queues_without_path: set[str] = set()
        self._names: dict[str, set[str]] = defaultdict(set)  # The values seen, by filter.

    def __iter__(self) -> Iterator[list[Entry]]:
        returned: set[int] = set()  # A folder and the container's log hold the same records.
        decoded_as = EntryWithQueuePath if self.wanted.queues else Entry
        with TemporaryFile() as deferred:
            batches = 0
            for batch in self._reader.read(decoded_as):
                if self._with_lines:
                    for entry, line in zip(batch.records, batch.lines, strict=True):
                        entry.line = line
                self._observe(batch.records)
                entries = self.wanted.by_namespace(batch.records)
                self._submitters.learn(entries)
                by_people, by_controllers = _split(self.wanted.by_own_fields(entries), returned)
                yield self._by_user_and_queue(by_people)
                if by_controllers:
                    pickle.dump(msgspec.msgpack.encode(by_controllers), deferred)
                    batches += 1
            deferred.seek(0)
            decoder = msgspec.msgpack.Decoder(list[decoded_as])  # type: ignore[valid-type]
            for _ in range(batches):
                by_controllers = decoder.decode(pickle.load(deferred))
                for entry in by_controllers:
                    entry.person = self._submitters.person_of(entry)
                yield self._by_user_and_queue(by_controllers)

    def warnings(self) -> Iterator[str]:
        """Why records that the user expects may be missing. Complete after the iteration."""
        wanted = self.wanted
        filters = {"user": wanted.users, "namespace": wanted.namespaces}
        filters |= {"queue": wanted.queues, "rule": wanted.rules}
        for field, patterns in filters.items():
            for pattern in patterns:
                if self.first and not matching((pattern,), self._names[field]):
                    close = get_close_matches(pattern.lower(), self._names[field], n=1)
                    hint = f' Did you mean "{close[0]}"?' if close else ""
                    yield f'no record has the {field} "{pattern}".{hint}'
        if unknown := sorted(self._queues_without_path):
            yield (
                f"no record names the parent of these queues, so theirs are left out: "
                f"{', '.join(unknown[:_MAX_NAMES])}{', ...' if unknown[_MAX_NAMES:] else ''}."
                " Name them with --queue if they are below the queue that you asked for."
            )

    def _observe(self, entries: list[Entry]) -> None:
        if not entries:
            return
        wanted, names = self.wanted, self._names
        times = [each.time for each in entries]
        self.first, self.last = min(self.first or times[0], *times), max(self.last, *times)
        if wanted.users:
            names["user"].update([each.user for each in entries])
            names["user"].update([each.on_behalf_of for each in entries if each.on_behalf_of])
        if wanted.namespaces:
            names["namespace"].update([each.namespace for each in entries])
        if wanted.rules:
            for rule in {violation.rule for each in entries for violation in each.violations}:
                names["rule"].update(rule_names(rule))
        if wanted.queues:
            for queue, path in {(each.queue, _queue_path(each)) for each in entries}:
                self._queue_paths[queue].update(path)
                names["queue"].update((queue, *path))

    def _by_user_and_queue(self, entries: list[Entry]) -> list[Entry]:
        entries = self.wanted.by_user(entries)
        if self.wanted.queues:
            queues = matching(self.wanted.queues, self._names["queue"])
            entries = [each for each in entries if self._is_under(queues, each)]
        self.matched += len(entries)
        return entries

    def _is_under(self, queues: set[str], entry: Entry) -> bool:
        """If a record does not name its queue's ancestors, they are taken from other records."""
        path = _queue_path(entry) or self._queue_paths[entry.queue]
        if entry.queue in queues or not queues.isdisjoint(path):
            return True
        if entry.queue and not path:
            self._queues_without_path.add(entry.queue)
        return False


def in_order(batches: Iterable[list[Entry]], newest: int | None = None) -> Iterator[Entry]:
    """Oldest first. `newest` limits how many. Only the times stay in memory."""
    with TemporaryFile() as spool:
        index, offset = [], 0
        for batch in batches:
            for entry in batch:
                size = spool.write(msgspec.msgpack.encode(entry))
                index.append(f"{entry.time} {offset:012x} {size:x}")
                offset += size
        index.sort()
        decode = msgspec.msgpack.Decoder(Entry).decode
        for key in index[-newest:] if newest else index:
            _, start, length = key.rsplit(" ", 2)
            spool.seek(int(start, 16))
            yield decode(spool.read(int(length, 16)))


def _queue_path(entry: Entry) -> tuple[str, ...]:
    levels = entry.usage if isinstance(entry, EntryWithQueuePath) else ()
    return tuple([level.queue for level in levels])


def _split(entries: list[Entry], returned: set[int]) -> tuple[list[Entry], list[Entry]]:
    by_people, by_controllers = [], []
    for entry in entries:
        if (key := hash(entry.id)) not in returned:
            returned.add(key)
            if entry.by_controller:
                by_controllers.append(entry)
            else:
                entry.person = entry.on_behalf_of or entry.user
                by_people.append(entry)
    return by_people, by_controllers


class _Submitters:
    """Who applied each workload, and when."""

    def __init__(self) -> None:
        # "TIME USER" by uid. The garbage collector soon stops tracking tuples of text.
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
                apply = f"{entry.time} {entry.on_behalf_of or entry.user}"
                applied[uid] = tuple(sorted((*applied[uid], apply))) if uid in applied else (apply,)

    def person_of(self, entry: Entry) -> str:
        """Whoever last applied its workload before it. If replicas' clocks differ, the first."""
        applies = self._applied.get(entry.workload.uid)
        if applies is None:
            return entry.person or entry.on_behalf_of or entry.user
        return applies[max(bisect(applies, f"{entry.time}~") - 1, 0)].partition(" ")[2]
