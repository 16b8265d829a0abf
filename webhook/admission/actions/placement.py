"""`placement`: tolerations and node affinity."""

from collections.abc import Iterable, Sequence

from webhook.admission.subject import Subject
from webhook.kube import patch
from webhook.kube.affinity import (
    PREFERRED,
    REQUIRED,
    Affinity,
    NodeAffinity,
    NodeSelector,
    NodeSelectorTerm,
    Preference,
)
from webhook.kube.patch import Operation
from webhook.kube.pod import PodSpec
from webhook.kube.selectors import Requirement
from webhook.kube.tolerations import Toleration
from webhook.policy.documents import Expression, Placement

NODE_AFFINITY = "/spec/affinity/nodeAffinity"


def mutate(actions: Sequence[Placement], subject: Subject) -> list[Operation]:
    spec = subject.pod.spec
    return _add_tolerations(spec, tolerations_of(actions)) + _add_node_affinity(
        spec, requirements_of(actions), preferences_of(actions)
    )


def tolerations_of(actions: Iterable[Placement]) -> list[Toleration]:
    return [
        Toleration(
            each.key, each.operator or "", each.value, each.effect or "", each.toleration_seconds
        )
        for action in actions
        for each in action.tolerations
    ]


def requirements_of(actions: Iterable[Placement]) -> list[Requirement]:
    return [_requirement(each) for action in actions for each in action.node_affinity.required]


def preferences_of(actions: Iterable[Placement]) -> list[Preference]:
    return [
        Preference(each.weight, NodeSelectorTerm((_requirement(each),)))
        for action in actions
        for each in action.node_affinity.preferred
    ]


def _add_tolerations(spec: PodSpec, wanted: Iterable[Toleration]) -> list[Operation]:
    missing: list[Toleration] = []
    for toleration in wanted:
        if not any(present.covers(toleration) for present in (*spec.tolerations, *missing)):
            missing.append(toleration)
    return patch.append("/spec/tolerations", spec.tolerations, missing)


def _add_node_affinity(
    spec: PodSpec, required: Iterable[Requirement], preferred: Iterable[Preference]
) -> list[Operation]:
    present = spec.node_affinity
    requirements = tuple(dict.fromkeys(required))
    preferences = tuple(each for each in dict.fromkeys(preferred) if each not in present.preferred)
    if not requirements and not preferences:
        return []
    selector = NodeSelector((NodeSelectorTerm(requirements),)) if requirements else None
    if spec.affinity is None:
        return [patch.add("/spec/affinity", Affinity(NodeAffinity(selector, preferences)))]
    if spec.affinity.node_affinity is None:
        return [patch.add(NODE_AFFINITY, NodeAffinity(selector, preferences))]
    operations = patch.append(f"{NODE_AFFINITY}/{PREFERRED}", present.preferred, preferences)
    if selector and not present.terms:
        operations.append(patch.add(f"{NODE_AFFINITY}/{REQUIRED}", selector))
    return operations + _narrow_terms(present.terms, requirements)


def expressions_path(term: int) -> str:
    return f"{NODE_AFFINITY}/{REQUIRED}/nodeSelectorTerms/{term}/matchExpressions"


def _narrow_terms(
    terms: Sequence[NodeSelectorTerm], requirements: Sequence[Requirement]
) -> list[Operation]:
    """Terms are ORed, so a requirement binds only if it is in every one."""
    operations = []
    for index, term in enumerate(terms):
        # An empty term selects no node. Filling it would widen the pod's choice.
        if term.match_expressions or term.match_fields:
            missing = [each for each in requirements if each not in term.match_expressions]
            operations += patch.append(expressions_path(index), term.match_expressions, missing)
    return operations


def _requirement(expression: Expression) -> Requirement:
    return Requirement(expression.key, expression.operator, expression.values)
