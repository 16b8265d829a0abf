"""The policy that is active at one moment. A change of policy makes a new PolicySet."""

from collections.abc import Iterable, Mapping
from copy import copy
from functools import lru_cache

import msgspec

from webhook.kube.priority import PriorityClass
from webhook.policy.documents import Action, Match, Mode
from webhook.policy.patterns import any_matches
from webhook.policy.settings import Settings
from webhook.policy.tree import QueueTree

# This policy runs last, so that every other policy's defaults win.
SHIPPED_POLICY = "shipped"


class Rule(msgspec.Struct, frozen=True, eq=False):
    id: str  # policy/rule
    source: str  # file:line, or the custom resource
    mode: Mode
    match: Match
    exclude: Match | None
    action: Action


class PolicyException(msgspec.Struct, frozen=True, eq=False):
    name: str
    source: str
    rules: tuple[str, ...]
    match: Match
    reason: str
    expires: float  # seconds since the epoch


class PolicySet:
    def __init__(
        self,
        *,
        rules: Iterable[Rule],
        queues: QueueTree,
        settings: Settings,
        exceptions: Iterable[PolicyException] = (),
        classes: Iterable[PriorityClass] = (),
        specs: Mapping[str, object] | None = None,
        digest: str = "",
    ) -> None:
        """`rules` come in the order they run. `classes` are used only without a cluster."""
        self.rules = tuple(rules)
        self.queues = queues
        self.settings = settings
        self.exceptions = tuple(exceptions)
        self.classes = tuple(classes)
        self.specs = specs or {}  # by Kind/name: the digest's input
        self.digest = digest
        self.rule = {rule.id: rule for rule in self.rules}.get
        self.rules_for = lru_cache(maxsize=8192)(self._rules_for)

    def at(self, now: float) -> "PolicySet":
        """The set with the grants that are active at `now`. Returns self if they are the same."""
        if (queues := self.queues.at(now)) is self.queues:
            return self
        changed = copy(self)
        changed.queues = queues
        return changed

    def _rules_for(self, namespace: str) -> tuple[Rule, ...]:
        """Cached, so that rules for other namespaces do not slow a request."""
        return tuple(
            rule
            for rule in self.rules
            if rule.match.namespaces is None or any_matches(rule.match.namespaces, namespace)
        )
