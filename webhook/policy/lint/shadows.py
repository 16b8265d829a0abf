"""Rules that can have no effect, because another always decides first or more strictly."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import msgspec

from webhook.kube.quantity import parse_quantity
from webhook.policy.documents import DefaultQueue, Defaults, Match, Maximum, PolicySpec, Priority
from webhook.policy.entries import PolicyEntry
from webhook.policy.lint.finding import LintFinding
from webhook.policy.lint.pattern_index import PatternIndex
from webhook.policy.policy_set import SHIPPED_POLICY, PolicySet, Rule

Fields = dict[tuple[str, str], object]

_SHIPPED = f"{SHIPPED_POLICY}/"


def findings(entries: Sequence[PolicyEntry], policies: PolicySet) -> Iterator[LintFinding]:
    sources = {
        f"{entry.name}/{rule.name}": (entry, ("spec", "rules", index))
        for entry in entries
        if isinstance(entry.spec, PolicySpec)
        for index, rule in enumerate(entry.spec.rules)
    }
    waived = PatternIndex(pattern for each in policies.exceptions for pattern in each.rules)
    for kind in (DefaultQueue, Priority, Defaults, Maximum):
        rules = [(rule, _fields(rule)) for rule in policies.rules if type(rule.action) is kind]
        # The positions of the rules that always apply, by the namespaces or queues they are for.
        enforced: dict[str, list[int]] = defaultdict(list)
        for position, (rule, _) in enumerate(rules):
            if rule.mode == "Enforce" and not waived.matches(rule.id):
                for scope in _scopes(rule.match)[0]:
                    enforced[scope].append(position)
        index = PatternIndex(enforced)
        for position, (rule, fields) in enumerate(rules):
            # A rule that shadows this one covers all of its scopes, and so the first of each list.
            scopes = (scope for each in _scopes(rule.match) for scope in index.overlapping(each[0]))
            for at in (at for scope in scopes for at in enforced[scope]) if fields else ():
                other, other_fields = rules[at]
                if _matches_all_pods_of(other, rule) and _takes_precedence(
                    kind, other_fields, fields, at < position
                ):
                    yield LintFinding.at(*sources[rule.id], "shadowed-rule", _message(rule, other))
                    break


def _scopes(match: Match) -> list[list[str]]:
    """The lists that limit where a rule applies, as patterns that can share one index."""
    lists = {"namespace": match.namespaces, "queue": match.queues}
    scopes = [[f"{field}/{name}" for name in names] for field, names in lists.items() if names]
    return [*scopes, ["anywhere"]]


def _message(rule: Rule, other: Rule) -> str:
    cause = f"{other.id} ({other.source}) matches all of its pods"
    if isinstance(rule.action, Maximum):
        return f"{rule.id} allows nothing more: {cause}, and is as strict; exclude them there"
    return f"{rule.id} never sets its default: {cause}, and comes first; move it above that rule"


def _fields(rule: Rule) -> Fields:
    """What the rule sets or bounds."""
    if isinstance(rule.action, Priority):
        return {("default", ""): rule.action.default} if rule.action.default else {}
    return {
        (field, key): value
        for field, part in msgspec.to_builtins(rule.action).items()
        for key, value in (part if isinstance(part, dict) else {"": part}).items()
    }


def _takes_precedence(kind: type, other: Fields, own: Fields, earlier: bool) -> bool:
    if not own.keys() <= other.keys():
        return False
    if kind is not Maximum:
        return earlier
    slack = [parse_quantity(str(own[key])) - parse_quantity(str(other[key])) for key in own]
    return min(slack) >= 0 and (earlier or max(slack) > 0)


def _matches_all_pods_of(other: Rule, rule: Rule) -> bool:
    # A user's policy is expected to override the shipped one.
    overrides = rule.id.startswith(_SHIPPED) and not other.id.startswith(_SHIPPED)
    if other is rule or overrides or other.exclude not in (None, rule.exclude):
        return False
    match, action = rule.match, rule.action
    if isinstance(action, Maximum) and all(key[1] == "gpu" for key in _fields(rule)):
        match = msgspec.structs.replace(match, gpu=True)  # It restricts no other pod.
    return _covers(other.match, match)


def _covers(wide: Match, narrow: Match) -> bool:
    """Whether every pod that `narrow` matches surely matches `wide`."""
    # A GPU pod without a queue is refused whatever the rules say.
    queued = True if narrow.queues or narrow.gpu or narrow.metered else narrow.queued
    return (
        _lists_all(wide.namespaces, narrow.namespaces)
        and wide.gpu in (None, narrow.gpu)
        and wide.queued in (None, queued)
        and wide.metered in (None, narrow.gpu or narrow.metered)
        and _lists_all(wide.owner_kinds, narrow.owner_kinds)
        and _lists_all(wide.queues, narrow.queues)
        and _lists_all(wide.priority_classes, narrow.priority_classes)
        and _lists_all(wide.gpu_models, narrow.gpu_models)
        and (wide.labels or {}).items() <= (narrow.labels or {}).items()
        and wide.namespace_selector in (None, narrow.namespace_selector)
        and wide.expression in (None, narrow.expression)
    )


def _lists_all(wide: tuple[str, ...] | None, narrow: tuple[str, ...] | None) -> bool:
    return wide is None or (narrow is not None and all(map(PatternIndex(wide).matches, narrow)))
