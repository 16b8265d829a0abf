"""Workloads of any kind. Their pod templates are found by shape, not from a list of kinds."""

import re
from collections.abc import Iterator
from typing import Any

import msgspec

from webhook.kube.meta import Json, Metadata, Object, Owner, OwnerReference, group_of, without_nulls
from webhook.kube.names import GROUP
from webhook.kube.replicas import SpecPath, replicas_of

_DEPLOYMENT = ["apps/Deployment", "apps/ReplicaSet"]
# The owners that a kind's controller puts between it and its pods, for rules that match on owners.
_INTERMEDIATE_OWNERS = {
    "apps.openshift.io/DeploymentConfig": ["/ReplicationController"],
    "apps/Deployment": ["apps/ReplicaSet"],
    "argoproj.io/Rollout": ["apps/ReplicaSet"],
    "batch/CronJob": ["batch/Job"],
    "jobset.x-k8s.io/JobSet": ["batch/Job"],
    "kubeflow.org/Notebook": ["apps/StatefulSet"],
    "leaderworkerset.x-k8s.io/LeaderWorkerSet": ["apps/StatefulSet"],
    "ray.io/RayJob": ["ray.io/RayCluster"],
    "ray.io/RayService": ["ray.io/RayCluster"],
    "serving.knative.dev/Service": _DEPLOYMENT,
    "serving.kserve.io/InferenceService": _DEPLOYMENT,
    "serving.kserve.io/LLMInferenceService": _DEPLOYMENT,
}
# Their controllers assemble the pods, so a template in the file is at most a part of one.
_PARTIAL_TEMPLATES = {
    "argoproj.io/CronWorkflow",
    "argoproj.io/Workflow",
    "serving.kserve.io/InferenceService",
    "sparkoperator.k8s.io/ScheduledSparkApplication",
    "sparkoperator.k8s.io/SparkApplication",
    "trainer.kubeflow.org/TrainJob",
}
# These create pods even when they only name a preset, a chart or another object.
_BY_REFERENCE = {
    "argoproj.io/Application",
    "argoproj.io/ApplicationSet",
    "argoproj.io/Rollout",
    "helm.cattle.io/HelmChart",
    "helm.toolkit.fluxcd.io/HelmRelease",
    "kaito.sh/InferenceSet",
    "kaito.sh/Workspace",
    "kustomize.toolkit.fluxcd.io/Kustomization",
    "serving.kserve.io/LLMInferenceService",
    "tekton.dev/PipelineRun",
    "tekton.dev/TaskRun",
}
# Other workloads start from their templates. They have no pods of their own.
_TEMPLATE_ONLY = {
    "serving.kserve.io/ClusterServingRuntime",
    "serving.kserve.io/LLMInferenceServiceConfig",
    "serving.kserve.io/ServingRuntime",
    "trainer.kubeflow.org/ClusterTrainingRuntime",
    "trainer.kubeflow.org/TrainingRuntime",
}
# Fields by which a custom resource describes a container, or the hardware for one.
_CONTAINER_FIELD = re.compile(
    r"image|containers|instanceType|resourceProfile|(num_?)?gpus?(Count|Limit|Type)?", re.I
)


class Template(msgspec.Struct, frozen=True):
    path: SpecPath  # of the pod spec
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
        templates = tuple(_templates(document.get("spec"), ("spec",), [document]))
        if f"{group_of(head.api_version)}/{head.kind}" in _TEMPLATE_ONLY:
            templates = tuple(msgspec.structs.replace(each, replicas=0) for each in templates)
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
        return OwnerReference(self.api_version, self.kind, own.display_name, own.uid).as_owner(own)

    @property
    def pod_owners(self) -> tuple[Owner, ...]:
        """The owners that its pods will have, top first."""
        top = self.as_owner
        between = (each.split("/") for each in _INTERMEDIATE_OWNERS.get(top.group_kind, ()))
        return (top, *(Owner(group, kind, top.name) for group, kind in between))

    @property
    def hides_pods(self) -> bool:
        """Whether it may create pods for which its document has no complete template."""
        own = self.as_owner
        if own.group_kind in _PARTIAL_TEMPLATES:
            return True
        if self.templates:
            return "baseRefs" in self.document.get("spec", ())  # KServe merges those in.
        custom = "." in own.group and own.group != GROUP and not own.group.endswith(".k8s.io")
        body = [part for key, part in self.document.items() if key not in ("metadata", "status")]
        return own.group_kind in _BY_REFERENCE or (
            (custom or self.kind == "Template")  # OpenShift's was once in the core group.
            and self.kind != "Queue"
            and _describes_container(body)
        )


def presumed_owners(reference: OwnerReference) -> tuple[Owner, ...]:
    """A pod's likely owners, without a cluster: nearly every ReplicaSet has a Deployment."""
    owner = reference.as_owner()
    if owner.group_kind != "apps/ReplicaSet":
        return (owner,)
    return Owner("apps", "Deployment", owner.name.rpartition("-")[0] or owner.name), owner


def _templates(node: Any, path: SpecPath, above: list[Json]) -> Iterator[Template]:
    if isinstance(node, list):
        for index, item in enumerate(node):
            yield from _templates(item, (*path, index), above)
    elif isinstance(node, dict) and _is_pod_spec(node, path[-1]):
        holder = above[-2] if len(above) > 1 else {}
        replicas = replicas_of(path, [*above[1:], node])
        yield Template(path, _pod_metadata(node, path[-1], above[-1]), node, replicas, holder)
    elif isinstance(node, dict):
        for key, item in node.items():
            yield from _templates(item, (*path, key), [*above, node])


def _is_pod_spec(node: Json, key: str | int) -> bool:
    containers = node.get("containers")
    if not isinstance(containers, list) or not all(isinstance(c, dict) for c in containers):
        return False
    if key in ("spec", "podSpec", "template", "worker"):
        return True
    # Some kinds inline a pod spec under a name of their own. Argo's container set is not one.
    return any("image" in each for each in containers) and key != "containerSet"


def _pod_metadata(pod_spec: Json, key: str | int, parent: Json) -> Json:
    if key == "spec":
        metadata = parent.get("metadata")
        return metadata if isinstance(metadata, dict) else {}
    # A kind that inlines a pod spec has the pod's labels in it or beside it.
    fields = parent | pod_spec
    return {k: fields[k] for k in ("labels", "annotations") if isinstance(fields.get(k), dict)}


def _describes_container(node: Any) -> bool:
    if isinstance(node, list):
        return any(map(_describes_container, node))
    if not isinstance(node, dict):
        return False
    sized = isinstance(node.get("limits"), dict) or isinstance(node.get("requests"), dict)
    named = any(map(_CONTAINER_FIELD.fullmatch, node))
    return sized or named or any(map(_describes_container, node.values()))
