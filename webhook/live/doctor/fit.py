"""Checks that the policy fits the cluster it is in."""

from collections.abc import Iterator
from itertools import product

import msgspec

from webhook.cluster.api import Json
from webhook.kube.node import OUT_OF_SERVICE, Node
from webhook.kube.priority import PriorityClass
from webhook.kube.quantity import thousandths
from webhook.kube.resources import UNBOUNDED, describe
from webhook.kube.selectors import Requirement
from webhook.kube.tolerations import Toleration
from webhook.live.doctor.findings import (
    INSTALL_AGAIN,
    DoctorContext,
    Finding,
    error,
    ok,
    warning,
)
from webhook.messages import some
from webhook.policy.documents import Match, Placement, Priority
from webhook.policy.lint.names import reference_warnings
from webhook.policy.loading import load_folder

_EVERY_GPU_POD = [
    Match(gpu=gpu, queued=queued, metered=metered)
    for gpu, queued, metered in product((None, True), repeat=3)
]


def policies(context: DoctorContext) -> Iterator[Finding]:
    for (kind, name), standing in context.standings.items():
        fix = f"kubectl edit {kind.lower()}.gpuwarden.dev {name}"
        if standing.problem:
            yield error(f"{kind} {name} is not in force as written: {standing.problem}", fix)
        for doubt in (
            reference_warnings(standing.in_force, context.policies) if standing.in_force else ()
        ):
            yield warning(doubt, fix)
    in_force = context.policies
    if not in_force.settings.enforcing:
        yield warning(
            "the mode is Warn: nothing is denied, held or evicted",
            "kubectl patch settings.gpuwarden.dev default --type merge "
            """-p '{"spec": {"mode": "Enforce"}}'""",
        )
    if len(in_force.queues):
        yield ok(f"in force: rules {len(in_force.rules)}, queues {len(in_force.queues)}")
    else:
        yield error(
            "there is no queue for GPU pods to use",
            "Apply one; `gpuwarden init DIR` writes the shipped one. "
            "If the server reads a folder, pass it as --policies.",
        )


def classes(context: DoctorContext) -> Iterator[Finding]:
    listed = list(context.api.list("/apis/scheduling.k8s.io/v1/priorityclasses", PriorityClass))
    values = {each.metadata.name: each.value for each in listed}
    threshold = context.policies.settings.non_preemptible_from
    for rule in context.policies.rules:
        if isinstance(rule.action, Priority) and rule.action.default not in ("", *values):
            yield error(
                f"rule {rule.id} gives the class {rule.action.default}, which does not exist",
                f"Create that PriorityClass, or change the rule. {INSTALL_AGAIN}",
            )
    shipped = {each.metadata.name: each.value for each in load_folder(None).classes}
    present = {name: values[name] for name in shipped if name in values}
    for name, value in present.items():
        if (value >= threshold) != (shipped[name] >= threshold):
            yield warning(
                f"{name} has the value {value}, not {shipped[name]}, which makes it "
                f"{'non-preemptible' if value >= threshold else 'preemptible'}",
                "Set nonPreemptibleFrom in the Settings to suit your classes, or give the "
                "policy's rules other classes.",
            )
    if present:
        yield ok(", ".join(f"{name} {value}" for name, value in present.items()))


def nodes(context: DoctorContext) -> Iterator[Finding]:
    if not context.gpu_nodes:
        yield warning(
            "no node offers a GPU that the policy counts",
            "Install the vendor's device plugin, or name its resource in the Settings' "
            "accelerators. With DRA alone, or an autoscaler at zero, this is expected.",
        )
        return
    placements = {
        rule.id: rule.action
        for rule in context.policies.rules
        if isinstance(rule.action, Placement) and rule.mode == "Enforce"
    }
    for rule in context.policies.rules:
        if rule.id in placements and rule.match in _EVERY_GPU_POD:
            yield from _labels(context.gpu_nodes, rule.id, placements[rule.id])
    tolerations = [
        msgspec.convert(msgspec.to_builtins(each), Toleration)
        for placement in placements.values()
        for each in placement.tolerations
    ]
    yield from _taints(context.gpu_nodes, tolerations)
    gpus = describe("gpu", context.gpus(context.gpu_nodes))
    yield ok(f"{gpus} on {some(node.metadata.name for node in context.gpu_nodes)}")


def quotas(context: DoctorContext) -> Iterator[Finding]:
    tree = context.policies.queues
    capacity = max(context.gpus(context.gpu_nodes), context.policies.settings.capacity or 0)
    for parent in (queue for queue in tree if not queue.is_leaf):
        promised = sum(child.quota.gpu for child in tree.children(parent))
        if parent.quota.gpu < min(promised, UNBOUNDED):
            yield warning(
                f"the children of {parent.name} are guaranteed {_gpus(promised)}, "
                f"but it has a quota of {_gpus(parent.quota.gpu)}",
                "Raise its quota, or lower theirs.",
            )
    promised = sum(root.quota.gpu for root in tree.children(None))
    message = f"the queues are guaranteed {_gpus(promised)}, and the cluster has {_gpus(capacity)}"
    if capacity and promised > capacity:
        yield warning(message, "Lower the quotas. With an autoscaler, set the Settings' capacity.")
    elif capacity:
        yield ok(message)


def native_limits(context: DoctorContext) -> Iterator[Finding]:
    is_gpu = context.policies.settings.accelerators.weight
    for namespace, name, spec in _governed(context, "limitranges"):
        # The API server has already copied a maximum into the default.
        defaults = {
            resource: amount
            for limit in spec.get("limits") or ()
            for resource, amount in limit.get("default", {}).items()
        }
        if given := [key for key, value in defaults.items() if is_gpu(key) and thousandths(value)]:
            yield warning(
                f"LimitRange {namespace}/{name} gives {some(given)} to every container that "
                "asks for none, and the queue is charged for it",
                "Take GPUs out of the LimitRange: a `maximum` rule caps them without that.",
            )
    for namespace, name, spec in _governed(context, "resourcequotas"):
        capped = [key for key in spec.get("hard", {}) if is_gpu(key.removeprefix("requests."))]
        if capped:
            yield warning(
                f"ResourceQuota {namespace}/{name} caps {some(capped)}. It counts waiting pods "
                "too, so it refuses pods that would queue or borrow",
                "Take GPUs out of the ResourceQuota, and give the queue a limit.",
            )
    yield ok("no LimitRange or ResourceQuota meters GPUs")


def _labels(gpu_nodes: list[Node], rule: str, placement: Placement) -> Iterator[Finding]:
    for expression in placement.node_affinity.required:
        requirement = msgspec.convert(msgspec.to_builtins(expression), Requirement)
        unfit = [n.metadata.name for n in gpu_nodes if not requirement.holds_for(n.metadata.labels)]
        if unfit:
            label = f"{expression.key}={next(iter(expression.values), '')}"
            can_label = expression.operator in ("In", "Exists")
            yield (error if len(unfit) == len(gpu_nodes) else warning)(
                f"rule {rule} keeps GPU pods off {some(unfit)}, by the label {expression.key}",
                f"kubectl label node {unfit[0]} {label} --overwrite, or change the rule."
                if can_label
                else "Change the nodes' labels, or the rule.",
            )


def _taints(gpu_nodes: list[Node], tolerations: list[Toleration]) -> Iterator[Finding]:
    barred = [
        (node.metadata.name, taint.key)
        for node in gpu_nodes
        for taint in node.blocking_taints
        if taint.key not in OUT_OF_SERVICE and not any(t.tolerates(taint) for t in tolerations)
    ]
    if barred:
        names, keys = zip(*barred, strict=True)
        yield warning(
            f"no rule tolerates the taint {some(keys)} of {some(names)}",
            "Add it to a placement rule's tolerations, unless pods are to bring their own.",
        )
    untainted = [node.metadata.name for node in gpu_nodes if not node.blocking_taints]
    if untainted and (wanted := next((each for each in tolerations if each.key), None)):
        taint = f"{wanted.key}={wanted.value}:{wanted.effect or 'NoSchedule'}"
        yield warning(
            f"no taint keeps pods without GPUs off {some(untainted)}",
            f"kubectl taint node {untainted[0]} {taint}",
        )


def _governed(context: DoctorContext, resource: str) -> Iterator[tuple[str, str, Json]]:
    for item in context.api.list(f"/api/v1/{resource}"):
        if item["metadata"]["namespace"] not in context.exempt:
            yield item["metadata"]["namespace"], item["metadata"]["name"], item["spec"]


def _gpus(amount: int) -> str:
    return "any number of GPUs" if amount >= UNBOUNDED else describe("gpu", amount)
