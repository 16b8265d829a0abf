"""Options that several commands share."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer


class Format(StrEnum):
    TEXT = "text"
    JSON = "json"


class ReportFormat(StrEnum):
    TEXT = "text"
    JSON = "json"
    JUNIT = "junit"


ReportOutput = Annotated[
    ReportFormat, typer.Option("--output", "-o", help="How to print the result; junit is for CI.")
]
Output = Annotated[Format, typer.Option("--output", "-o", help="How to print the result.")]
Policies = Annotated[
    Path | None,
    typer.Option(
        metavar="DIR", help="A policy folder to use, not the cluster's or the shipped one."
    ),
]
QueueArgument = Annotated[
    str | None, typer.Argument(metavar="QUEUE", help="Only this queue and those below it.")
]
QueueFilter = Annotated[
    str,
    typer.Option(metavar="NAME", help="Only this queue and those below it.", show_default=False),
]
SystemNamespace = Annotated[str, typer.Option(metavar="NAME", help="Where gpuwarden runs.")]
Kubeconfig = Annotated[
    Path | None,
    typer.Option(
        metavar="FILE", help="Default: $KUBECONFIG, ~/.kube/config, or the service account."
    ),
]
