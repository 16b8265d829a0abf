"""Nodes, and which of them a pod may use."""

from collections.abc import Mapping

import msgspec

from webhook.kube.affinity import Term
from webhook.kube.meta import Metadata, View
from webhook.kube.pod import PodSpec
from webhook.kube.quantity import Quantity
from webhook.kube.tolerations import Taint, Toleration

CORDON = Taint("node.kubernetes.io/unschedulable", effect="NoSchedule")
OUT_OF_SERVICE = (CORDON.key, "node.kubernetes.io/not-ready", "node.kubernetes.io/unreachable")


class NodeSpec(View, frozen=True):
    unschedulable: bool = False
    taints: tuple[Taint, ...] = ()


class NodeStatus(View, frozen=True):
    allocatable: dict[str, Quantity] = {}


class Node(View, frozen=True):
    metadata: Metadata = Metadata()
    spec: NodeSpec = NodeSpec()
    status: NodeStatus = NodeStatus()

    @property
    def barriers(self) -> tuple[Taint, ...]:
        """The taints that keep pods off. A cordon counts before its taint has been added."""
        taints = tuple(each for each in self.spec.taints if each.effect != "PreferNoSchedule")
        return (*taints, CORDON) if self.spec.unschedulable and CORDON not in taints else taints


class Constraints(msgspec.Struct, frozen=True, cache_hash=True):
    """What a pod requires of a node, apart from room."""

    tolerations: tuple[Toleration, ...] = ()
    selector: tuple[tuple[str, str], ...] = ()
    terms: tuple[Term, ...] | None = None

    @classmethod
    def of(cls, spec: PodSpec) -> "Constraints":
        required = spec.node_affinity.required
        terms = required.node_selector_terms if required else None
        return cls(spec.tolerations, tuple(sorted(spec.node_selector.items())), terms)

    def allow(self, name: str, labels: Mapping[str, str], barriers: tuple[Taint, ...]) -> bool:
        return (
            all(labels.get(key) == value for key, value in self.selector)
            and (self.terms is None or any(_selects(term, name, labels) for term in self.terms))
            and all(any(each.tolerates(taint) for each in self.tolerations) for taint in barriers)
        )


def _selects(term: Term, name: str, labels: Mapping[str, str]) -> bool:
    return (
        bool(term.match_expressions or term.match_fields)
        and all(each.holds_for(labels) for each in term.match_expressions)
        and all(each.holds_for({"metadata.name": name}) for each in term.match_fields)
    )
