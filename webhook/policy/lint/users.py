"""Limits per user, and rules that set the queue, that would not do what their author expects."""

from collections.abc import Iterator, Sequence

from webhook.kube.resources import UNBOUNDED, USER, describe
from webhook.policy.documents import PolicySpec, QueueSpec, RuleSpec
from webhook.policy.entries import PolicyEntry
from webhook.policy.lint.finding import LintFinding
from webhook.policy.policy_set import PolicySet
from webhook.policy.settings import Settings
from webhook.policy.tree import Queue, QueueTree

_PATH = ("spec", "resources", "gpu", "perUser")
_ANY_USER = f"{USER}*"


def findings(entries: Sequence[PolicyEntry], policies: PolicySet) -> Iterator[LintFinding]:
    for entry in entries:
        queue = policies.queues.get(entry.name) if isinstance(entry.spec, QueueSpec) else None
        if queue and queue.limit[_ANY_USER] < UNBOUNDED:
            for check, message in _of_queue(queue, policies.settings):
                yield LintFinding.at(entry, _PATH, check, message)
        rules = entry.spec.rules if isinstance(entry.spec, PolicySpec) else ()
        for index, rule in enumerate(rules):
            if message := _unusable_default_queue(rule, policies.queues):
                path = ("spec", "rules", index, "queue", "default")
                yield LintFinding.at(entry, path, "unusable-default-queue", message)


def _unusable_default_queue(rule: RuleSpec, tree: QueueTree) -> str:
    """A message if the rule sends pods to a queue that would deny them, or else ""."""
    if not rule.queue or (queue := tree.get(rule.queue.default)) is None:
        return ""
    if not queue.is_leaf:
        return f'only the children of queue "{queue.name}" take pods; name one of them'
    match = rule.match
    if rule.exclude or match.namespace_selector or match.expression:
        return ""  # These may leave out any namespace.
    listed = (name for other in tree for name in other.namespaces)
    # A pattern, read as a name, is allowed only by a pattern that is at least as wide.
    for name in match.namespaces or ("*", *listed):
        if not tree.access(name).allows(queue):
            return (
                f'the rule matches namespace "{name}", whose pods may not use queue '
                f'"{queue.name}" and would be denied; list it in the queue\'s namespaces, or '
                "narrow the rule's"
            )
        if "*" in queue.namespaces and not queue.parent:
            break
    return ""


def _of_queue(queue: Queue, settings: Settings) -> Iterator[tuple[str, str]]:
    if not settings.annotate_workloads:
        message = (
            f'queue "{queue.name}" has a limit per user, but the user of a Job or any other '
            "workload is unknown, so each workload gets a limit of its own; set "
            "users.annotateWorkloads: true in the Settings"
        )
        yield "unknown-users", message
    if queue.limit.gpu <= (per_user := queue.limit[_ANY_USER]) and per_user and not queue.grants:
        message = (
            f'queue "{queue.name}" allows each user {describe("gpu", per_user)}, but is itself '
            f"limited to {describe('gpu', queue.limit.gpu)}, so one user can take it all"
        )
        yield "per-user-too-high", message
