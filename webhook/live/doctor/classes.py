"""Checks of the priority classes, and of the pods that have none."""

from collections.abc import Iterator

from webhook.kube.priority import PriorityClass, PriorityClasses
from webhook.live.doctor.context import DoctorContext
from webhook.live.doctor.findings import INSTALL_AGAIN, DoctorFinding, error, ok, warning
from webhook.messages import some
from webhook.policy.documents import Priority
from webhook.policy.loading import load_folder

_CLASSES = "/apis/scheduling.k8s.io/v1/priorityclasses"


def classes(context: DoctorContext) -> Iterator[DoctorFinding]:
    existing = PriorityClasses.of(context.api.list(_CLASSES, PriorityClass))
    values, threshold = existing.values, context.policies.settings.non_preemptible_from
    defaults = {
        rule.id: rule.action.default
        for rule in context.policies.rules
        if isinstance(rule.action, Priority) and rule.action.default
    }
    for rule, name in defaults.items():
        if name not in values:
            yield error(
                f"rule {rule} gives the class {name}, which does not exist",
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
    if given := [(shipped | values).get(name, 0) for name in defaults.values()]:
        yield from _outranked_pods(context, max(given), existing.global_default)
    if present:
        yield ok(", ".join(f"{name} {value}" for name, value in present.items()))


def _outranked_pods(
    context: DoctorContext, highest: int, global_default: str
) -> Iterator[DoctorFinding]:
    outranked = [
        f"{pod.metadata.namespace}/{pod.metadata.name}"
        for pod in context.pods
        if pod.spec.priority_class_name in ("", global_default)
        and (pod.spec.priority or 0) < highest
        and pod.spec.node_name
    ]
    if outranked:
        yield warning(
            f"pods with gpuwarden's classes outrank the classless pods {some(outranked)}, so the "
            "scheduler may preempt those when their node is short of CPU or memory",
            f"Give the ones that matter, such as monitoring, a PriorityClass above {highest}.",
        )
