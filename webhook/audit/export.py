"""Records for other programs: JSON and CSV, one at a time."""

from collections.abc import Callable, Iterable
from typing import IO

import msgspec

from webhook import spreadsheet
from webhook.audit.entry import Entry

_COLUMNS = (
    *("id", "time", "decision", "about", "dryRun", "person", "user", "groups", "namespace"),
    *("workload", "object", "queue", "priorityClass", "gpus", "rules", "messages", "policyHash"),
    "gpuModel",
)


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
    spreadsheet.write_csv(_COLUMNS, (map(one_line, _cells(entry)) for entry in entries), out)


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
        *(record.policy_hash, record.gpu_model),
    ]
