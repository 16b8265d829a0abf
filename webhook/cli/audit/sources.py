"""Opens the audit commands' sources, and says what the answer may lack."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import typer

from webhook.cli.terminal import Exit, note, one_line
from webhook.errors import InputError

if TYPE_CHECKING:
    from webhook.audit.query import Query
    from webhook.audit.reader import Reader

_MAX_WARNINGS = 10
_PROGRESS_BAR_FROM_BYTES = 2 << 20


class OpenSources(NamedTuple):
    reader: "Reader"
    complete_since: str  # Empty unless the sources are the replicas' logs.
    warnings: Sequence[str]


@contextmanager
def open_sources(
    arguments: Sequence[str] | None,
    kubeconfig: Path | None,
    system_namespace: str,
    *,
    passes: int = 1,
) -> Iterator[OpenSources]:
    from webhook.audit.reader import Reader
    from webhook.audit.sources import find_sources, rereadable

    with ExitStack() as stack:
        if arguments:
            sources, complete_since, warnings = find_sources(arguments), "", []
        else:
            from webhook.cluster.api import Api
            from webhook.live.replica_logs import replica_logs

            logs = stack.enter_context(replica_logs(Api.connect(kubeconfig), system_namespace))
            sources, complete_since, warnings = logs.sources, logs.complete_since, logs.warnings
            note(f"The replicas' logs cover the time since {short_time(complete_since)}.")
        if passes > 1:
            sources = stack.enter_context(rereadable(sources))
        size = sum(source.size for source in sources)
        streaming = "-" in (arguments or ()) and not size
        if sys.stderr.isatty() and (streaming or size > _PROGRESS_BAR_FROM_BYTES):
            from webhook.cli.audit.progress import progress_bar

            reader = Reader(sources, stack.enter_context(progress_bar(size * passes or None)))
        else:
            reader = Reader(sources)
        yield OpenSources(reader, complete_since, warnings)
    reader.require_a_log()
    for warning in (*warnings, *reader.source_warnings()):
        note(one_line(f"warning: {warning}"))


def warn_if_earlier(opened: OpenSources, *times: str) -> None:
    """Warns if the user asks about a time before the replicas' logs begin."""
    if earlier := [time for time in times if time and time < opened.complete_since]:
        note(
            f"WARNING: THIS ANSWER IS INCOMPLETE. You ask about {short_time(min(earlier))}, and the"
            f" replicas' logs reach back only to {short_time(opened.complete_since)}."
            " For earlier records, name a SOURCE: the audit volume, or an export of your log store."
        )


def warn_if_incomplete(opened: OpenSources, query: "Query") -> None:
    """Call it after printing. An empty answer exits 0 only if every record could be read."""
    damage, wanted = list(opened.reader.damage.values()), query.wanted
    for each in damage[:_MAX_WARNINGS]:
        note(one_line(f"warning: {each.place}: skipped: {each.problem}"))
    if len(damage) > _MAX_WARNINGS:
        note(f"warning: {len(damage) - _MAX_WARNINGS} more lines were skipped")
    for warning in query.warnings():
        note(one_line(f"warning: {warning}"))
    warn_if_earlier(opened, wanted.since, wanted.until)
    if newer := [each for each in damage if each.kind == "newer"]:
        raise InputError(f"{newer[0].place}: {newer[0].problem}. Upgrade gpuwarden.")
    if query.matched:
        return
    if opened.warnings or any(each.kind != "torn" for each in damage):
        note("The answer is unknown: what could be read has no match, but not all could be read.")
        raise typer.Exit(Exit.FAILED)
    if query.first:
        period = f"{short_time(query.first)} to {short_time(query.last)}"
        note(one_line(f"No records match ({wanted}). The sources' records run from {period}."))
    else:
        note("The sources hold no records.")


def short_time(time: str) -> str:
    return f"{time[:19]}Z"
