"""Workloads of any kind. Their pod templates are found by shape, not from a list of kinds."""

from collections.abc import Iterator
from typing import Any

import msgspec

from webhook.kube.meta import Json, Metadata, Object, Owner, OwnerReference, group_of, without_nulls
from webhook.kube.names import GROUP

# What the controller of a kind puts between it and its pods, for rules that match on owners.
_BETWEEN = {
    "apps/Deployment": ["apps/ReplicaSet"],
    "batch/CronJob": ["batch/Job"],
    "jobset.x-k8s.io/JobSet": ["batch/Job"],
    "kubeflow.org/Notebook": ["apps/StatefulSet"],
    "leaderworkerset.x-k8s.io/LeaderWorkerSet": ["apps/StatefulSet"],
    "ray.io/RayJob": ["ray.io/RayCluster"],
    "ray.io/RayService": ["ray.io/RayCluster"],
    "serving.knative.dev/Service": ["apps/Deployment", "apps/ReplicaSet"],
    "serving.kserve.io/InferenceService": ["apps/Deployment", "apps/ReplicaSet"],
}
# Their controllers assemble the pods, so a template in the file is at most a part of one.
_ASSEMBLED = {
    "argoproj.io/CronWorkflow",
    "argoproj.io/Workflow",
    "serving.kserve.io/InferenceService",
    "sparkoperator.k8s.io/ScheduledSparkApplication",
    "sparkoperator.k8s.io/SparkApplication",
    "trainer.kubeflow.org/TrainJob",
}

Path = tuple[str | int, ...]


class Template(msgspec.Struct, frozen=True):
    path: Path  # of the pod spec
    metadata: Json
    spec: Json
    replicas: int  # how many of its pods exist at once
    holder: Json  # the object that holds the template, such as a Job's spec


class Workload(msgspec.Struct, frozen=True):
    api_version: str
    kind: str
    metadata: Metadata
    document: Json
    templates: tuple[Template, ...]

    @classmethod
    def of(cls, document: Json) -> "Workload":
        document = without_nulls(document)
        head = msgspec.convert(document, Object)
        templates = tuple(_templates(document.get("spec"), ("spec",), [document], 1))
        return cls(head.api_version, head.kind, head.metadata, document, templates)

    @property
    def title(self) -> str:
        return f'{self.kind} "{self.metadata.display_name}"'

    @property
    def is_pod(self) -> bool:
        return self.kind == "Pod" and not group_of(self.api_version)

    @property
    def as_owner(self) -> Owner:
        own = self.metadata
        return OwnerReference(self.api_version, self.kind, own.display_name, own.uid).as_owner(
            own.labels
        )

    @property
    def pod_owners(self) -> tuple[Owner, ...]:
        """The chain that its pods will have, top first."""
        top = self.as_owner
        between = (each.split("/") for each in _BETWEEN.get(top.group_kind, ()))
        return (top, *(Owner(group, kind, top.name) for group, kind in between))

    @property
    def hides_pods(self) -> bool:
        """Whether it makes pods that its document does not spell out."""
        if self.as_owner.group_kind in _ASSEMBLED:
            return True
        group = group_of(self.api_version)
        custom = "." in group and group != GROUP and not group.endswith(".k8s.io")
        return custom and not self.templates and _describes_container(self.document.get("spec"))


def presumed_owners(reference: OwnerReference) -> tuple[Owner, ...]:
    """The chain where it cannot be read: nearly every ReplicaSet has a Deployment."""
    owner = reference.as_owner()
    if owner.group_kind != "apps/ReplicaSet":
        return (owner,)
    return Owner("apps", "Deployment", owner.name.rpartition("-")[0] or owner.name), owner


def _templates(node: Any, path: Path, above: list[Json], replicas: int) -> Iterator[Template]:
    if isinstance(node, list):
        for index, item in enumerate(node):
            yield from _templates(item, (*path, index), above, replicas)
    elif isinstance(node, dict) and _is_pod_spec(node, path[-1]):
        metadata = above[-1].get("metadata") if path[-1] == "spec" else None
        holder = above[-2] if len(above) > 1 else {}
        replicas *= _workers(holder) if path[-2:] == ("workerTemplate", "spec") else 1
        yield Template(path, metadata if isinstance(metadata, dict) else {}, node, replicas, holder)
    elif isinstance(node, dict):
        for key, item in node.items():
            yield from _templates(item, (*path, key), [*above, node], replicas * _copies(node))


def _is_pod_spec(node: Json, key: str | int) -> bool:
    containers = node.get("containers")
    if not isinstance(containers, list) or not all(isinstance(c, dict) for c in containers):
        return False
    if key in ("spec", "podSpec"):
        return True
    # Some kinds inline a pod spec under a name of their own. Argo's container set is not one.
    return any("image" in each for each in containers) and key != "containerSet"


def _copies(node: Json) -> int:
    if node.get("suspend") is True:
        return 0
    if "parallelism" in node:
        parallelism = _count(node, "parallelism", 1)
        return min(parallelism, _count(node, "completions", parallelism))
    return _count(node, "replicas", 1)


def _workers(holder: Json) -> int:
    """A LeaderWorkerSet's `size` counts the leader, which may have a template of its own."""
    return max(0, _count(holder, "size", 1) - ("leaderTemplate" in holder))


def _count(node: Json, key: str, default: int) -> int:
    text = str(node.get(key))
    return int(text) if text.isdecimal() and len(text) < 12 else default


def _describes_container(node: Any) -> bool:
    if isinstance(node, list):
        return any(map(_describes_container, node))
    if not isinstance(node, dict):
        return False
    sized = isinstance(node.get("limits"), dict) or isinstance(node.get("requests"), dict)
    return sized or "image" in node or any(map(_describes_container, node.values()))
