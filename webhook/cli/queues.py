"""`gpuwarden queues`"""

from enum import StrEnum
from typing import Annotated

import typer

from webhook.cli.api_errors import explain_api_errors
from webhook.cli.options import Format, Kubeconfig, Output, Policies, QueueArgument, SystemNamespace
from webhook.cli.terminal import note, print_json, print_table
from webhook.kube.names import NAMESPACE


class ResourceName(StrEnum):
    GPU = "gpu"
    CPU = "cpu"
    MEMORY = "memory"


def command(
    queue: QueueArgument = None,
    resource: Annotated[
        ResourceName, typer.Option(help="What the table counts.")
    ] = ResourceName.GPU,
    policies: Policies = None,
    kubeconfig: Kubeconfig = None,
    system_namespace: SystemNamespace = NAMESPACE,
    output: Output = Format.TEXT,
) -> None:
    """Show each queue's quota, usage, waiting pods and fair share.

    Past usage is the queue's part of the cluster's GPU time, with recent time counting most.
    The quota and the limit include active grants, which are listed under NOTES. If the server
    reads its policy from a folder, pass that folder as --policies to see them.

    \b
    Example:
      gpuwarden queues
      gpuwarden queues research
    """
    from webhook.cluster.api import Api
    from webhook.live import queues
    from webhook.live.detail import queues_under
    from webhook.live.grants import read_grants

    api = Api.connect(kubeconfig)
    with explain_api_errors("the queues' status"):
        status = queues.read_status(api, system_namespace)
        has_leader = queues.has_leader(api, system_namespace)
        grants = read_grants(api, policies)
    wanted = queues_under(status, queue) if queue else None
    shown = [each for each in status.queues if wanted is None or each.name in wanted]
    if output is Format.JSON:
        print_json([queues.report_of(each, grants) for each in shown])
    else:
        more = queues.HEADERS_OF_GPUS if resource is ResourceName.GPU else ()
        print_table([*queues.HEADERS, *more], queues.rows(shown, resource.value, grants or ()))
        note("\n".join(queues.capacity_summary(status)))
    if grants is None:
        note(
            "warning: a quota may include a grant that is not shown, because you may not list "
            "Queues. Ask an administrator for the ClusterRole gpuwarden-viewer."
        )
    if not status.enforcing:
        note("warning: the Settings' mode is Warn, so no pod is held or evicted.")
    if not has_leader:
        note("warning: gpuwarden has no leader, so this is out of date. Run `gpuwarden doctor`.")
