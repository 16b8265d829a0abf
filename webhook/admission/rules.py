"""Runs the policies' rules over a pod."""

from collections.abc import Iterator

from webhook.admission.actions import CHECKS, MUTATIONS
from webhook.admission.matching import applies, exception_for, failed_expression
from webhook.admission.subject import Subject
from webhook.admission.violation import Violation
from webhook.kube.names import MODEL_LABEL
from webhook.policy.documents import Priority
from webhook.policy.policy_set import Rule


def broken_rules(subject: Subject) -> Iterator[Violation]:
    """Every violation, excused ones included, so that each use of an exception is recorded."""
    if subject.unmeasurable:
        return
    for rule in subject.policies.rules_for(subject.facts.namespace):
        if _only_gives_class(rule):
            continue
        for message in _messages(rule, subject):
            exception = exception_for(rule, subject)
            excuse = exception.name if exception else ""
            yield Violation(
                rule.id, message + _model_note(rule, subject), rule.mode, rule.source, excuse
            )


def _model_note(rule: Rule, subject: Subject) -> str:
    """A pod that names no model may not know why a rule for one applies to it."""
    if not (models := rule.match.gpu_models) or len(subject.models) < 2:
        return ""
    return (
        f" The rule is for {', '.join(models)} GPUs; the label {MODEL_LABEL} names another model."
    )


def _only_gives_class(rule: Rule) -> bool:
    """No pod can break such a rule, and half of the shipped rules are such."""
    action = rule.action
    sets_only = type(action) is Priority and action.allowed is None and not action.forbidden
    return sets_only and rule.match.expression is None and rule.exclude is None


def _messages(rule: Rule, subject: Subject) -> Iterator[str]:
    if failure := failed_expression(rule, subject):
        yield failure
    elif check := CHECKS.get(type(rule.action)):
        if applies(rule, subject):
            yield from check(rule.action, subject)
    elif (
        (mutate := MUTATIONS.get(type(rule.action)))
        and (rule.mode != "Enforce" or exception_for(rule, subject))
        and applies(rule, subject)
    ):
        # A rule that is not enforced for this pod says what it would have changed.
        operations = mutate([rule.action], subject)
        if paths := dict.fromkeys(step.path.removesuffix("/-") for step in operations):
            yield f"if enforced, this rule would change {', '.join(paths)} of {subject.title}."
