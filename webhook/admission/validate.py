"""The verdict on a new pod. It trusts nothing from mutation, which may not have run."""

from collections.abc import Iterator

from webhook.admission.advice import advice_for
from webhook.admission.decision import Decision, in_force
from webhook.admission.quota import above_limit, reservation_for
from webhook.admission.resolve import resolve
from webhook.admission.rules import broken_rules
from webhook.admission.subject import Subject
from webhook.admission.violation import Violation
from webhook.kube.names import CLAIMED_ANNOTATION, QUEUE_LABEL


def validate_pod(subject: Subject) -> Decision:
    """Every check but the quota, which is left to the caller as the decision's reservation."""
    resolve(subject, stored=True)
    found = [*subject.problems, *broken_rules(subject), *above_limit(subject)]
    if subject.needs_gate:
        found += _way_round_gate(subject)
    violations = in_force(found, subject.policies.settings.enforcing)
    denied = any(violation.denies for violation in violations)
    advice = (*subject.warnings, *(() if denied else advice_for(subject)))
    return Decision((subject,), violations, advice, reservation_for(subject))


def _way_round_gate(subject: Subject) -> Iterator[Violation]:
    assert subject.queue
    metadata, spec = subject.pod.metadata, subject.pod.spec
    stamped = metadata.labels.get(QUEUE_LABEL) and (
        not spec.resource_claims
        or metadata.annotations.get(CLAIMED_ANNOTATION) == str(subject.claimed)
    )
    if spec.node_name:
        yield Violation(
            "node-name",
            f"{subject.title} sets nodeName, which would skip its turn in queue "
            f'"{subject.queue.name}".\n'
            "Ask for the node in spec.affinity instead: {nodeAffinity: "
            "{requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: [{matchFields: "
            f"[{{key: metadata.name, operator: In, values: [{spec.node_name}]}}]}}]}}}}}}",
        )
    elif not (spec.gated and stamped):
        yield Violation(
            "gate",
            f"{subject.title} lacks the queue label or scheduling gate that gpuwarden adds.\n"
            "Try again. If it lasts, another webhook removes them, or ours is not registered: "
            "run `gpuwarden doctor`.",
        )
