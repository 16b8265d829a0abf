"""From valid documents to a PolicySet: what only the documents together can show."""

from collections.abc import Iterable, Iterator, Mapping
from hashlib import sha256
from typing import TypeVar

import msgspec

from webhook.kube.priority import PriorityClass
from webhook.policy.documents import ExceptionSpec, PolicySpec, QueueSpec, SettingsSpec
from webhook.policy.entries import Entry, Key
from webhook.policy.policy_set import SHIPPED_POLICY, PolicyException, PolicySet, Rule
from webhook.policy.settings import Settings
from webhook.policy.source import Problem, did_you_mean, quoted
from webhook.policy.syntax import epoch_seconds
from webhook.policy.tree import QueueTree

MAX_TREE_DEPTH = 16

S = TypeVar("S")


class Misfit(msgspec.Struct, frozen=True):
    """A queue that has no place in the tree."""

    problem: Problem
    awaits: str = ""  # the missing queue whose arrival would give it one


def misfits(entries: Iterable[Entry], *, suggest: bool = False) -> dict[Key, Misfit]:
    queues = list(_of_kind(entries, QueueSpec))
    parents = {entry.name: spec.parent_queue for entry, spec in queues}
    found = {}
    for entry, _ in queues:
        if fault := lineage_fault(entry.name, parents):
            cause, awaits = fault
            if suggest and awaits:
                cause += did_you_mean(awaits, parents.keys() - {entry.name})
            found[entry.key] = Misfit(
                entry.document.problem(("spec", "parentQueue"), cause), awaits
            )
    return found


def assemble(entries: Iterable[Entry]) -> PolicySet:
    """The entries are oldest first, with distinct keys and no misfits."""
    entries = list(entries)
    policies = sorted(
        _of_kind(entries, PolicySpec),
        key=lambda pair: (pair[0].name == SHIPPED_POLICY, pair[0].name),
    )
    exceptions = sorted(_of_kind(entries, ExceptionSpec), key=lambda pair: pair[0].name)
    settings = next((spec for _, spec in _of_kind(entries, SettingsSpec)), SettingsSpec())
    # A cluster has its own classes.
    specs = {"/".join(each.key): each.spec for each in entries if each.kind != "PriorityClass"}
    return PolicySet(
        rules=(rule for entry, spec in policies for rule in _rules(entry, spec)),
        queues=QueueTree(
            {entry.name: spec for entry, spec in _of_kind(entries, QueueSpec)},
            {entry.name: entry.document.where() for entry, _ in _of_kind(entries, QueueSpec)},
        ),
        settings=Settings.of(settings),
        exceptions=(_exception(entry, spec) for entry, spec in exceptions),
        classes=(spec for _, spec in _of_kind(entries, PriorityClass)),
        specs=specs,
        digest=digest_of(specs),
    )


def _of_kind(entries: Iterable[Entry], kind: type[S]) -> Iterator[tuple[Entry, S]]:
    return ((entry, entry.spec) for entry in entries if isinstance(entry.spec, kind))


def lineage_fault(name: str, parents: Mapping[str, str]) -> tuple[str, str] | None:
    """Why the queue has no way to a root, and the missing queue if that is the cause."""
    lineage = [name]
    while parent := parents[lineage[-1]]:
        if parent not in parents:
            above = f", the parent of {quoted(lineage[-1])}" if len(lineage) > 1 else ""
            return f"there is no queue {quoted(parent)}{above}", parent
        if parent in lineage:
            return f"the parents form a cycle: {' -> '.join([*lineage, parent])}", ""
        lineage.append(parent)
        if len(lineage) > MAX_TREE_DEPTH:
            return f"the tree is more than {MAX_TREE_DEPTH} levels deep", ""
    return None


def _rules(entry: Entry, spec: PolicySpec) -> Iterator[Rule]:
    for index, rule in enumerate(spec.rules):
        yield Rule(
            id=f"{entry.name}/{rule.name}",
            source=entry.document.where("spec", "rules", index),
            mode=rule.mode or spec.mode,
            match=rule.match,
            exclude=rule.exclude,
            action=rule.actions[0],
        )


def _exception(entry: Entry, spec: ExceptionSpec) -> PolicyException:
    return PolicyException(
        name=entry.name,
        source=entry.document.where(),
        rules=spec.rules,
        match=spec.match,
        reason=spec.reason,
        expires=epoch_seconds(spec.expires),
    )


def digest_of(specs: Mapping[str, object]) -> str:
    """Of names and specs alone, so files and a cluster agree."""
    return sha256(msgspec.json.encode(specs, order="deterministic")).hexdigest()[:16]
