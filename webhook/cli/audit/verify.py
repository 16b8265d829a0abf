from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import TYPE_CHECKING

import typer

from webhook.audit.files import RETENTION_DAYS
from webhook.cli.audit import reading as shared
from webhook.cli.options import Format, Output
from webhook.cli.terminal import Exit, note, one_line, print_json, print_table, say
from webhook.errors import InputError

if TYPE_CHECKING:
    from webhook.audit.reader import Reader
    from webhook.audit.verify import Verification

_FOR_EVER = 36500


def command(
    sources: shared.Sources,
    key_file: shared.KeyFile = None,
    excerpt: shared.Excerpt = False,
    retention_days: shared.RetentionDays = RETENTION_DAYS,
    output: Output = Format.TEXT,
) -> None:
    """Whether any record was edited, removed or moved.

    If so, it exits 1 and names the place. Give the container's log as well as the folder, and each
    vouches for the other.

    \b
    Example:
      gpuwarden audit verify /var/log/gpuwarden --key-file audit.key
    """
    with shared.reading(sources, warn=False) as reader:
        result = verified(reader, key_file, excerpt, retention_days)
    if result.unchecked and not result.fault_count:
        raise InputError("the log was written with a key. Pass the same one with --key-file.")
    if not result.records and not result.fault_count:
        raise InputError(f"there are no records to verify in {', '.join(sources)}.")
    if output is Format.JSON:
        print_json(result)
    else:
        _print(result)
    raise typer.Exit(Exit.FINE if result.intact else Exit.FAILED)


def verified(
    reader: "Reader", key_file: Path | None, excerpt: bool, retention_days: int
) -> "Verification":
    from webhook.audit.chain import read_key
    from webhook.audit.verify import verify

    expired_before = datetime.now(UTC) - timedelta(days=retention_days or _FOR_EVER)
    return verify(reader, read_key(key_file) if key_file else None, expired_before, excerpt=excerpt)


def _print(result: "Verification") -> None:
    for each in result.notes:
        note(one_line(f"note: {each.place}: {each.problem}"))
    for each in result.faults:
        say(one_line(f"{each.place}: {each.problem}"))
    counts = f"records: {result.records:,}, writers: {len(result.writers):,}"
    if not result.intact:
        say(f"BROKEN (faults: {result.fault_count:,}, {counts})")
        return
    print_table(
        ("writer", "first", "last", "last hash", "end"),
        [
            (head.writer, head.first, head.last, head.hash, "finished" if head.finished else "open")
            for head in result.writers
        ],
    )
    say(f"Intact ({counts}, {'checked with the key' if result.keyed else 'no key'})")
    if not all(head.finished for head in result.writers):
        note("note: records cut from an open end do not show. Give the container's log as well.")
