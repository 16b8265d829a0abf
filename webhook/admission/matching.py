"""Which rules apply to a pod."""

from collections.abc import Callable, Iterator, Mapping

from webhook.admission.subject import Subject
from webhook.kube.selectors import Requirement
from webhook.policy.documents import Action, Match, Selector
from webhook.policy.patterns import any_matches
from webhook.policy.policy_set import PolicyException, Rule


def applies(rule: Rule, subject: Subject) -> bool:
    if first_mismatch(rule.match, subject):
        return False
    return rule.exclude is None or bool(first_mismatch(rule.exclude, subject))


def mutating_rules(subject: Subject, wanted: Callable[[Action], bool]) -> Iterator[Rule]:
    """The rules that may change this pod, in order. Warn and Audit rules never do."""
    for rule in subject.policies.rules_for(subject.facts.namespace):
        enforced = rule.mode == "Enforce" and wanted(rule.action)
        if enforced and applies(rule, subject) and not exception_for(rule, subject):
            yield rule


def exception_for(rule: Rule, subject: Subject) -> PolicyException | None:
    for exception in subject.policies.exceptions:
        current = subject.facts.now < exception.expires and any_matches(exception.rules, rule.id)
        if current and not first_mismatch(exception.match, subject):
            return exception
    return None


def first_mismatch(match: Match, subject: Subject) -> str:
    """The first field that does not hold for the pod, as documents spell it. Empty if all do."""
    facts, queue = subject.facts, subject.queue
    if match.gpu is not None and match.gpu != (subject.request.gpu > 0):
        return "gpu"
    if match.queued is not None and match.queued != (queue is not None):
        return "queued"
    if match.namespaces is not None and not any_matches(match.namespaces, facts.namespace):
        return "namespaces"
    if match.namespace_selector and not _selects(match.namespace_selector, facts.namespace_labels):
        return "namespaceSelector"
    if match.labels and not match.labels.items() <= subject.pod.metadata.labels.items():
        return "labels"
    if match.owner_kinds is not None and not _owned_by(match.owner_kinds, subject):
        return "ownerKinds"
    if match.queues is not None and not _queued_under(match.queues, subject):
        return "queues"
    classes = match.priority_classes
    if classes is not None and not any_matches(classes, subject.priority_class):
        return "priorityClasses"
    return ""


def _selects(selector: Selector, labels: Mapping[str, str]) -> bool:
    return selector.match_labels.items() <= labels.items() and all(
        Requirement(each.key, each.operator, each.values).holds_for(labels)
        for each in selector.match_expressions
    )


def _owned_by(kinds: tuple[str, ...], subject: Subject) -> bool:
    """A kind without a group stands for that kind in any group."""
    return any(owner.group_kind in kinds or owner.kind in kinds for owner in subject.facts.owners)


def _queued_under(patterns: tuple[str, ...], subject: Subject) -> bool:
    """Naming a parent covers its descendants."""
    levels = subject.queue.path_to_root() if subject.queue else ()
    return any(any_matches(patterns, level.name) for level in levels)
