"""Quotas that cannot be met, and namespace lists that contradict each other."""

from collections.abc import Iterator, Sequence

from webhook.kube.resources import RESOURCES, UNBOUNDED, Resource, describe
from webhook.policy.entries import PolicyEntry
from webhook.policy.lint.finding import LintFinding
from webhook.policy.lint.pattern_index import PatternIndex
from webhook.policy.tree import Queue, QueueTree


def findings(entries: Sequence[PolicyEntry], tree: QueueTree) -> Iterator[LintFinding]:
    namespaces = _NamespaceLists(tree)
    for entry in entries:
        if entry.kind == "Queue" and (queue := tree.get(entry.name)):
            for resource in RESOURCES:
                for check, message in _bounds(entry, queue, resource, tree):
                    yield LintFinding.at(entry, ("spec", "resources", resource), check, message)
            for index, pattern in enumerate(queue.namespaces):
                for check, message in namespaces.conflicts(queue, pattern):
                    yield LintFinding.at(entry, ("spec", "namespaces", index), check, message)
            namespaces.add(queue)


def _bounds(
    entry: PolicyEntry, queue: Queue, resource: Resource, tree: QueueTree
) -> Iterator[tuple[str, str]]:
    name, quota, limit = f'queue "{queue.name}"', queue.quota[resource], queue.limit[resource]
    quotas = (child.quota[resource] for child in tree.children(queue))
    promised = sum(each for each in quotas if each < UNBOUNDED)
    if promised > quota:
        yield (
            "children-above-parent",
            f"the children of {name} are guaranteed {describe(resource, promised)}, but it has "
            f"only {describe(resource, quota)}; raise its quota or lower theirs",
        )
    if limit < (guaranteed := quota if quota < UNBOUNDED else promised):
        yield (
            "quota-above-limit",
            f"{name} is guaranteed {describe(resource, guaranteed)}, but limited to "
            f"{describe(resource, limit)}; raise the limit or lower the quota",
        )
    bounds = entry.document.location("spec", "resources", resource).inside or {}
    if limit == 0 and "limit" not in bounds:
        yield (
            "unset-limit",
            f"{name} refuses every pod that asks for {resource}, because KAI reads an unset limit "
            "as 0; write `limit: -1` for none",
        )
    elif quota == 0 and 0 < limit < UNBOUNDED and "quota" not in bounds:
        yield (
            "limit-without-quota",
            f"{name} has a {resource} limit but no quota, so it refuses every non-preemptible pod "
            "that asks for any; set a quota, or write `quota: 0` if that is meant",
        )


class _NamespaceLists:
    """Compares a queue's `namespaces` with its ancestors', and with those of the leaves added."""

    def __init__(self, tree: QueueTree) -> None:
        self._parents = {q: PatternIndex(q.namespaces) for q in tree if not q.is_leaf}
        self._leaf_of: dict[str, Queue] = {}
        # By whether they have a `*`. An exact name beats a pattern, so those two do not conflict.
        self._listed = {True: PatternIndex(), False: PatternIndex()}

    def add(self, queue: Queue) -> None:
        for pattern in queue.namespaces if queue.is_leaf else ():
            self._leaf_of.setdefault(pattern, queue)
            self._listed["*" in pattern].add([pattern])

    def conflicts(self, queue: Queue, pattern: str) -> Iterator[tuple[str, str]]:
        for level in queue.parent.path_to_root() if queue.parent else ():
            if level.namespaces and not any(self._parents[level].overlapping(pattern)):
                yield (
                    "namespace-outside-parent",
                    f'"{pattern}" can never use queue "{queue.name}", because "{level.name}" '
                    "above it does not list it; add it there",
                )
        if queue.is_leaf and (other := next(self._listed["*" in pattern].overlapping(pattern), "")):
            yield (
                "namespace-claimed-twice",
                f'queue "{queue.name}" lists "{pattern}" and queue "{self._leaf_of[other].name}" '
                f'lists "{other}", so the default queue there depends on their length and names; '
                "list it in one",
            )
