"""`gpuwarden lint`."""

from pathlib import Path
from typing import Annotated

import typer

from webhook.cli.options import Format, Output
from webhook.cli.terminal import Exit, note, one_line, print_json


def command(
    folder: Annotated[
        Path | None,
        typer.Argument(metavar="DIR", help="A folder, a file or -. Default: the shipped policy."),
    ] = None,
    output: Output = Format.TEXT,
) -> None:
    """Find likely mistakes in a policy folder.

    Exits 1 if it finds anything, and 2 if the folder does not load.

    \b
    Example:
      gpuwarden lint policies/
    """
    import time

    from webhook.policy.lint import lint
    from webhook.policy.loading import folder_entries, load_folder

    if folder is None:
        note("No folder is named, so this is the shipped policy. For the current one, add `.`")
    entries = folder_entries(folder)
    findings = lint(entries, load_folder(None), time.time())
    if output is Format.JSON:
        print_json(findings)
    else:
        for finding in findings:
            print(one_line(str(finding)))
        note(f"documents: {len(entries)}, findings: {len(findings)}")
    raise typer.Exit(Exit.FAILED if findings else Exit.FINE)
