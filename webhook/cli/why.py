"""`gpuwarden why`"""

from contextlib import suppress
from typing import Annotated

import typer

from webhook.cli.options import Format, Kubeconfig, Output, SystemNamespace
from webhook.cli.terminal import note, one_line, print_json, print_table, say
from webhook.errors import InputError
from webhook.kube.names import NAMESPACE


def command(
    pod: Annotated[str, typer.Argument(metavar="POD", help="Its name, or its workload's.")],
    namespace: Annotated[
        str | None, typer.Option("--namespace", "-n", help="Default: the kubeconfig's.")
    ] = None,
    kubeconfig: Kubeconfig = None,
    system_namespace: SystemNamespace = NAMESPACE,
    output: Output = Format.TEXT,
) -> None:
    """Explain why a pod is waiting, or why it was evicted.

    \b
    Example:
      gpuwarden why -n team-a train-pod
      gpuwarden why job/fine-tune
    """
    from webhook.cluster.api import Api, ApiError
    from webhook.cluster.credentials import context_namespace
    from webhook.live import queues
    from webhook.live.why import explain

    api = Api.connect(kubeconfig)
    namespace = namespace or context_namespace(kubeconfig)
    try:
        found = explain(api, namespace, pod)
    except ApiError as error:
        raise InputError(f"cannot read the pod: {error}") from error
    if output is Format.JSON:
        print_json(found)
        return
    reason = f" ({found.reason})" if found.reason else ""
    what = "A pod of" if found.state == "Denied" else "Pod"
    say(one_line(f"{what} {found.namespace}/{found.name}: {found.state}{reason}"))
    say(found.message)
    if found.scheduler:
        say(one_line(f"The scheduler says: {found.scheduler}"))
    # Whoever may read the pod gets its reason, with or without the queues' figures.
    with suppress(ApiError, InputError):
        if path := queues.path_to(queues.read_figures(api, system_namespace), found.queue):
            say()
            print_table([*queues.HEADERS, *queues.HEADERS_OF_GPUS], queues.rows(path, "gpu"))
        if found.state == "Waiting" and not queues.has_leader(api, system_namespace):
            note("warning: gpuwarden has no leader, so no pod is released. Run `gpuwarden doctor`.")
