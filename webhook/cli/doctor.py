"""`gpuwarden doctor`"""

from typing import Annotated

import typer

from webhook.cli.options import Format, Kubeconfig, Output, Policies
from webhook.cli.terminal import Exit, one_line, print_json, say
from webhook.kube.names import NAMESPACE


def command(
    kubeconfig: Kubeconfig = None,
    namespace: Annotated[
        str, typer.Option("--namespace", "-n", help="Where gpuwarden is installed.")
    ] = NAMESPACE,
    policies: Policies = None,
    output: Output = Format.TEXT,
) -> None:
    """Check the install and the cluster around it, and say how to fix what is wrong.

    It changes nothing. It exits with 1 on an error, and with 0 if there are only warnings.

    \b
    Example:
      gpuwarden doctor
    """
    from webhook.cluster.api import Api
    from webhook.live.doctor.examination import examine
    from webhook.live.doctor.findings import Patient

    findings = []
    for finding in examine(Patient(Api.connect(kubeconfig), namespace, policies)):
        findings.append(finding)
        if output is Format.TEXT:
            say(f"{finding.level:<9}{finding.check:<15}{one_line(finding.message)}")
            if finding.fix:
                say(f"{'':<9}{'fix:':<15}{one_line(finding.fix)}")
    if output is Format.JSON:
        print_json(findings)
    if any(finding.level == "error" for finding in findings):
        raise typer.Exit(Exit.FAILED)
