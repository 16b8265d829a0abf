"""GPU models that overlap, and quotas by model that cannot be honoured."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations

import msgspec

from webhook.kube.resources import MODEL, UNBOUNDED, describe
from webhook.messages import some
from webhook.policy.entries import PolicyEntry
from webhook.policy.gpu_models import GpuModel
from webhook.policy.lint.finding import LintFinding
from webhook.policy.policy_set import PolicySet
from webhook.policy.tree import Queue, QueueTree


class QuotaProblem(msgspec.Struct, frozen=True):
    queue: str  # one whose document could fix it
    check: str
    message: str
    fix: str


def findings(entries: Sequence[PolicyEntry], policies: PolicySet) -> Iterator[LintFinding]:
    """With no nodes to look at, a model's GPUs are known only from its `capacity`."""
    by_key, models = {entry.key: entry for entry in entries}, policies.settings.gpu_models
    gpus = {each.name: each.capacity for each in models if each.capacity is not None}
    for problem in quota_problems(policies.queues, gpus):
        entry, message = by_key["Queue", problem.queue], f"{problem.message}; {problem.fix}"
        yield LintFinding.at(entry, ("spec", "resources", "gpu"), problem.check, message)
    for entry in (each for each in entries if each.kind == "Settings"):
        for index, message in _overlaps(models):
            yield LintFinding.at(entry, ("spec", "gpuModels", index), "models-overlap", message)


def quota_problems(
    tree: QueueTree, gpus: Mapping[str, int], parent: Queue | None = None
) -> Iterator[QuotaProblem]:
    """`gpus` has the thousandths of each model whose size is known."""
    below = list(_quota_holders(tree, parent))
    by_model = [queue for queue in below if queue.has_model_quotas]
    of_any_model = [queue for queue in below if not queue.has_model_quotas and queue.quota.gpu]
    any_model_quota = sum(queue.quota.gpu for queue in of_any_model)
    promises: dict[str, dict[str, int]] = {}
    for queue in by_model:
        for key, quota in queue.quota.items():
            if key.startswith(MODEL) and 0 < quota < UNBOUNDED:
                promises.setdefault(key, {})[queue.name] = min(quota, queue.quota.gpu)

    at_risk = []
    for key, holders in promises.items():
        promised = sum(holders.values())
        available = parent.quota[key] if parent else gpus.get(key.removeprefix(MODEL))
        if available is not None and promised > available:
            yield QuotaProblem(
                next(iter(holders)),
                "children-above-parent" if parent else "model-oversubscribed",
                f"the quotas of {some(holders)} add up to {describe(key, promised)}, but "
                + (f'queue "{parent.name}" has' if parent else "the cluster has")
                + f" only {describe(key, available)}",
                "lower them" if parent else "lower them, or raise the model's capacity",
            )
        if available is None or promised + any_model_quota > available:
            at_risk.append(key.removeprefix(MODEL))
    models = some(at_risk)
    for queue in of_any_model if at_risk else ():
        yield QuotaProblem(
            queue.name,
            "queue-without-models",
            f'queue "{queue.name}" has no `models`, so its quota can take the {models} GPUs that '
            "other queues are guaranteed",
            "split its quota by model, under resources.gpu.models",
        )
    for queue in by_model:
        yield from quota_problems(tree, gpus, queue)


def _quota_holders(tree: QueueTree, parent: Queue | None) -> Iterator[Queue]:
    """The highest queues below `parent` that have models, and the leaves beside them."""
    for child in tree.children(parent):
        if child.is_leaf or child.has_model_quotas:
            yield child
        else:
            yield from _quota_holders(tree, child)


def _overlaps(models: Sequence[GpuModel]) -> Iterator[tuple[int, str]]:
    """Only where one selector has all of another's terms is an overlap certain."""
    for (_, first), (index, second) in combinations(enumerate(models), 2):
        if set(first.selector) <= set(second.selector):
            yield (
                index,
                f'model "{second.name}" can have no node, because "{first.name}" comes first and '
                "matches them all; correct a nodeSelector",
            )
        elif set(second.selector) <= set(first.selector):
            yield (
                index,
                f'model "{second.name}" also matches every node of "{first.name}", so a pod that '
                "is given it may run on those; correct a nodeSelector",
            )
