"""Runs every check. One that cannot run says so, and stops no other."""

from collections.abc import Callable, Iterator
from http import HTTPStatus

import msgspec

from webhook.cluster.api import ApiError
from webhook.errors import InputError
from webhook.live.doctor import fit, install
from webhook.live.doctor.findings import INSTALL_AGAIN, DoctorContext, Finding, error, warning

CHECKS: dict[str, Callable[[DoctorContext], Iterator[Finding]]] = {
    "registration": install.registration,
    "replicas": install.replicas,
    "certificate": install.certificate,
    "leader": install.leader,
    "permissions": install.permissions,
    "policies": fit.policies,
    "classes": fit.classes,
    "nodes": fit.nodes,
    "quotas": fit.quotas,
    "native-limits": fit.native_limits,
}


def examine(context: DoctorContext) -> Iterator[Finding]:
    try:
        context.api.username()
    except ApiError as refusal:
        raise InputError(f"{refusal.message}. Check that `kubectl version` works.") from refusal
    for name, check in CHECKS.items():
        findings = _findings(check, context)
        # A check may end with its all-clear, which counts only if it found nothing else.
        problems = [each for each in findings if each.level != "ok"]
        for finding in problems or findings:
            yield msgspec.structs.replace(finding, check=name)


def _findings(
    check: Callable[[DoctorContext], Iterator[Finding]], context: DoctorContext
) -> list[Finding]:
    try:
        return list(check(context))
    except ApiError as refusal:
        if refusal.status == HTTPStatus.NOT_FOUND:
            return [error(f"part of the install is missing: {refusal.message}", INSTALL_AGAIN)]
        return [warning(f"not checked: {refusal.message}", "Run it again as an administrator.")]
