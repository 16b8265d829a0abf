"""The report: one HTML file that holds its records, its style and its script."""

import base64
import gzip
import hashlib
from collections.abc import Iterable, Iterator
from importlib.resources import files
from string import Template

import msgspec

from webhook import __version__
from webhook.audit.query import Entry, Filter, in_order, select
from webhook.audit.reader import Reader
from webhook.audit.record import Reference, timestamp
from webhook.audit.verify import Verification

MOST_RECORDS = 250_000


class Report(msgspec.Struct, frozen=True):
    html: str
    shown: int
    matched: int


def build_report(reader: Reader, wanted: Filter, verification: Verification) -> Report:
    matched = 0

    def counted() -> Iterator[list[Entry]]:
        nonlocal matched
        for batch in select(reader, wanted, with_lines=True):
            matched += len(batch)
            yield batch

    columns, values = _tabulate(in_order(counted(), MOST_RECORDS))
    data = {
        "made": timestamp(),
        "version": __version__,
        "sources": [source.name for source in reader.sources],
        "filter": str(wanted),
        "matched": matched,
        "verification": verification,
        "columns": columns,
        "values": values,
    }
    return Report(_page(msgspec.json.encode(data)), len(columns.get("id", ())), matched)


def _tabulate(entries: Iterable[Entry]) -> tuple[dict[str, list[int]], list[object]]:
    """Columns of indexes into one list of values. Records repeat themselves, so this is small,
    and the page searches each distinct value once."""
    columns: dict[str, list[int]] = {}
    indexes: dict[object, int] = {}
    for entry in entries:
        for name, value in _fields(entry).items():
            columns.setdefault(name, []).append(indexes.setdefault(value, len(indexes)))
    return columns, list(indexes)


def _fields(entry: Entry) -> dict[str, object]:
    record = entry.record()
    return {
        "id": record.id,
        "time": record.time,
        "decision": record.decision,
        "about": record.about,
        "operation": record.operation,
        "dryRun": "dry run" if record.dry_run else "",
        "person": entry.person,
        "user": record.user,
        "groups": ", ".join(record.groups),
        "namespace": record.namespace,
        "object": _named(record.object),
        "workload": _named(record.workload),
        "retryOf": record.workload.uid if entry.by_controller else "",
        "queue": record.queue,
        "priorityClass": record.priority_class,
        "gpus": f"{record.gpus:g}",
        "rules": tuple(dict.fromkeys(each.rule for each in record.violations)),
        "violations": record.violations,
        "message": record.message,
        "usage": record.usage,
        "policyHash": record.policy_hash,
    }


def _named(reference: Reference) -> str:
    return f"{reference.kind}/{reference.name}".strip("/")


def _page(data: bytes) -> str:
    """Users' text is in the page only as base64, and the script shows it only as text nodes."""
    folder = files("webhook.audit") / "page"
    style = (folder / "report.css").read_text("utf-8")
    script = "".join(
        (folder / name).read_text("utf-8") for name in ("dom.js", "chart.js", "report.js")
    )
    return Template((folder / "report.html").read_text("utf-8")).substitute(
        style=style,
        style_hash=_digest(style),
        script=script,
        script_hash=_digest(script),
        data=base64.b64encode(gzip.compress(data, compresslevel=4)).decode(),
    )


def _digest(text: str) -> str:
    return base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()
