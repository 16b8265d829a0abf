"""What the audit commands share: their sources, their filters and a progress bar."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from datetime import UTC, datetime
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from webhook.cli.terminal import note
from webhook.errors import InputError

if TYPE_CHECKING:
    from webhook.audit.query import Filter
    from webhook.audit.reader import Reader

_MOST_WARNINGS = 10
_QUICK_BYTES = 2 << 20


class Decision(StrEnum):
    DENIED = "denied"
    WARNED = "warned"
    AUDITED = "audited"
    SUBMITTED = "submitted"
    EVICTED = "evicted"


Sources = Annotated[
    list[str],
    typer.Argument(metavar="SOURCE...", help="Audit folders, log files (also gzip), or -."),
]
Since = Annotated[
    str | None, typer.Option(metavar="TIME", help="An age (24h, 7d), a date or a time. UTC.")
]
Until = Annotated[str | None, typer.Option(metavar="TIME", help="Likewise. A date counts whole.")]
Users = Annotated[
    list[str] | None,
    typer.Option("--user", metavar="NAME", help="The sender, or the person behind a controller."),
]
Namespaces = Annotated[list[str] | None, typer.Option("--namespace", "-n", metavar="NAME")]
Queues = Annotated[list[str] | None, typer.Option("--queue", metavar="NAME")]
Rules = Annotated[
    list[str] | None, typer.Option("--rule", metavar="NAME", help="policy/rule, or either half.")
]
Decisions = Annotated[list[Decision] | None, typer.Option("--decision", case_sensitive=False)]
KeyFile = Annotated[
    Path | None,
    typer.Option("--key-file", "--audit-key-file", metavar="FILE", help="The server's audit key."),
]
Excerpt = Annotated[
    bool,
    typer.Option("--excerpt", help="Accept chains that start midway, as in `kubectl logs`."),
]
RetentionDays = Annotated[
    int, typer.Option(min=0, max=36500, help="The server's: older files may have expired.")
]


def filter_of(
    since: str | None,
    until: str | None,
    users: Sequence[str] | None = None,
    namespaces: Sequence[str] | None = None,
    queues: Sequence[str] | None = None,
    rules: Sequence[str] | None = None,
    decisions: Sequence[Decision] | None = None,
    ids: Sequence[str] | None = None,
) -> "Filter":
    from webhook.audit.query import Filter, moment

    now = datetime.now(UTC)
    wanted = Filter(
        since=moment(since, now) if since else "",
        until=moment(until, now, end_of_day=True) if until else "",
        users=frozenset(users or ()),
        namespaces=frozenset(namespaces or ()),
        queues=frozenset(queues or ()),
        rules=frozenset(rules or ()),
        decisions=frozenset(each.value for each in decisions or ()),
        id_prefixes=tuple(each.strip("[]…. ").upper() for each in ids or ()),
    )
    if wanted.until and wanted.since > wanted.until:
        raise InputError(f"--since {since} is later than --until {until}. Swap them.")
    return wanted


@contextmanager
def reading(arguments: Sequence[str], *, passes: int = 1, warn: bool = True) -> Iterator["Reader"]:
    """A reader of the sources. What it had to skip is told at the end."""
    from webhook.audit.reader import Reader
    from webhook.audit.sources import find_sources, rereadable

    sources = find_sources(arguments)
    with ExitStack() as stack:
        if passes > 1:
            sources = stack.enter_context(rereadable(sources))
        size = sum(source.size for source in sources)
        streaming = "-" in arguments and not size
        if sys.stderr.isatty() and (streaming or size > _QUICK_BYTES):
            from webhook.cli.audit.progress import progress_bar

            reader = Reader(sources, stack.enter_context(progress_bar(size * passes or None)))
        else:
            reader = Reader(sources)
        yield reader
    damage = list(reader.damage.values()) if warn else []
    for each in damage[:_MOST_WARNINGS]:
        note(f"warning: {each.place}: skipped: {each.problem}")
    if len(damage) > _MOST_WARNINGS:
        note(f"warning: {len(damage) - _MOST_WARNINGS} more lines were skipped")
    if reader.foreign and not reader.recognised:
        raise InputError(
            f"{reader.foreign[0]} holds no audit records. Each is one line of JSON, as"
            " `gpuwarden serve` writes them; `jq -c '.[]'` turns an array into such lines."
        )


def clock(time: str) -> str:
    return f"{time[:19]}Z"
