"""Rules that can have no effect, because another always decides first or more strictly."""

from collections.abc import Iterator, Sequence

import msgspec

from webhook.kube.quantity import parse_quantity
from webhook.policy.documents import Defaults, Match, Maximum, PolicySpec, Priority
from webhook.policy.entries import PolicyEntry
from webhook.policy.lint.finding import LintFinding
from webhook.policy.patterns import any_matches
from webhook.policy.policy_set import SHIPPED_POLICY, PolicySet, Rule

Fields = dict[tuple[str, str], object]

_SHIPPED = f"{SHIPPED_POLICY}/"


def findings(entries: Sequence[PolicyEntry], policies: PolicySet) -> Iterator[LintFinding]:
    places = {
        f"{entry.name}/{rule.name}": (entry, ("spec", "rules", index))
        for entry in entries
        if isinstance(entry.spec, PolicySpec)
        for index, rule in enumerate(entry.spec.rules)
    }
    waived = tuple(pattern for exception in policies.exceptions for pattern in exception.rules)
    for kind in (Priority, Defaults, Maximum):
        rules = [(rule, _fields(rule)) for rule in policies.rules if type(rule.action) is kind]
        firm = [
            (position, rule, fields)
            for position, (rule, fields) in enumerate(rules)
            if rule.mode == "Enforce" and not any_matches(waived, rule.id)
        ]
        for position, (rule, fields) in enumerate(rules):
            for other_position, other, other_fields in firm if fields else ():
                earlier = other_position < position
                if _hides(other, rule) and _outweighs(kind, other_fields, fields, earlier):
                    yield LintFinding.at(*places[rule.id], "shadowed-rule", _message(rule, other))
                    break


def _message(rule: Rule, other: Rule) -> str:
    culprit = f"{other.id} ({other.source}) matches all of its pods"
    if isinstance(rule.action, Maximum):
        return f"{rule.id} allows nothing more: {culprit}, and is as strict; exclude them there"
    return f"{rule.id} never sets its default: {culprit}, and comes first; move it above that rule"


def _fields(rule: Rule) -> Fields:
    """What the rule sets or bounds."""
    if isinstance(rule.action, Priority):
        return {("default", ""): rule.action.default} if rule.action.default else {}
    return {
        (field, key): value
        for field, part in msgspec.to_builtins(rule.action).items()
        for key, value in (part if isinstance(part, dict) else {"": part}).items()
    }


def _outweighs(kind: type, other: Fields, own: Fields, earlier: bool) -> bool:
    if not own.keys() <= other.keys():
        return False
    if kind is not Maximum:
        return earlier
    slack = [parse_quantity(str(own[key])) - parse_quantity(str(other[key])) for key in own]
    return min(slack) >= 0 and (earlier or max(slack) > 0)


def _hides(other: Rule, rule: Rule) -> bool:
    # To override what is shipped is the purpose of a policy of one's own.
    overrides = rule.id.startswith(_SHIPPED) and not other.id.startswith(_SHIPPED)
    if other is rule or overrides or other.exclude not in (None, rule.exclude):
        return False
    match, action = rule.match, rule.action
    if isinstance(action, Maximum) and all(key[1] == "gpu" for key in _fields(rule)):
        match = msgspec.structs.replace(match, gpu=True)  # It binds no other pod.
    return _covers(other.match, match)


def _covers(wide: Match, narrow: Match) -> bool:
    """Whether every pod that `narrow` matches surely matches `wide`."""
    # A GPU pod without a queue is refused whatever the rules say.
    queued = True if narrow.queues or narrow.gpu else narrow.queued
    return (
        _lists_all(wide.namespaces, narrow.namespaces)
        and wide.gpu in (None, narrow.gpu)
        and wide.queued in (None, queued)
        and _lists_all(wide.owner_kinds, narrow.owner_kinds)
        and _lists_all(wide.queues, narrow.queues)
        and _lists_all(wide.priority_classes, narrow.priority_classes)
        and (wide.labels or {}).items() <= (narrow.labels or {}).items()
        and wide.namespace_selector in (None, narrow.namespace_selector)
        and wide.expression in (None, narrow.expression)
    )


def _lists_all(wide: tuple[str, ...] | None, narrow: tuple[str, ...] | None) -> bool:
    return wide is None or (narrow is not None and all(any_matches(wide, n) for n in narrow))
