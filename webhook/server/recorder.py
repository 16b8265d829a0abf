"""Puts a decision on record, before its answer leaves."""

import msgspec

from webhook import metrics
from webhook.admission.decision import Decision
from webhook.audit.log import AuditLog
from webhook.audit.policy_changes import with_change
from webhook.audit.record import Record
from webhook.audit.recording import about_of, record_of, verdict_of
from webhook.cluster.denials_store import DenialsStore
from webhook.cluster.events import Events
from webhook.kube.meta import Json, Metadata, Object
from webhook.kube.review import Request
from webhook.policy.policy_set import PolicySet

_EVENT_REASONS = {"denied": "AdmissionDenied", "warned": "AdmissionWarning"}


class Recorder:
    def __init__(
        self, audit: AuditLog, events: Events | None, denials: DenialsStore | None = None
    ) -> None:
        self._audit, self._events, self._denials = audit, events, denials

    def record(
        self, request: Request, decision: Decision, policies: PolicySet
    ) -> tuple[str, dict[str, str] | None]:
        """The record's id, if there is one, and annotations for the API server's audit log."""
        verdict = verdict_of(decision)
        if verdict is None and not _is_submission(request, decision):
            return "", None
        metadata = _metadata(request, decision)
        record = record_of(decision, verdict or "submitted", request, metadata, policies)
        if record.about == "policy" and decision.allowed:
            record = with_change(record, *_old_and_new(request), policies)
        self._audit.write(record)
        for each in record.violations:
            metrics.count_violation(each.rule, "Excepted" if each.exception else each.mode)
        self._announce(record)
        if self._denials and record.decision == "denied" and not record.dry_run:
            self._denials.note(decision)
        return record.id, _annotations(record)

    def _announce(self, record: Record) -> None:
        reason = _EVENT_REASONS.get(record.decision)
        if self._events and reason and record.namespace and not record.dry_run:
            mode = "Enforce" if record.decision == "denied" else "Warn"
            found = [each for each in record.violations if each.mode == mode and not each.exception]
            said = "\n".join([f"{each.rule}: {each.message}" for each in found])
            message = f"{said} [record {record.id}]"
            self._events.emit(record.namespace, record.workload, reason, message)


def _is_submission(request: Request, decision: Decision) -> bool:
    """Whether a request that breaks no rule is still worth a record of who made it."""
    about = about_of(request)
    if about == "pod" or request.dry_run or request.sub_resource:
        return False
    if about == "workload":  # One that a controller made, or that only shrinks, is not checked.
        return bool(decision.subjects or decision.advice)
    old, new = _old_and_new(request)
    return old is None or new is None or old.get("spec") != new.get("spec")


def _annotations(record: Record) -> dict[str, str]:
    """The API server puts the webhook's name before each key."""
    annotations = {"record": record.id, "decision": record.decision, "policy": record.policy_hash}
    if record.violations:
        annotations["rules"] = ",".join({each.rule: None for each in record.violations})
    if record.queue:
        annotations["queue"] = record.queue
    return annotations


def _metadata(request: Request, decision: Decision) -> Metadata:
    if decision.subjects and not decision.subjects[0].workload:
        return decision.subjects[0].pod.metadata
    raw = request.old_object if request.operation == "DELETE" else request.object
    try:
        return msgspec.json.decode(raw, type=Object).metadata
    except ValueError:
        return Metadata()


def _old_and_new(request: Request) -> tuple[Json | None, Json | None]:
    old, new = (msgspec.json.decode(raw) for raw in (request.old_object, request.object))
    return old if isinstance(old, dict) else None, new if isinstance(new, dict) else None
