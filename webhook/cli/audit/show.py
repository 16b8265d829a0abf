import re
from textwrap import indent
from typing import TYPE_CHECKING, Annotated

import typer

from webhook.cli.audit import reading as shared
from webhook.cli.options import Format, Output
from webhook.cli.terminal import Exit, note, one_line, print_json, print_table, say
from webhook.errors import InputError

if TYPE_CHECKING:
    from webhook.audit.query import Entry
    from webhook.audit.record import Record, Reference
    from webhook.audit.summary import Fold

_HISTORY_ROWS = 20


def command(
    identifier: Annotated[
        str, typer.Argument(metavar="ID", help="The id in a denial, or its start.")
    ],
    sources: shared.Sources,
    output: Output = Format.TEXT,
) -> None:
    """One record in full, and what else happened to its workload.

    \b
    Example:
      gpuwarden audit show 01JFX3W8Q4 /var/log/gpuwarden
    """
    import msgspec

    from webhook.audit.export import json_line
    from webhook.audit.query import Filter, in_order, select
    from webhook.audit.summary import fold

    wanted = shared.filter_of(None, None, ids=[identifier])
    if not re.fullmatch("[0-9A-Z]{1,26}", wanted.id_prefixes[0]):
        raise InputError(f"{identifier!r} is not a record's id. Write: audit show ID SOURCE...")
    with shared.reading(sources, passes=2) as reader:
        found = list(in_order(select(reader, wanted, with_lines=True), newest=2))
        uid = found[0].workload.uid if len(found) == 1 and output is Format.TEXT else ""
        history, _ = fold(select(reader, Filter(workload_uid=uid)) if uid else (), _HISTORY_ROWS)
    if not found:
        note(f"No record has the id {identifier}. Each replica logs its own: were all read?")
        raise typer.Exit(Exit.FAILED)
    if len(found) > 1:
        raise InputError(f"several ids start with {identifier}, as {found[0].id}. Give more of it.")
    if output is Format.JSON:
        print_json(msgspec.Raw(json_line(found[0])))
    else:
        _tell(found[0], found[0].record(), history)


def _tell(entry: "Entry", record: "Record", history: list["Fold"]) -> None:
    asks = record.about != "policy"
    facts = {
        "Record": record.id,
        "Time": record.time,
        "Decision": f"{record.decision} (dry run)" if record.dry_run else record.decision,
        "Person": entry.person,
        "Sent by": record.user if record.user != entry.person else "",
        "Groups": ", ".join(record.groups),
        "Request": f"{record.operation} {_named(record.object)}".strip(),
        "Workload": _named(record.workload) if record.workload != record.object else "",
        "Namespace": record.namespace,
        "Queue": record.queue,
        "Class": record.priority_class,
        "GPUs a pod": f"{record.gpus:g}" if asks else "",
        "Policy": record.policy_hash,
    }
    for name, value in facts.items():
        if value:
            say(f"{name + ':':12}{one_line(value)}")
    for each in record.violations:
        notes = (each.mode, each.source, each.exception and f"excused by {each.exception}")
        say(f"\n{one_line(each.rule)} ({one_line(', '.join(filter(None, notes)))})")
        say(indent(each.message, "  "))
    if record.message:
        say(f"\n{indent(record.message, '  ')}")
    if record.usage:
        say("\nNon-preemptible use at that moment:")
        rows = [
            (use.queue, use.resource, _amount(use.used), _amount(use.quota)) for use in record.usage
        ]
        print_table(("queue", "resource", "used", "quota"), rows)
    if sum(row.count for row in history) > 1:
        say("\nThis workload's records:")
        print_table(("last", "decision", "user", "rule", "count", "id"), map(_event, history))


def _named(reference: "Reference") -> str:
    return f"{reference.kind}/{reference.name}".strip("/")


def _amount(value: float | None) -> str:
    return "no bound" if value is None else f"{value:.15g}"


def _event(row: "Fold") -> tuple[object, ...]:
    entry = row.latest
    rules = ",".join(dict.fromkeys(each.rule for each in entry.violations))
    return shared.clock(entry.time), entry.decision, entry.person, rules or "-", row.count, entry.id
