"""The patch for a new pod. It never refuses: validation finds the same problems, and does."""

from collections import defaultdict

import msgspec

from webhook.admission.actions import MUTATIONS
from webhook.admission.matching import mutating_rules
from webhook.admission.resolve import resolve
from webhook.admission.subject import Subject
from webhook.kube import patch
from webhook.kube.names import CLAIMED_ANNOTATION, GATE, QUEUE_LABEL
from webhook.kube.patch import Operation
from webhook.kube.pod import Gate, Pod
from webhook.kube.requests import pod_requests
from webhook.policy.documents import Action


def mutate_pod(subject: Subject) -> list[Operation]:
    """Touches only what a rule owns, and gives our own output an empty patch."""
    resolve(subject, stored=False)
    if subject.unmeasurable:
        return []
    by_rules = _rule_changes(subject)
    _recount(subject, by_rules)
    return [*_stamps(subject), *_class_change(subject), *by_rules, *_gate(subject)]


def _rule_changes(subject: Subject) -> list[Operation]:
    actions: dict[type[Action], list[Action]] = defaultdict(list)
    for rule in mutating_rules(subject, lambda action: type(action) in MUTATIONS):
        actions[type(rule.action)].append(rule.action)
    return [step for kind, each in actions.items() for step in MUTATIONS[kind](each, subject)]


def _recount(subject: Subject, operations: list[Operation]) -> None:
    """Default requests can make a pod one that its queue meters."""
    if operations and subject.queue and not subject.metered:
        spec = msgspec.convert(patch.applied(subject.object, operations), Pod, strict=False).spec
        accelerators = subject.policies.settings.accelerators
        subject.request = accelerators.amounts(pod_requests(spec), subject.claimed)


def _stamps(subject: Subject) -> list[Operation]:
    metadata, operations = subject.pod.metadata, []
    if subject.queue and not metadata.labels.get(QUEUE_LABEL):
        stamp = {QUEUE_LABEL: subject.queue.name}
        operations += patch.put("/metadata/labels", metadata.labels, stamp)
    claimed = str(subject.claimed)
    if subject.pod.spec.resource_claims and metadata.annotations.get(CLAIMED_ANNOTATION) != claimed:
        stamp = {CLAIMED_ANNOTATION: claimed}
        operations += patch.put("/metadata/annotations", metadata.annotations, stamp)
    return operations


def _class_change(subject: Subject) -> list[Operation]:
    """The API server fills in the new class's number and preemption policy once the old are gone.

    It does so only after a change of name, so they must not be removed otherwise.
    """
    spec, name, classes = subject.pod.spec, subject.priority_class, subject.facts.classes
    if name == spec.priority_class_name or (classes.complete and name not in classes.values):
        return []
    operations = [patch.add("/spec/priorityClassName", name)]
    if spec.priority is not None:
        operations.append(patch.remove("/spec/priority"))
    if spec.preemption_policy:
        operations.append(patch.remove("/spec/preemptionPolicy"))
    return operations


def _gate(subject: Subject) -> list[Operation]:
    spec = subject.pod.spec
    # A gate beside nodeName is invalid, and that error would hide our own explanation.
    if spec.gated or spec.node_name or not subject.needs_gate:
        return []
    return patch.append("/spec/schedulingGates", spec.scheduling_gates, [Gate(GATE)])
