"""The data behind the report and the console's denials page, and the report's HTML file."""

import base64
import gzip
import heapq
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from typing import Any

import msgspec

from webhook import __version__
from webhook.audit.entry import Entry, normal_time
from webhook.audit.filters import Filter
from webhook.audit.query import Query, in_order
from webhook.audit.reader import Damage, Reader
from webhook.audit.record import Record, timestamp
from webhook.audit.verify import Fault, Verification, Verifier
from webhook.errors import InputError
from webhook.pages.rendering import standalone_page

MAX_RECORDS = 250_000
SCRIPTS = ("dom.js", "chart.js", "record_filters.js", "record_details.js", "records.js")

_Row = dict[str, Any]


class Report(msgspec.Struct, frozen=True, kw_only=True, rename="camel"):
    made: str = msgspec.field(default_factory=timestamp)
    version: str = __version__
    sources: list[str]
    complete_since: str  # Empty unless the sources are the replicas' logs.
    warnings: list[str]
    filter: str
    matched: int
    verification: Verification
    # Each column has an index into `values` for each record. Records repeat themselves, so this
    # is small, and the page searches each distinct value once.
    columns: dict[str, list[int]]
    values: list[object]

    @property
    def shown(self) -> int:
        return len(self.columns.get("id", ()))

    def compressed(self) -> bytes:
        return gzip.compress(msgspec.json.encode(self), compresslevel=4)

    def html(self) -> str:
        """Users' text is in the page only as base64, and the script makes it text nodes."""
        data = base64.b64encode(self.compressed()).decode()
        return standalone_page("report.html", SCRIPTS, records_url="", records_base64=data)


def build_report(
    reader: Reader,
    wanted: Filter,
    verifier: Verifier,
    complete_since: str = "",
    warnings: Sequence[str] = (),
) -> Report:
    """A damaged record is always included, since its fields are not reliable enough to filter."""
    verification = verifier.verify()
    damaged = [_damaged_row(each) for each in reader.damage.values() if each.line]
    damaged.sort(key=_time)
    query = Query(reader, wanted, with_lines=True)
    damaged_lines = {each.line for each in reader.damage.values()}
    entries = (e for e in in_order(query, MAX_RECORDS) if e.line.strip() not in damaged_lines)
    rows = _rows(entries, verifier.altered)
    columns: dict[str, list[int]] = {}
    indexes: dict[object, int] = {}
    for row in heapq.merge(rows, damaged, key=_time):
        for name, value in row.items():
            columns.setdefault(name, []).append(indexes.setdefault(value, len(indexes)))
    notices = [*warnings, *reader.source_warnings(), *query.warnings()]
    if complete_since > (wanted.since or wanted.until or "~"):
        notices.append(f"The period asked for begins before the logs do, at {complete_since}.")
    return Report(
        sources=[source.name for source in reader.sources],
        complete_since=complete_since,
        warnings=notices,
        filter=str(wanted),
        matched=query.matched,
        verification=verification,
        columns=columns,
        values=list(indexes),
    )


def _rows(entries: Iterable[Entry], altered: dict[str, Fault]) -> Iterator[_Row]:
    for entry in entries:
        with suppress(InputError):  # A damaged line that the reader did not keep.
            row = _row(entry.record(), entry.person, altered.get(entry.id))
            yield row | {"retryOf": entry.workload.uid} if entry.by_controller else row


def _damaged_row(damage: Damage) -> _Row:
    """Shows each field that can still be read."""
    stored: dict[str, msgspec.Raw] = {}
    with suppress(ValueError, RecursionError):
        stored = msgspec.json.decode(damage.line, type=dict[str, msgspec.Raw])
    fields: dict[str, Any] = {"id": damage.place, "decision": "unreadable", "about": ""}
    for field in msgspec.structs.fields(Record):
        with suppress(KeyError, ValueError, RecursionError):
            fields[field.name] = msgspec.json.decode(stored[field.encode_name], type=field.type)
    try:
        fields["time"] = normal_time(fields["time"])
    except (KeyError, ValueError):
        fields["time"] = ""
    record = Record(**fields)
    return _row(record, record.user, Fault(damage.place, damage.problem))


def _row(record: Record, person: str, fault: Fault | None) -> _Row:
    return {
        "id": record.id,
        "time": record.time and normal_time(record.time),
        "decision": record.decision,
        "about": record.about,
        "operation": record.operation,
        "dryRun": "dry run" if record.dry_run else "",
        "person": person,
        "user": record.user,
        "groups": " ".join(record.groups),
        "namespace": record.namespace,
        "object": record.object.kind_and_name,
        "workload": record.workload.kind_and_name,
        "retryOf": "",
        "queue": record.queue,
        "priorityClass": record.priority_class,
        "gpus": f"{record.gpus:g}",
        "gpuModel": record.gpu_model,
        "rules": tuple(dict.fromkeys(each.rule for each in record.violations)),
        "violations": record.violations,
        "message": record.message,
        "usage": record.usage,
        "policyHash": record.policy_hash,
        "fault": f"Untrusted: {fault.problem} ({fault.place})" if fault else "",
    }


def _time(row: _Row) -> str:
    """A record with no time sorts last, which puts it at the top of the page."""
    return str(row["time"] or "~")
