"""Records for other programs: JSON and CSV, one at a time."""

import codecs
import csv
from collections.abc import Callable, Iterable
from typing import IO

import msgspec

from webhook.audit.entry import Entry

_COLUMNS = (
    *("id", "time", "decision", "about", "dryRun", "person", "user", "groups", "namespace"),
    *("workload", "object", "queue", "priorityClass", "gpus", "rules", "messages", "policyHash"),
)
_FORMULA_STARTS = tuple("=+-@\uff1d\uff0b\uff0d\uff20")


def json_line(entry: Entry) -> bytes:
    """The record with every field it was written with, and `person`."""
    fields = msgspec.json.decode(entry.line, type=dict[str, msgspec.Raw])
    return msgspec.json.encode({**fields, "person": entry.person})


def write_json(entries: Iterable[Entry], out: IO[bytes]) -> None:
    """An array with a record on each line, so that it can be read back as a source."""
    separator = b"[\n"
    for entry in entries:
        out.write(separator + json_line(entry))
        separator = b",\n"
    out.write(b"[]\n" if separator == b"[\n" else b"\n]\n")


def write_csv(entries: Iterable[Entry], out: IO[bytes], one_line: Callable[[str], str]) -> None:
    """UTF-8 whatever the locale."""
    # Quoted throughout: where the list separator is `;`, a bare cell could be split at one.
    writer = csv.writer(codecs.getwriter("utf-8")(out), lineterminator="\n", quoting=csv.QUOTE_ALL)
    writer.writerow(_COLUMNS)
    for entry in entries:
        writer.writerow(_escape_formula(one_line(cell)) for cell in _cells(entry))


def _cells(entry: Entry) -> list[str]:
    record = entry.record()
    messages = [each.message for each in record.violations] or [record.message]
    return [
        *(record.id, record.time, record.decision, record.about, str(record.dry_run).lower()),
        *(entry.person, record.user, " ".join(record.groups), record.namespace),
        *(record.workload.kind_and_name, record.object.kind_and_name),
        *(record.queue, record.priority_class, f"{record.gpus:g}"),
        " ".join(each.rule for each in record.violations),
        " | ".join(messages).replace("\n", " "),
        record.policy_hash,
    ]


def _escape_formula(cell: str) -> str:
    """A spreadsheet runs a cell that starts like a formula, unless an apostrophe comes first."""
    return f"'{cell}" if cell.lstrip().startswith(_FORMULA_STARTS) else cell
