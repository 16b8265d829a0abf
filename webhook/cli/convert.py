"""`gpuwarden convert`."""

from pathlib import Path
from typing import Annotated

import typer

from webhook.cli.options import Format, Output
from webhook.cli.terminal import note, print_json, say


def command(
    files: Annotated[list[Path], typer.Argument(metavar="FILE...", help="Files, folders or -.")],
    output: Output = Format.TEXT,
) -> None:
    """Print KAI Scheduler's queues as gpuwarden's.

    \b
    Example:
      kubectl get queues.scheduling.run.ai -o yaml | gpuwarden convert - > queues.yaml
    """
    from webhook.errors import InputError
    from webhook.policy.conversion import converted
    from webhook.policy.kai import KAI_API_VERSION
    from webhook.policy.reading import read
    from webhook.policy.writing import as_yaml

    queues, notes = converted(read(*files))
    for text in notes:
        note(text)
    if not queues:
        raise InputError(f"there is no {KAI_API_VERSION} Queue in the input")
    if output is Format.JSON:
        print_json({"apiVersion": "v1", "kind": "List", "items": queues})
    else:
        say(as_yaml(queues).rstrip("\n"))
