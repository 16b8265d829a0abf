"""Evaluates a rule's CEL for a pod. The CEL library is imported on first use."""

from functools import lru_cache
from typing import Any

import msgspec

from webhook.admission.subject import Subject
from webhook.kube.resources import ONE_GPU


class EvaluationError(msgspec.Struct, frozen=True):
    """An error, or a result that is neither true nor false."""

    cause: str

    def message(self, field: str, subject: Subject) -> str:
        return (
            f"the rule's {field} has no answer for {subject.title}: {self.cause}.\n"
            "Set what it reads, or ask the policy's author to guard it with has()."
        )


def evaluate(condition: str, subject: Subject) -> bool | EvaluationError:
    from webhook.policy import cel

    try:
        return cel.holds(condition, _activation(subject))
    except cel.ExpressionError as error:
        return EvaluationError(str(error))


def render(message: str, subject: Subject) -> str:
    from webhook.policy import cel

    return cel.rendered(message, _activation(subject))


@lru_cache(maxsize=1)  # All rules of one review share it.
def _activation(subject: Subject) -> object:
    from webhook.policy import cel

    return cel.activation(_variables(subject))


def _variables(subject: Subject) -> dict[str, Any]:
    facts, pod = subject.facts, subject.object
    # A template has no name, nor has a pod under generateName until mutation is over.
    metadata = (pod.get("metadata") or {}) | {"name": subject.pod.metadata.display_name}
    return {
        "object": pod | {"metadata": metadata},
        "request.namespace": facts.namespace,
        "request.userInfo.username": facts.user.username,
        "request.userInfo.groups": list(facts.user.groups),
        "namespaceLabels": dict(facts.namespace_labels),
        "gpus": subject.request.gpu / ONE_GPU,
        "queue": subject.queue.name if subject.queue else "",
        "user": subject.user,
        "priorityClass": subject.priority_class,
        "preemptible": subject.preemptible,
        "gpuModel": subject.only_model,
        "gpuModels": list(subject.possible_models),
        "owners": [
            {"group": each.group, "kind": each.kind, "name": each.name, "labels": each.labels}
            for each in facts.owners
            if each.verified
        ],
    }
