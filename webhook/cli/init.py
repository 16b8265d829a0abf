"""`gpuwarden init`."""

import shlex
from pathlib import Path
from typing import Annotated

import typer

from webhook.cli.terminal import note, say


def command(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="A new or empty folder.")],
) -> None:
    """Start a policy folder, with tests and editor completion.

    \b
    Example:
      gpuwarden init my-policies
    """
    from webhook.offline.starter import write_starter

    for path in write_starter(folder):
        say(str(path))
    name = shlex.quote(str(folder))
    note(f"\nEdit them, then:\n  gpuwarden lint {name}\n  gpuwarden test {name}")
    note(f"  kubectl apply -f {name}")
