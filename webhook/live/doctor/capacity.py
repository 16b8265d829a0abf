"""Compares what the queues are guaranteed with the GPUs that the nodes have."""

from collections import Counter
from collections.abc import Iterator

from webhook.cluster.configmap_store import status_store
from webhook.kube.names import OTHER_MODEL
from webhook.kube.resources import MODEL, ONE_GPU, UNBOUNDED, describe, format_amount
from webhook.live.doctor.context import DoctorContext
from webhook.live.doctor.findings import DoctorFinding, ok, warning
from webhook.messages import some
from webhook.policy.lint.models import quota_problems


def quotas(context: DoctorContext) -> Iterator[DoctorFinding]:
    tree, settings = context.policies.queues, context.policies.settings
    on_nodes = sum(node.gpus for node in context.gpu_nodes) * ONE_GPU
    by_model = _gpus_by_model(context).values()
    capacity = max(on_nodes, settings.capacity or 0, sum(by_model))
    for parent in (queue for queue in tree if not queue.is_leaf):
        guaranteed = sum(child.quota.gpu for child in tree.children(parent))
        if parent.quota.gpu < min(guaranteed, UNBOUNDED):
            yield warning(
                f"the children of {parent.name} are guaranteed {_gpus(guaranteed)}, "
                f"but it has a quota of {_gpus(parent.quota.gpu)}",
                "Raise its quota, or lower theirs.",
            )
    total = sum(root.quota.gpu for root in tree.children(None))
    message = f"the queues are guaranteed {_gpus(total)}, and the cluster has {_gpus(capacity)}"
    if capacity and total > capacity:
        yield warning(message, "Lower the quotas. With an autoscaler, set the Settings' capacity.")
    elif capacity:
        yield ok(message)


def models(context: DoctorContext) -> Iterator[DoctorFinding]:
    defined = context.policies.settings.gpu_models
    if not defined:
        return
    nodes_by_match: dict[tuple[str, ...], list[str]] = {}
    for node in context.gpu_nodes:
        matching = tuple(model.name for model in defined if model.selects(node.labels))
        nodes_by_match.setdefault(matching, []).append(node.name)
    for matching, nodes in nodes_by_match.items():
        if not matching:
            yield warning(
                f"no GPU model matches {some(nodes)}, so their GPUs count as `{OTHER_MODEL}`",
                "Add their model to gpuModels in the Settings.",
            )
        elif len(matching) > 1:
            yield warning(
                f"the GPU models {some(matching)} each match {some(nodes)}, "
                f"whose GPUs count as {matching[0]}",
                "Change the models' nodeSelector, so that each node matches one.",
            )
    for model in defined:
        if model.capacity is None and not any(model.name in each for each in nodes_by_match):
            yield warning(
                f"no node is of the GPU model {model.name}",
                "Correct its nodeSelector. If an autoscaler adds its nodes, set its capacity.",
            )
    gpus = _gpus_by_model(context)
    for problem in quota_problems(context.policies.queues, gpus):
        yield warning(problem.message, f"{problem.fix[0].upper()}{problem.fix[1:]}.")
    yield ok(", ".join(f"{model.name} {gpus[model.name] // ONE_GPU}" for model in defined))


def fragmentation(context: DoctorContext) -> Iterator[DoctorFinding]:
    status = status_store(context.api, context.namespace).read()
    if status is None or not status.gpus:
        return
    settings = context.policies.settings
    pools = [(each.name, each.free_gpus, each.most_free_on_a_node) for each in status.models]
    for model, free, most in [("", status.free_on_nodes, status.most_free_on_a_node), *pools]:
        nodes = (n for n in context.gpu_nodes if model in ("", settings.model_of(n.labels)))
        largest = max((node.gpus for node in nodes), default=0)
        message = f"{describe(MODEL + model if model else 'gpu', free)} free"
        message += f", at most {format_amount('gpu', most)} on one node"
        # Rounded up as the node's size is, since a node's MIG slices add up to a little less.
        if -(-most // ONE_GPU) < largest <= free // ONE_GPU:
            yield warning(
                f"{message}, so a pod of {largest} GPUs has to wait or evict",
                "Restart the small pods on nearly empty nodes, and they are packed together."
                if settings.packing
                else "Set packing.enabled in the Settings, and restart the small pods.",
            )
        elif largest:
            yield ok(message)


def _gpus_by_model(context: DoctorContext) -> dict[str, int]:
    """In thousandths: what its nodes have, or what an autoscaler may add up to."""
    settings, on_nodes = context.policies.settings, Counter[str]()
    for node in context.gpu_nodes:
        on_nodes[settings.model_of(node.labels)] += node.gpus * ONE_GPU
    gpus = {each.name: max(on_nodes[each.name], each.capacity or 0) for each in settings.gpu_models}
    return gpus | {OTHER_MODEL: on_nodes[OTHER_MODEL]}


def _gpus(amount: int) -> str:
    return "any number of GPUs" if amount >= UNBOUNDED else describe("gpu", amount)
