"""`gpuwarden top`"""

from enum import StrEnum
from typing import Annotated

import typer

from webhook.cli.options import Kubeconfig, SystemNamespace
from webhook.cli.rows import RowFormat, RowOutput, print_rows
from webhook.cli.terminal import note
from webhook.cli.viewing import viewing
from webhook.kube.names import NAMESPACE


class By(StrEnum):
    WORKLOAD = "workload"
    USER = "user"
    QUEUE = "queue"
    MODEL = "model"


def command(
    by: Annotated[By, typer.Option(help="What each row is.")] = By.WORKLOAD,
    kubeconfig: Kubeconfig = None,
    system_namespace: SystemNamespace = NAMESPACE,
    output: RowOutput = RowFormat.TEXT,
) -> None:
    """Show who holds GPUs, guaranteed or borrowed, and since when.

    \b
    Example:
      gpuwarden top --by user
    """
    from webhook.cluster.api import Api
    from webhook.live.detail import read_detail, top, top_columns, warnings_about

    api = Api.connect(kubeconfig)
    with viewing("the list of workloads"):
        detail = read_detail(api, system_namespace)
        warnings = warnings_about(detail, api, system_namespace)
    rows = top(detail, by.value)
    print_rows(rows, top_columns(by.value), output)
    if not rows:
        note("No pod holds a GPU.")
    for warning in warnings:
        note(f"warning: {warning}")
