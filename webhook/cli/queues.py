"""`gpuwarden queues`"""

from enum import StrEnum
from typing import Annotated

import typer

from webhook.cli.options import Format, Kubeconfig, Output, SystemNamespace
from webhook.cli.terminal import note, print_json, print_table
from webhook.cli.viewing import viewing
from webhook.kube.names import NAMESPACE


class ResourceName(StrEnum):
    GPU = "gpu"
    CPU = "cpu"
    MEMORY = "memory"


def command(
    resource: Annotated[
        ResourceName, typer.Option(help="What the table counts.")
    ] = ResourceName.GPU,
    kubeconfig: Kubeconfig = None,
    system_namespace: SystemNamespace = NAMESPACE,
    output: Output = Format.TEXT,
) -> None:
    """Show each queue's quota, usage, waiting pods and fair share.

    Past usage is the queue's part of the cluster's GPU time, with recent time counting most.

    \b
    Example:
      gpuwarden queues
    """
    from webhook.cluster.api import Api
    from webhook.live import queues

    api = Api.connect(kubeconfig)
    with viewing("the queues' status"):
        status = queues.read_status(api, system_namespace)
        has_leader = queues.has_leader(api, system_namespace)
    if output is Format.JSON:
        print_json([queues.report_of(queue) for queue in status.queues])
    else:
        more = queues.HEADERS_OF_GPUS if resource is ResourceName.GPU else ()
        print_table([*queues.HEADERS, *more], queues.rows(status.queues, resource.value))
        note("\n".join(queues.capacity_summary(status)))
    if not status.enforcing:
        note("warning: the Settings' mode is Warn, so no pod is held or evicted.")
    if not has_leader:
        note("warning: gpuwarden has no leader, so this is out of date. Run `gpuwarden doctor`.")
