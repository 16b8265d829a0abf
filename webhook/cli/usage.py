"""`gpuwarden usage`"""

import time
from typing import Annotated

import typer

from webhook.cli.api_errors import explain_api_errors
from webhook.cli.options import Kubeconfig, QueueFilter, SystemNamespace
from webhook.cli.rows import RowFormat, RowOutput, print_rows
from webhook.cli.terminal import note
from webhook.kube.names import NAMESPACE


def command(
    month: Annotated[
        str | None, typer.Option(metavar="M", help="Such as 2027-03, March or last. Default: this.")
    ] = None,
    since: Annotated[
        str | None, typer.Option(metavar="T", help="The first day: 2027-03-01, or an age, 7d.")
    ] = None,
    until: Annotated[
        str | None, typer.Option(metavar="T", help="The last day, which is included.")
    ] = None,
    by: Annotated[
        list[str] | None,
        typer.Option(
            metavar="KEYS", help="Some of queue,namespace,user,model,day. Default: queue."
        ),
    ] = None,
    queue: QueueFilter = "",
    kubeconfig: Kubeconfig = None,
    system_namespace: SystemNamespace = NAMESPACE,
    output: RowOutput = RowFormat.TEXT,
) -> None:
    """Show GPU-hours and their cost, over whole UTC days.

    The last minute is not in it yet. Gaps in the record are listed on stderr.

    \b
    Example:
      gpuwarden usage --month last --queue vision --by user,model -o csv
    """
    from webhook.cluster.api import Api
    from webhook.live.usage import AMOUNTS, keys_of, period_of, read_usage

    now = time.time()
    period, keys = period_of(month, since, until, now), keys_of(",".join(by or ["queue"]))
    with explain_api_errors("the usage"):
        report = read_usage(Api.connect(kubeconfig), system_namespace, period, keys, now, queue)
    print_rows(report.rows, (*keys, *AMOUNTS), output)
    total = report.total
    note(
        f"{period}, whole days in UTC: {total.gpu_hours:,.2f} GPU-hours on record, "
        f"{total.borrowed_gpu_hours:,.2f} of them borrowed. Cost: {total.cost:,.2f}."
    )
    for gap in report.gaps:
        note(f"warning: there is a gap: {gap}.")
