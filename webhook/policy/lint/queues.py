"""Quotas that cannot be honoured, and namespaces whose queue is a matter of luck."""

from collections.abc import Iterator, Sequence

from webhook.kube.resources import RESOURCES, UNBOUNDED, Resource, describe
from webhook.policy.entries import PolicyEntry
from webhook.policy.lint.finding import LintFinding
from webhook.policy.patterns import any_matches
from webhook.policy.tree import Queue, QueueTree


def findings(entries: Sequence[PolicyEntry], tree: QueueTree) -> Iterator[LintFinding]:
    claims: list[tuple[str, Queue]] = []
    for entry in entries:
        if entry.kind == "Queue" and (queue := tree.get(entry.name)):
            for resource in RESOURCES:
                for check, message in _bounds(entry, queue, resource, tree):
                    yield LintFinding.at(entry, ("spec", "resources", resource), check, message)
            for index, pattern in enumerate(queue.namespaces):
                for check, message in _claim(queue, pattern, claims):
                    yield LintFinding.at(entry, ("spec", "namespaces", index), check, message)
            claims += [(pattern, queue) for pattern in queue.namespaces if queue.is_leaf]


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


def _claim(
    queue: Queue, pattern: str, claims: list[tuple[str, Queue]]
) -> Iterator[tuple[str, str]]:
    for level in queue.path_to_root():
        if level.namespaces and not any(_overlap(pattern, each) for each in level.namespaces):
            yield (
                "namespace-outside-parent",
                f'"{pattern}" can never use queue "{queue.name}", because "{level.name}" above it '
                "does not list it; add it there",
            )
    for other, rival in claims if queue.is_leaf else ():
        # An exact name beats a pattern, so that pair is a choice and not a clash.
        if ("*" in pattern) == ("*" in other) and _overlap(pattern, other):
            yield (
                "namespace-claimed-twice",
                f'queue "{queue.name}" lists "{pattern}" and queue "{rival.name}" lists "{other}", '
                "so the default queue there depends on their spelling; list it in one",
            )
            return


def _overlap(one: str, other: str) -> bool:
    """Whether some name matches both."""
    if "*" not in one or "*" not in other:
        return any_matches((one,), other) or any_matches((other,), one)
    (start, *_, end), (other_start, *_, other_end) = one.split("*"), other.split("*")
    starts_agree = start.startswith(other_start) or other_start.startswith(start)
    return starts_agree and (end.endswith(other_end) or other_end.endswith(end))
