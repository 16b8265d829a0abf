"""Puts a decision on record, before its answer leaves."""

import msgspec

from webhook import metrics
from webhook.admission.decision import Decision
from webhook.audit.log import AuditLog
from webhook.audit.recording import record_of, verdict_of
from webhook.cluster.events import Events
from webhook.kube.meta import Metadata, Object
from webhook.kube.review import Request
from webhook.policy.policy_set import PolicySet


class Recorder:
    def __init__(self, audit: AuditLog, events: Events | None) -> None:
        self._audit, self._events = audit, events

    def record(
        self, request: Request, decision: Decision, policies: PolicySet
    ) -> tuple[str, dict[str, str] | None]:
        """The record's id, if there is one, and annotations for the API server's audit log."""
        verdict = verdict_of(decision)
        if verdict is None:
            return "", None
        record = record_of(decision, verdict, request, _metadata(request), policies)
        self._audit.write(record)
        for violation in decision.violations:
            metrics.count_violation(violation.rule, violation.mode)
        return record.id, {"record": record.id, "decision": verdict}


def _metadata(request: Request) -> Metadata:
    try:
        return msgspec.json.decode(request.object, type=Object).metadata
    except msgspec.DecodeError:
        return Metadata()
