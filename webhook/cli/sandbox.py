"""`gpuwarden sandbox`"""

import signal
import sys
from contextlib import suppress
from typing import Annotated

import typer

from webhook.cli.options import Policies
from webhook.cli.terminal import Exit, note, say


def command(
    nodes: Annotated[
        int, typer.Option(min=0, max=1000, help="Fake GPU nodes, labelled hardware=gpu.")
    ] = 2,
    gpus: Annotated[int, typer.Option(min=1, max=1024, help="GPUs on each of them.")] = 4,
    mixed: Annotated[
        bool,
        typer.Option(
            "--mixed",
            help="In place of --nodes and --gpus: five GPU models, labelled and tainted as by "
            "GKE, EKS, AKS and the GPU operators.",
        ),
    ] = False,
    policies: Policies = None,
) -> None:
    """Run a real control plane here, with fake GPU nodes.

    gpuwarden is installed on it. It needs no Docker, runs no containers, and leaves nothing behind
    after Ctrl-C. The first run may fetch Kubernetes from conda-forge.

    \b
    Example:
      gpuwarden sandbox --nodes 4 --gpus 8
      gpuwarden sandbox --mixed
    """
    import shlex
    import shutil
    import tempfile
    import time
    from pathlib import Path

    from webhook import bundled
    from webhook.sandbox.control_plane import ControlPlane
    from webhook.sandbox.installation import Installation
    from webhook.sandbox.kubelet import node
    from webhook.sandbox.mixed_cluster import mixed_gpu_nodes
    from webhook.sandbox.tools import tool

    uniform = [node(f"gpu-{number}", gpus) for number in range(1, nodes + 1)]
    gpu_nodes = mixed_gpu_nodes() if mixed else uniform
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.default_int_handler)
    note("Starting etcd, the API server, the controller manager, the scheduler and gpuwarden...")
    with (
        suppress(KeyboardInterrupt),
        tempfile.TemporaryDirectory(prefix="gpuwarden-sandbox-") as directory,
        ControlPlane(Path(directory)) as plane,
        Installation(plane) as installation,
    ):
        plane.install([node("cpu-1"), *gpu_nodes])
        replica = installation.add_replica(flags=["--policies", policies] if policies else [])

        note(f"Ready. Fake GPU nodes: {len(gpu_nodes)}. In another terminal:\n")
        say(f"export KUBECONFIG={shlex.quote(str(plane.kubeconfig))}")
        for program in (tool("kubectl"), Path(sys.executable).with_name("gpuwarden")):
            if program.exists() and shutil.which(program.name) != str(program):
                say(f'export PATH={shlex.quote(str(program.parent))}:"$PATH"')
        sys.stdout.flush()
        note(
            f"\nThen try:\n\n  kubectl apply -f {shlex.quote(str(bundled.EXAMPLES))}\n"
            f"  gpuwarden queues\n  gpuwarden audit list {installation.audit_dir}\n\n"
            f"gpuwarden's log is {replica.log}, beside the others.\n"
            "Ctrl-C stops and removes everything."
        )
        processes = (*plane.processes, replica)
        while not (stopped := [process for process in processes if not process.running]):
            time.sleep(1)
        note(f"error: {stopped[0].log.stem} stopped. Its log ends:\n{stopped[0].log_tail()}")
        raise typer.Exit(Exit.FAILED)
