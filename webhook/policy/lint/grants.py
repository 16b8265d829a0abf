"""Grants that have expired or cannot be used, and budgets that can never be spent."""

from collections.abc import Iterator, Sequence

from webhook.kube.resources import MODEL, UNBOUNDED, describe
from webhook.policy.entries import PolicyEntry
from webhook.policy.grants import QueueGrant
from webhook.policy.lint.finding import LintFinding
from webhook.policy.policy_set import PolicySet
from webhook.policy.tree import QueueTree

_GPU = ("spec", "resources", "gpu")


def findings(
    entries: Sequence[PolicyEntry], policies: PolicySet, now: float
) -> Iterator[LintFinding]:
    trees: dict[float, QueueTree] = {}  # by time, since each is built whole
    for entry in entries:
        if entry.kind != "Queue" or (queue := policies.queues.get(entry.name)) is None:
            continue
        if queue.budget and queue.limit.gpu <= queue.quota.gpu and not queue.has_model_quotas:
            message = (
                f'queue "{queue.name}" can never be above its quota, and a budget counts only '
                "that time; lower the quota, raise the limit, or remove the budget"
            )
            yield LintFinding.at(entry, (*_GPU, "budget"), "budget-never-spent", message)
        for index, written in enumerate(queue.grants):
            grant, path = QueueGrant.of(queue.name, written), (*_GPU, "grants", index)
            if grant.end <= now:
                message = f"{_title(grant)} expired at {written.until}; delete or renew it"
                yield LintFinding.at(entry, (*path, "until"), "expired-grant", message)
            elif queue.parent and grant.model in ("", *policies.queues.gpu_models):
                if (start := max(now, grant.start)) not in trees:
                    trees[start] = policies.queues.at(start)
                for message in _above_parent(grant, trees[start]):
                    yield LintFinding.at(entry, path, "grant-above-parent", message)


def _above_parent(grant: QueueGrant, tree: QueueTree) -> Iterator[str]:
    """A grant does not raise a quota that a parent states."""
    queue = tree.get(grant.queue)
    assert queue
    assert queue.parent
    for level in queue.parent.path_to_root():
        for key in ("gpu", MODEL + grant.model) if grant.model else ("gpu",):
            quotas = (min(child.quota[key], child.quota.gpu) for child in tree.children(level))
            promised = sum(quota for quota in quotas if quota < UNBOUNDED)
            if promised > (held := min(level.quota[key], level.limit[key])):
                yield (
                    f'with {_title(grant)}, the children of queue "{level.name}" are guaranteed '
                    f"{describe(key, promised)}, but it has only {describe(key, held)}; give it "
                    "the same grant"
                )
                return


def _title(grant: QueueGrant) -> str:
    return f'the grant of {grant.amount} to queue "{grant.queue}"'
