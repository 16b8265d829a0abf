"""Finds the rule whose node affinity leaves a pod with no node."""

from collections.abc import Collection, Sequence

import msgspec

from webhook.admission.actions.placement import requirements_of
from webhook.kube.affinity import NodeSelectorTerm
from webhook.kube.node import Constraints, Node
from webhook.kube.pod import Pod
from webhook.kube.requests import pod_requests
from webhook.kube.selectors import Requirement
from webhook.policy.documents import Placement
from webhook.policy.policy_set import PolicySet

_ANY_NODE = Requirement("metadata.name", "Exists")


class UnmatchedRule(msgspec.Struct, frozen=True):
    rule: str
    message: str


def unmatched_rule(pod: Pod, policies: PolicySet, nodes: Sequence[Node]) -> UnmatchedRule | None:
    terms = pod.spec.node_affinity.terms
    added = {
        requirement: rule.id
        for rule in policies.rules_for(pod.metadata.namespace)
        if rule.mode == "Enforce" and isinstance(rule.action, Placement)
        for requirement in requirements_of([rule.action])
        if terms and all(requirement in term.match_expressions for term in terms)
    }
    usable = _usable_without(pod, added.keys(), nodes)
    candidates, which = (usable, "that the pod could otherwise use ") if usable else (nodes, "")
    for requirement, rule in added.items() if nodes else ():
        candidates = [node for node in candidates if requirement.holds_for(node.metadata.labels)]
        if not candidates:
            return UnmatchedRule(
                rule,
                f"Rule {rule} added the node affinity {describe(requirement)}, and no node "
                f"{which}matches it. Ask an administrator to label the nodes, or to change the "
                "rule. A changed rule applies only to new pods.",
            )
    return None


def describe(requirement: Requirement) -> str:
    values = f" [{', '.join(requirement.values)}]" if requirement.values else ""
    return f'"{requirement.key} {requirement.operator}{values}"'


def _usable_without(pod: Pod, added: Collection[Requirement], nodes: Sequence[Node]) -> list[Node]:
    """The nodes that the pod's own constraints allow, and that have its kinds of device."""
    own_terms = tuple(
        NodeSelectorTerm(
            tuple(each for each in term.match_expressions if each not in added),
            (*term.match_fields, _ANY_NODE),  # An empty term would select no node.
        )
        for term in pod.spec.node_affinity.terms
    )
    own = msgspec.structs.replace(Constraints.of(pod.spec), terms=own_terms)
    devices = [name for name, amount in pod_requests(pod.spec).items() if amount and "/" in name]
    return [
        node
        for node in nodes
        if own.allow(node.metadata.name, node.metadata.labels, node.blocking_taints)
        and (not devices or any(str(node.status.allocatable.get(d, 0)) != "0" for d in devices))
    ]
