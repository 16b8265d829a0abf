"""The audit commands' arguments and options."""

from collections.abc import Sequence
from datetime import UTC, datetime
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from webhook.errors import InputError

if TYPE_CHECKING:
    from webhook.audit.filters import Filter


class DecisionFilter(StrEnum):
    DENIED = "denied"
    WARNED = "warned"
    AUDITED = "audited"
    SUBMITTED = "submitted"
    EVICTED = "evicted"


Sources = Annotated[
    list[str] | None,
    typer.Argument(
        metavar="[SOURCE]...",
        help="Audit folders, log files, exports of a log store, or - for stdin."
        " Default: the replicas' logs, read through the API server.",
    ),
]
Since = Annotated[
    str | None, typer.Option(metavar="TIME", help="An age (24h, 7d), a date or a time, in UTC.")
]
Until = Annotated[
    str | None, typer.Option(metavar="TIME", help="Like --since. A date includes that whole day.")
]
Users = Annotated[
    list[str] | None,
    typer.Option("--user", metavar="NAME", help="The sender, or the person behind a controller."),
]
Namespaces = Annotated[
    list[str] | None,
    typer.Option("--namespace", "-n", metavar="NAME", help="In any name, * matches anything."),
]
Queues = Annotated[
    list[str] | None, typer.Option("--queue", metavar="NAME", help="Includes the queues below it.")
]
Rules = Annotated[
    list[str] | None, typer.Option("--rule", metavar="NAME", help="policy/rule, or either half.")
]
Decisions = Annotated[list[DecisionFilter] | None, typer.Option("--decision", case_sensitive=False)]
KeyFile = Annotated[
    Path | None,
    typer.Option("--key-file", "--audit-key-file", metavar="FILE", help="The server's audit key."),
]
Excerpt = Annotated[
    bool,
    typer.Option("--excerpt", help="Accept chains that start midway, as in `kubectl logs`."),
]
RetentionDays = Annotated[
    int, typer.Option(min=0, max=36500, help="The server's setting: older files may have expired.")
]


def filter_of(
    since: str | None,
    until: str | None,
    users: Sequence[str] | None = None,
    namespaces: Sequence[str] | None = None,
    queues: Sequence[str] | None = None,
    rules: Sequence[str] | None = None,
    decisions: Sequence[DecisionFilter] | None = None,
    ids: Sequence[str] | None = None,
) -> "Filter":
    from webhook.audit.filters import Filter, parse_time

    now = datetime.now(UTC)
    wanted = Filter(
        since=parse_time(since, now) if since else "",
        until=parse_time(until, now, end_of_day=True) if until else "",
        users=tuple(users or ()),  # A user's name may contain commas.
        namespaces=_names(namespaces),
        queues=_names(queues),
        rules=_names(rules),
        decisions=tuple(each.value for each in decisions or ()),
        # A denial ends with "[record ID]", and people paste it whole.
        id_prefixes=tuple(i.upper().strip("[]…. ").removeprefix("RECORD ") for i in ids or ()),
    )
    if wanted.until and wanted.since >= wanted.until:
        raise InputError(f"--since {since} is not before --until {until}. Swap them, or widen it.")
    return wanted


def _names(values: Sequence[str] | None) -> tuple[str, ...]:
    return tuple(name.strip() for value in values or () for name in value.split(","))
