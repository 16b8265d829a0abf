"""`gpuwarden scan`"""

import time
from collections import defaultdict
from enum import StrEnum
from typing import TYPE_CHECKING, Annotated

import typer

from webhook.cli.options import Kubeconfig, Policies
from webhook.cli.terminal import Exit, note, one_line, print_json, print_table
from webhook.errors import InputError

if TYPE_CHECKING:
    from webhook.live.scan import Offender

_OUTCOMES = {"Enforce": "denied", "Warn": "warned", "Audit": "audited"}


class ScanFormat(StrEnum):
    TEXT = "text"
    JSON = "json"
    POLICY_REPORT = "policyreport"


def command(
    kubeconfig: Kubeconfig = None,
    policies: Policies = None,
    namespace: Annotated[
        str | None, typer.Option("--namespace", "-n", help="Scan one namespace. Default: all.")
    ] = None,
    output: Annotated[
        ScanFormat,
        typer.Option("--output", "-o", case_sensitive=False, help="How to print the result."),
    ] = ScanFormat.TEXT,
) -> None:
    """Find pods and workloads that violate the policy.

    They may date from before the install, an outage or older rules. With --policies it tries a
    proposed policy. It changes nothing, and exits 1 if admission would deny any of them.

    \b
    Example:
      gpuwarden scan
      gpuwarden scan --policies proposed/ -o policyreport
    """
    from webhook.cluster.api import Api, ApiError
    from webhook.live.inventory import read_active_policy
    from webhook.live.policy_report import policy_reports
    from webhook.live.scan import scan
    from webhook.policy.loading import load_folder

    proposed = load_folder(policies) if policies else None
    api = Api.connect(kubeconfig)
    try:
        result = scan(api, proposed or read_active_policy(api), namespace)
    except ApiError as error:
        raise InputError(f"cannot scan: {error.message}") from error
    finally:
        api.close()
    if output is ScanFormat.JSON:
        print_json(result)
    elif output is ScanFormat.POLICY_REPORT:
        reports = policy_reports(result, time.time())
        print_json({"apiVersion": "v1", "kind": "List", "items": reports})
    elif result.offenders:
        headers = ("namespace", "workload", "pods", "would be", "rule", "message")
        print_table(headers, _rows(result.offenders))
    for what in result.unread:
        note(one_line(f"warning: could not read {what}, so the scan is incomplete"))
    total, found = sum(result.scanned.values()), len(result.offenders)
    note(f"{found:,} of {total:,} pods and workloads violate policy {result.policy_hash}.")
    if any(each.decision == "denied" for each in result.offenders):
        raise typer.Exit(Exit.FAILED)


def _rows(offenders: list["Offender"]) -> list[tuple[object, ...]]:
    """One for each workload and rule, however many of its pods violate it."""
    pods: dict[tuple[str, ...], set[str]] = defaultdict(set)
    messages: dict[tuple[str, ...], str] = {}
    for each in offenders:
        for found in each.violations:
            outcome = "excused" if found.exception else _OUTCOMES[found.mode]
            key = each.namespace, f"{each.workload.kind}/{each.workload.name}", outcome, found.rule
            messages.setdefault(key, found.message.partition("\n")[0])
            if each.object.kind == "Pod":
                pods[key].add(each.object.uid)
    return [(*key[:2], len(pods[key]), *key[2:], message) for key, message in messages.items()]
