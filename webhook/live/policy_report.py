"""A scan as the PolicyReports of the Kubernetes policy working group, one for each namespace."""

from collections import Counter

import msgspec

from webhook.audit.record import Finding
from webhook.kube.meta import Json
from webhook.live.scan import Offender, Scan


def policy_reports(scan: Scan, now: float) -> list[Json]:
    """A clean namespace gets one too, so that applying them clears what was fixed."""
    offenders: dict[str, list[Offender]] = {namespace: [] for namespace in sorted(scan.scanned)}
    for each in scan.offenders:
        offenders[each.namespace].append(each)
    return [_report(name, found, scan.scanned[name], now) for name, found in offenders.items()]


def _report(namespace: str, offenders: list[Offender], scanned: int, now: float) -> Json:
    results = [_result(each, found, now) for each in offenders for found in each.violations]
    counts = Counter(result["result"] for result in results)
    counts["pass"] = scanned - len(offenders)
    labels = {"app.kubernetes.io/managed-by": "gpuwarden"}
    return {
        "apiVersion": "wgpolicyk8s.io/v1alpha2",
        "kind": "PolicyReport",
        "metadata": {"name": "gpuwarden", "namespace": namespace, "labels": labels},
        "summary": {name: counts[name] for name in ("pass", "fail", "warn", "error", "skip")},
        "results": results,
    }


def _result(offender: Offender, found: Finding, now: float) -> Json:
    policy, _, rule = found.rule.rpartition("/")
    return {
        "source": "gpuwarden",
        "policy": policy or "built-in",
        "rule": rule,
        "result": "skip" if found.exception else "fail" if found.mode == "Enforce" else "warn",
        "message": found.message,
        "resources": [msgspec.to_builtins(offender.object) | {"namespace": offender.namespace}],
        "timestamp": {"seconds": int(now), "nanos": 0},
    }
