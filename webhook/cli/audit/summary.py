from typing import TYPE_CHECKING, Annotated

import typer

from webhook.cli.audit import reading as shared
from webhook.cli.options import Format, Output
from webhook.cli.terminal import note, print_json, print_table, say

if TYPE_CHECKING:
    from webhook.audit.summary import Summary

_BAR_WIDTH = 30


def command(
    sources: shared.Sources,
    since: shared.Since = None,
    until: shared.Until = None,
    users: shared.Users = None,
    namespaces: shared.Namespaces = None,
    queues: shared.Queues = None,
    rules: shared.Rules = None,
    decisions: shared.Decisions = None,
    top: Annotated[int, typer.Option(min=1, help="Rows in each ranking.")] = 10,
    output: Output = Format.TEXT,
) -> None:
    """The top rules, users and queues, and the trend.

    \b
    Example:
      gpuwarden audit summary /var/log/gpuwarden --since 7d
    """
    from webhook.audit.query import select
    from webhook.audit.summary import summarize

    wanted = shared.filter_of(since, until, users, namespaces, queues, rules, decisions)
    with shared.reading(sources) as reader:
        summary = summarize(select(reader, wanted), top)
    if output is Format.JSON:
        print_json(summary)
    elif summary.first and summary.last:
        period = f"{shared.clock(summary.first)} to {shared.clock(summary.last)}"
        totals = ", ".join(f"{count:,} {name}" for name, count in summary.decisions.items())
        say(f"{period}: {totals}")
        _print_tables(summary)
        note("\nEach retry of a controller counts, and each dry run. `audit list` folds retries.")
    else:
        note("No records match.")


def _print_tables(summary: "Summary") -> None:
    rankings = {
        "rule": summary.rules,
        "user": summary.users,
        "queue": summary.queues,
        "namespace": summary.namespaces,
    }
    for title, rows in rankings.items():
        if rows:
            say()
            print_table([title, *summary.decisions], [[r.name, *r.counts.values()] for r in rows])
    say()
    peak = max(1, *(row.counts["denied"] for row in summary.trend))
    print_table(
        ["period", *summary.decisions, "denials"],
        [
            [row.name, *row.counts.values(), "#" * -(-row.counts["denied"] * _BAR_WIDTH // peak)]
            for row in summary.trend
        ],
    )
