"""`gpuwarden queues`"""

from enum import StrEnum
from typing import Annotated

import typer

from webhook.cli.options import Format, Kubeconfig, Output, SystemNamespace
from webhook.cli.terminal import note, print_json, print_table
from webhook.errors import InputError
from webhook.kube.names import NAMESPACE


class Shown(StrEnum):
    GPU = "gpu"
    CPU = "cpu"
    MEMORY = "memory"


def command(
    resource: Annotated[Shown, typer.Option(help="What the table counts.")] = Shown.GPU,
    kubeconfig: Kubeconfig = None,
    system_namespace: SystemNamespace = NAMESPACE,
    output: Output = Format.TEXT,
) -> None:
    """Show each queue's quota, use, waiting pods and share.

    Past usage is the queue's part of the cluster's GPU time, with recent time counting most.

    \b
    Example:
      gpuwarden queues
    """
    from webhook.cluster.api import Api, ApiError
    from webhook.kube.quantity import format_thousandths as gpus
    from webhook.live import queues

    api = Api.connect(kubeconfig)
    try:
        figures = queues.read_figures(api, system_namespace)
        led = queues.has_leader(api, system_namespace)
    except ApiError as error:
        raise InputError(f"cannot read the queues' figures: {error}") from error
    if output is Format.JSON:
        print_json([queues.report_of(queue) for queue in figures.queues])
    else:
        more = queues.HEADERS_OF_GPUS if resource is Shown.GPU else ()
        print_table([*queues.HEADERS, *more], queues.rows(figures.queues, resource.value))
        note(f"GPUs on nodes: {gpus(figures.gpus)}. Free to use: {gpus(figures.free_gpus)}.")
    if not figures.enforcing:
        note("warning: the Settings' mode is Warn, so no pod is held or evicted.")
    if not led:
        note("warning: gpuwarden has no leader, so these figures are old. Run `gpuwarden doctor`.")
