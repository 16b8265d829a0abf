"""`priority`: which classes a pod may have. Its `default` is applied where the class is chosen."""

from collections.abc import Iterator

from webhook.admission.subject import Subject
from webhook.kube.names import PRIORITY_LABEL
from webhook.policy.documents import Priority
from webhook.policy.patterns import any_matches


def check(action: Priority, subject: Subject) -> Iterator[str]:
    name = subject.priority_class
    if _permits(action, name):
        return
    has = f'priority class "{name}", which it may not use' if name else "no priority class"
    choices = [each for each in subject.facts.classes.values if _permits(action, each)]
    yield (
        f"{subject.title} has {has}.\n"
        f"Label it {PRIORITY_LABEL} with one of: {', '.join(choices or action.allowed or ())}."
    )


def _permits(action: Priority, name: str) -> bool:
    allowed = action.allowed is None or any_matches(action.allowed, name)
    return allowed and not any_matches(action.forbidden, name)
