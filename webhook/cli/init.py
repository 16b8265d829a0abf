"""`gpuwarden init`."""

import shlex
from pathlib import Path
from typing import Annotated

import typer

from webhook.cli.options import Kubeconfig
from webhook.cli.terminal import note, one_line, say
from webhook.errors import InputError


def command(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="A new or empty folder.")],
    from_cluster: Annotated[
        bool,
        typer.Option(
            "--from-cluster",
            help="Fit the policy to the cluster's nodes, and give each namespace a queue for the "
            "GPUs that it uses. It only reads, and needs no install.",
        ),
    ] = False,
    kubeconfig: Kubeconfig = None,
) -> None:
    """Start a policy folder, with tests and editor completion.

    \b
    Example:
      gpuwarden init my-policies
      gpuwarden init my-policies --from-cluster
    """
    from webhook.offline.starter import write_starter

    if kubeconfig and not from_cluster:
        raise InputError("--kubeconfig is read only with --from-cluster; add that flag")
    paths, warnings = (
        _from_cluster(folder, kubeconfig) if from_cluster else (write_starter(folder), [])
    )
    for path in paths:
        say(str(path))
    for warning in warnings:
        note(one_line(f"warning: {warning}"))
    name = shlex.quote(str(folder))
    note(f"\nEdit them, then:\n  gpuwarden lint {name}\n  gpuwarden test {name}")
    note(f"  kubectl apply -f {name}")


def _from_cluster(folder: Path, kubeconfig: Path | None) -> tuple[list[Path], list[str]]:
    """The files written, and warnings."""
    from contextlib import closing

    from webhook.cluster.api import Api, ApiError
    from webhook.live.scan import scan
    from webhook.live.starter.files import fitted_files
    from webhook.offline.starter import check_unused, write_starter
    from webhook.policy.loading import load_folder

    check_unused(folder)
    with closing(Api.connect(kubeconfig)) as api:
        try:
            fitted = fitted_files(api)
            paths = write_starter(folder, fitted.texts)
            result = scan(api, load_folder(folder))
        except ApiError as error:
            raise InputError(f"cannot read the cluster: {error.message}") from error
    unread = dict.fromkeys([*result.unread, *api.skipped])
    warnings = [f"could not read {what}, so a quota may be too small." for what in unread]
    if result.offenders:
        warnings.append(
            f"pods and workloads that violate the new policy: {len(result.offenders)}. "
            f"See `gpuwarden scan --policies {shlex.quote(str(folder))}`."
        )
    return paths, [*fitted.warnings, *warnings]
