from pathlib import Path
from typing import Annotated

import typer

from webhook.audit.files import RETENTION_DAYS
from webhook.cli.audit import reading as shared
from webhook.cli.audit.verify import verified
from webhook.cli.terminal import note
from webhook.errors import InputError


def command(
    sources: shared.Sources,
    out: Annotated[Path, typer.Option(metavar="FILE", help="The page to write.")] = Path(
        "report.html"
    ),
    since: shared.Since = None,
    until: shared.Until = None,
    users: shared.Users = None,
    namespaces: shared.Namespaces = None,
    queues: shared.Queues = None,
    rules: shared.Rules = None,
    decisions: shared.Decisions = None,
    key_file: shared.KeyFile = None,
    excerpt: shared.Excerpt = False,
    retention_days: shared.RetentionDays = RETENTION_DAYS,
) -> None:
    """One HTML page to hand to an auditor. It needs no network.

    Filters choose the records in the page. The chain is always checked whole.

    \b
    Example:
      gpuwarden audit report /var/log/gpuwarden --since 30d --out report.html
    """
    from webhook.audit.report import build_report

    wanted = shared.filter_of(since, until, users, namespaces, queues, rules, decisions)
    with shared.reading(sources, passes=2) as reader:
        if any(each.path and each.path.resolve() == out.resolve() for each in reader.sources):
            raise InputError(f"--out {out} would overwrite a source. Name another file.")
        verification = verified(reader, key_file, excerpt, retention_days)
        report = build_report(reader, wanted, verification)
    try:
        out.write_bytes(report.html.encode())
    except OSError as error:
        raise InputError(f"cannot write {out}: {error.strerror}") from None
    chain = "verified" if verification.intact else "not verified"
    chain = "BROKEN" if verification.fault_count else chain
    note(f"Wrote {out} (records: {report.shown:,}, chain {chain})")
    if report.matched > report.shown:
        note(f"warning: {report.matched:,} match, and it holds the newest. Narrow it with --since.")
