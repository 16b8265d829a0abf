"""`require`: a CEL expression that must be true of the pod."""

from collections.abc import Iterator

from webhook.admission.expressions import EvaluationError, evaluate, render
from webhook.admission.subject import Subject
from webhook.policy.documents import Require


def check(action: Require, subject: Subject) -> Iterator[str]:
    result = evaluate(action.expression, subject)
    if result is True:
        return
    wanted = render(action.message, subject).strip()
    wanted = wanted or f"it must satisfy {' '.join(action.expression.split())}"
    if isinstance(result, EvaluationError):
        wanted += f"\nThe rule's expression has no answer: {result.cause}."
    yield f"{subject.title}: {wanted}"
