"""`gpuwarden doctor`"""

import typer

from webhook.cli.options import Format, Kubeconfig, Output, Policies, SystemNamespace
from webhook.cli.terminal import Exit, one_line, print_json, say
from webhook.kube.names import NAMESPACE


def command(
    kubeconfig: Kubeconfig = None,
    system_namespace: SystemNamespace = NAMESPACE,
    policies: Policies = None,
    output: Output = Format.TEXT,
) -> None:
    """Check the install, and say how to fix what is wrong.

    It changes nothing. It exits with 1 on an error, and with 0 if there are only warnings.

    \b
    Example:
      gpuwarden doctor
    """
    from webhook.cluster.api import Api
    from webhook.live.doctor.checks import run_checks
    from webhook.live.doctor.context import DoctorContext

    findings = []
    for finding in run_checks(DoctorContext(Api.connect(kubeconfig), system_namespace, policies)):
        findings.append(finding)
        if output is Format.TEXT:
            say(f"{finding.level:<9}{finding.check:<15}{one_line(finding.message)}")
            if finding.fix:
                say(f"{'':<9}{'fix:':<15}{one_line(finding.fix)}")
    if output is Format.JSON:
        print_json(findings)
    if any(finding.level == "error" for finding in findings):
        raise typer.Exit(Exit.FAILED)
