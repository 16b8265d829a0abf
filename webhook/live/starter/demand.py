"""What the pods and workloads that are in a cluster today need of a policy."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import reduce

import msgspec

from webhook.admission.queue_choice import labelled_queue
from webhook.admission.subject import Subject
from webhook.kube.gpu_nodes import GpuNode
from webhook.kube.node import Constraints
from webhook.kube.requests import pod_requests
from webhook.kube.resources import NOTHING, Resources, total
from webhook.live.scan import Evaluated
from webhook.policy.settings import Settings


class Submitter(msgspec.Struct, frozen=True, order=True):
    namespace: str
    queue_label: str  # empty for pods that name no queue


class Demand(msgspec.Struct, frozen=True):
    """GPUs are in thousandths."""

    quotas: dict[Submitter, Resources]  # by model too, where there are models
    largest_pod: int
    broken_rules: dict[str, set[str]]  # by rule id, the namespaces that break it


def demand_of(found: Iterable[Evaluated], nodes: Sequence[GpuNode], settings: Settings) -> Demand:
    """`found` was evaluated with no queues, so any queue label is the author's own."""
    models = _NodeModels(nodes, settings)
    workloads: dict[tuple[Submitter, str], _WorkloadDemand] = defaultdict(_WorkloadDemand)
    broken_rules: dict[str, set[str]] = defaultdict(set)
    largest_pod = 0
    for each in found:
        for violation in each.decision.violations:
            broken_rules[violation.rule].add(each.namespace)
        for subject in each.decision.subjects:
            label = labelled_queue(subject.facts.owners, subject.pod.metadata.labels)
            if label or subject.request.gpu:
                largest_pod = max(largest_pod, subject.request.gpu)
                workload = workloads[Submitter(each.namespace, label), each.workload.uid]
                workload.add(subject, models, is_template=each.object.kind != "Pod")

    quotas: dict[Submitter, Resources] = {}
    for (submitter, _), workload in workloads.items():
        quotas[submitter] = quotas.get(submitter, NOTHING) + workload.quota()
    for (submitter, _), workload in workloads.items():
        quotas[submitter] = reduce(_at_least, workload.scaled_to_zero, quotas[submitter])
    return Demand(dict(sorted(quotas.items())), largest_pod, dict(broken_rules))


def _at_least(quota: Resources, pod: Resources) -> Resources:
    missing = max((amount - quota[key] for key, amount in pod.items()), default=0)
    return quota + dict.fromkeys(pod, max(missing, 0))


class _NodeModels:
    def __init__(self, nodes: Sequence[GpuNode], settings: Settings) -> None:
        self._settings = settings
        self._nodes = {node.name: node for node in nodes}

    def model_for(self, subject: Subject) -> str:
        """The model of the pod's node, or else of the first node that it could run on."""
        spec = subject.pod.spec
        node = self._nodes.get(spec.node_name)
        if node is None and self._settings.gpu_models and subject.request.gpu:
            constraints = Constraints.of(spec)
            wanted = set(filter(self._settings.accelerators.weight, pod_requests(spec)))
            eligible = (
                each
                for each in self._nodes.values()
                if wanted <= each.resources and constraints.allow(each.name, each.labels, ())
            )
            node = next(eligible, None)
        return self._settings.model_of(node.labels if node else {})


class _WorkloadDemand:
    """A workload needs what its pods hold, or what its replicas will hold if that is more."""

    def __init__(self) -> None:
        # One pod of each. It holds nothing, but is denied if it could never fit its quota.
        self.scaled_to_zero: list[Resources] = []
        self._pods = NOTHING
        self._templates: list[Resources] = []
        self._running_model: str | None = None

    def add(self, subject: Subject, models: _NodeModels, *, is_template: bool) -> None:
        bound = bool(subject.pod.spec.node_name) and not is_template
        if subject.preemptible and not bound:
            return  # It waits for idle GPUs, and is never denied for quota.
        model = models.model_for(subject)
        gpus = Resources.of(subject.request.gpu).on_model(model)
        if is_template and subject.replicas:
            self._templates.append(gpus * subject.replicas)
        elif is_template:
            self.scaled_to_zero.append(gpus)
        else:
            self._pods += gpus
            self._running_model = model

    def quota(self) -> Resources:
        templates = total(self._templates)
        if self._running_model is None:
            return templates
        missing = max(0, templates.gpu - self._pods.gpu)
        return self._pods + Resources.of(missing).on_model(self._running_model)
