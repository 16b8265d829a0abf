"""`gpuwarden check`"""

from pathlib import Path
from textwrap import indent
from typing import TYPE_CHECKING, Annotated

import typer

from webhook.cli.options import Policies, ReportFormat, ReportOutput
from webhook.cli.terminal import Exit, note, one_line, print_json, print_table, say

if TYPE_CHECKING:
    from webhook.offline.check import PodResult, Result


def command(
    files: Annotated[
        list[Path], typer.Argument(metavar="FILE...", help="Manifests, folders, or - for stdin.")
    ],
    policies: Policies = None,
    namespace: Annotated[
        str, typer.Option("--namespace", "-n", help="For manifests that name none.")
    ] = "default",
    explain: Annotated[
        bool, typer.Option("--explain", help="Show each pod's changes, and what every rule did.")
    ] = False,
    output: ReportOutput = ReportFormat.TEXT,
) -> None:
    """Show what would happen to manifests.

    They are taken to be applied in order, to an empty cluster. Exits 1 if any is denied.

    \b
    Example:
      gpuwarden check job.yaml --policies policies/
      helm template ./chart | gpuwarden check -
    """
    from webhook.offline.check import check, result_of
    from webhook.policy.reading import read

    documents = read(*files)
    if not documents:
        note("warning: the input is empty, so nothing was checked")
    results = [result_of(each, explain) for each in check(documents, policies, namespace)]
    denied = sum(not result.allowed for result in results)
    if output is ReportFormat.JSON:
        print_json(results)
    elif output is ReportFormat.JUNIT:
        say(_junit(results))
    else:
        for result in results:
            _print(result)
        others = len(documents) - len(results)
        rest = f", {others} with no pods to check" if others else ""
        note(f"{len(results) - denied} allowed, {denied} denied{rest}")
    raise typer.Exit(Exit.FAILED if denied else Exit.FINE)


def _print(result: "Result") -> None:
    verdict = "DENIED" if not result.allowed else "allowed" if result.pods else "not yet judged"
    say(one_line(f'{verdict}: {result.kind} "{result.name}" ({result.source})'))
    lines = [_describe(pod) for pod in result.pods]
    lines += [f"{violation.rule}: {violation.message}" for violation in result.violations]
    lines += [f"warning: {warning}" for warning in result.warnings]
    say(indent("\n".join(lines), "  "))
    for pod in result.pods:
        if pod.explanation:
            rules = [(r.rule, r.outcome, r.source, r.detail) for r in pod.explanation.rules]
            say()
            print_table(("rule", "outcome", "source", "detail"), rules)
            say("\n".join(["", *(pod.explanation.diff or ["The pod is stored unchanged."]), ""]))


def _junit(results: list["Result"]) -> str:
    from webhook.offline.junit import Outcome, junit

    outcomes = [
        Outcome(
            f"{result.kind} {result.namespace}/{result.name}",
            result.source,
            [f"{violation.rule}: {violation.message}" for violation in result.violations],
            result.warnings,
        )
        for result in results
    ]
    return junit("gpuwarden check", outcomes)


def _describe(pod: "PodResult") -> str:
    pods = "1 pod" if pod.replicas == 1 else f"{pod.replicas} pods"
    gpus = "1 GPU" if pod.gpus == 1 else f"{pod.gpus or 'no'} GPUs"
    return f"{pods} with {gpus}, class {pod.priority_class or 'none'}, queue {pod.queue or 'none'}"
