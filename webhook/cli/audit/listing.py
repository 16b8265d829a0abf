import sys
from enum import StrEnum
from itertools import chain, islice
from typing import TYPE_CHECKING, Annotated

import typer

from webhook.cli.audit import reading as shared
from webhook.cli.terminal import note, one_line, print_table

if TYPE_CHECKING:
    from webhook.audit.summary import Fold

_TABLE_ROWS = 1000
_HEADERS = ("time", "decision", "user", "namespace", "workload", "queue", "gpus", "rule", "count")


class Format(StrEnum):
    TEXT = "text"
    JSON = "json"
    CSV = "csv"


def command(
    sources: shared.Sources,
    since: shared.Since = None,
    until: shared.Until = None,
    users: shared.Users = None,
    namespaces: shared.Namespaces = None,
    queues: shared.Queues = None,
    rules: shared.Rules = None,
    decisions: shared.Decisions = None,
    ids: Annotated[
        list[str] | None, typer.Option("--id", metavar="ID", help="An id, or its start.")
    ] = None,
    limit: Annotated[
        int | None,
        typer.Option(min=1, help=f"Only the newest. Default: {_TABLE_ROWS} in a table, else all."),
    ] = None,
    output: Annotated[Format, typer.Option("--output", "-o")] = Format.TEXT,
) -> None:
    """Who was refused what, when, and by which rule.

    The table folds a controller's retries into one row. JSON and CSV have every record.
    Repeat a filter to accept any of its values.

    \b
    Example:
      gpuwarden audit list /var/log/gpuwarden --decision denied --since 24h
    """
    from webhook.audit.export import write_csv, write_json
    from webhook.audit.query import in_order, select
    from webhook.audit.summary import fold

    wanted = shared.filter_of(since, until, users, namespaces, queues, rules, decisions, ids)
    if output is Format.TEXT:
        with shared.reading(sources) as reader:
            rows, total = fold(select(reader, wanted), limit or _TABLE_ROWS)
        _print_rows(rows, total)
        return
    with shared.reading(sources) as reader:
        entries = in_order(select(reader, wanted, with_lines=True), limit)
        first = list(islice(entries, 1))  # All is read, and the bar gone, before output starts.
    if output is Format.JSON:
        write_json(chain(first, entries), sys.stdout.buffer)
    else:
        write_csv(chain(first, entries), sys.stdout.buffer, one_line)


def _print_rows(rows: list["Fold"], total: int) -> None:
    if not rows:
        note("No records match.")
        return
    print_table([*_HEADERS, "id"], map(_cells, rows))
    if total > len(rows):
        note(f"The newest {len(rows):,} of {total:,} rows. Filter, raise --limit, or use -o csv.")


def _cells(row: "Fold") -> list[object]:
    entry = row.latest
    cells = [
        shared.clock(entry.time),
        f"{entry.decision} (dry run)" if entry.dry_run else entry.decision,
        entry.person,
        entry.namespace,
        f"{entry.workload.kind}/{entry.workload.name}".strip("/"),
        entry.queue,
        "" if entry.about == "policy" else f"{entry.gpus:g}",
        ",".join(dict.fromkeys(each.rule for each in entry.violations)),
        row.count,
        entry.id,
    ]
    return [cell or "-" for cell in cells]
