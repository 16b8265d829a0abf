"""`gpuwarden test`."""

from pathlib import Path
from textwrap import indent
from typing import TYPE_CHECKING, Annotated

import msgspec
import typer

from webhook.cli.options import ReportFormat, ReportOutput
from webhook.cli.terminal import Exit, note, one_line, print_json, say
from webhook.errors import InputError

if TYPE_CHECKING:
    from webhook.offline.case_runner import CaseFailure, CasesReport


def command(
    folder: Annotated[
        Path | None,
        typer.Argument(metavar="DIR", help="A policy folder. Default: the shipped one."),
    ] = None,
    output: ReportOutput = ReportFormat.TEXT,
) -> None:
    """Run a policy folder's test cases.

    Each case is validated against all of its rules and quotas. Exits 1 if any case fails.

    \b
    Example:
      gpuwarden test policies/
    """
    from webhook.offline.case_runner import run_cases
    from webhook.offline.junit import JunitCase, junit
    from webhook.policy.loading import TESTS_FOLDER, load_folder

    if folder is None:
        note("No folder is named, so this is the shipped policy. For the current one, add `.`")
    elif folder.is_file() and TESTS_FOLDER in folder.parts:
        raise InputError(f"{folder} holds only cases. Name the policy folder that it is in.")
    report = run_cases(folder)
    failed = sum(not case.passed for case in report.cases)
    if output is ReportFormat.JSON:
        print_json(report)
    elif output is ReportFormat.JUNIT:
        cases = [
            JunitCase(case.name, case.source, list(map(_describe, case.failures)))
            for case in report.cases
        ]
        say(junit("gpuwarden test", cases))
    else:
        _print(report)
        note(f"{len(report.cases) - failed} passed, {failed} failed")
    if failed and not load_folder(folder).settings.enforcing:
        note("The Settings' mode is Warn, so nothing is denied. Test the folder with Enforce.")
    raise typer.Exit(Exit.FAILED if failed else Exit.FINE)


def _print(report: "CasesReport") -> None:
    for case in report.cases:
        say(one_line(f"{'ok  ' if case.passed else 'FAIL'} {case.name}"))
        for failure in case.failures:
            say(indent(_describe(failure), "     "))
    if report.untouched_rules:
        say(f"Rules that no case touches: {', '.join(report.untouched_rules)}")


def _describe(failure: "CaseFailure") -> str:
    expected, actual = (
        msgspec.json.format(msgspec.json.encode(each), indent=0).decode()
        for each in (failure.expected, failure.actual)
    )
    lines = [
        f"{failure.source}: step {failure.step}, {failure.subject}: {failure.field}",
        f"  expected: {expected}",
        f"  actual:   {actual}",
    ]
    if failure.field == "denied":
        lines += [indent(denial, "  | ") for denial in failure.denials]
    return "\n".join(lines)
