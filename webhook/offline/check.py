"""What would happen to some manifests, applied in order to an empty cluster."""

import time
from collections.abc import Sequence
from pathlib import Path

import msgspec

from webhook.admission.dry_run import DryRun
from webhook.kube.meta import group_of
from webhook.kube.names import GROUP
from webhook.kube.resources import ONE_GPU
from webhook.offline.explain import Explanation, explanation_of
from webhook.offline.pretend_cluster import Applied, PretendCluster
from webhook.policy.assembly import assemble
from webhook.policy.entries import key_of
from webhook.policy.loading import checked_entries, folder_entries
from webhook.policy.source import Document


class PodResult(msgspec.Struct, frozen=True, rename="camel"):
    priority_class: str | None
    queue: str | None
    gpus: float
    replicas: int
    explanation: Explanation | msgspec.UnsetType = msgspec.UNSET


class ViolationResult(msgspec.Struct, frozen=True):
    rule: str
    message: str
    source: str


class Result(msgspec.Struct, frozen=True):
    """One entry of `check -o json`."""

    kind: str
    name: str
    namespace: str
    source: str
    allowed: bool
    warnings: list[str]
    violations: list[ViolationResult]
    pods: list[PodResult]


def check(documents: Sequence[Document], folder: Path | None, namespace: str) -> list[Applied]:
    """Queues and policies among the documents count as applied first, over the folder's."""
    entries = folder_entries(folder)
    shipped = assemble(folder_entries(None) if folder else entries)
    ours = [each for each in documents if group_of(str(each.data.get("apiVersion"))) == GROUP]
    if ours:
        names = {key_of(each.data) for each in ours}
        entries = checked_entries([*(e.document for e in entries if e.key not in names), *ours])
    policies = assemble(entries) if folder or ours else shipped
    cluster = PretendCluster(policies, shipped.classes, time.time(), namespace)
    for document in documents:
        cluster.learn(document)
    return [applied for document in documents if (applied := cluster.apply(document))]


def result_of(applied: Applied, explain: bool = False) -> Result:
    workload, decision = applied.workload, applied.decision
    unjudged = f'namespace "{applied.namespace}" is exempt: gpuwarden never sees its pods.'
    return Result(
        kind=workload.kind,
        name=workload.metadata.display_name,
        namespace=applied.namespace,
        source=applied.document.where(),
        allowed=decision.allowed,
        warnings=[unjudged] if applied.exempt else list(decision.warnings),
        violations=[ViolationResult(v.rule, v.message, v.source) for v in decision.denials],
        pods=[_pod_result(pod, applied, explain) for pod in applied.pods],
    )


def _pod_result(pod: DryRun, applied: Applied, explain: bool) -> PodResult:
    subject, exempt = pod.subject, applied.exempt
    own_class = pod.submitted["spec"].get("priorityClassName")
    whole, part = divmod(subject.request.gpu, ONE_GPU)
    return PodResult(
        priority_class=(own_class if exempt else subject.priority_class) or None,
        queue=subject.queue.name if subject.queue and not exempt else None,
        gpus=subject.request.gpu / ONE_GPU if part else whole,
        replicas=subject.replicas,
        explanation=explanation_of(pod, applied.decision)
        if explain and not exempt
        else msgspec.UNSET,
    )
