"""Checks of what gpuwarden's ServiceAccount may do."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial

from webhook.cluster.api import ApiError
from webhook.cluster.owners import Owners
from webhook.install import manifests
from webhook.install.registration import NAME
from webhook.kube.names import QUEUE_LABEL
from webhook.kube.pod import Pod
from webhook.live.doctor.context import DoctorContext
from webhook.live.doctor.findings import INSTALL_AGAIN, DoctorFinding, error, ok, warning
from webhook.live.doctor.install import self_managed_secret
from webhook.messages import some


def service_account(context: DoctorContext) -> Iterator[DoctorFinding]:
    if not _has_account(context):
        return
    needs = list(_required_permissions(context))
    with ThreadPoolExecutor(8) as pool:
        granted = list(pool.map(partial(_is_allowed, context), needs))
    lacking = [
        f"{need['verb']} {need['resource']}/{need['subresource']}".rstrip("/")
        for need, allowed in zip(needs, granted, strict=True)
        if not allowed
    ]
    if lacking:
        yield error(f"the ServiceAccount may not {some(lacking)}", INSTALL_AGAIN)
    else:
        yield ok(f"the ServiceAccount has all {len(needs)} permissions that it needs")


def owners(context: DoctorContext) -> Iterator[DoctorFinding]:
    if not _has_account(context):
        return
    for (group, resource), namespaces in sorted(_owner_resources(context).items()):
        read = {"verb": "get", "group": group, "resource": resource}
        if refused := [n for n in namespaces if not _is_allowed(context, read | {"namespace": n})]:
            name = f"{resource}.{group}" if group else resource
            yield warning(
                f"gpuwarden lacks `get` on {name}, which own GPU pods in {some(refused)}. Their "
                "labels and owners are ignored, and no exclude or exception matches them",
                f'Add {{"{group}": [{resource}]}} to the chart\'s ownerResources.',
            )
    yield ok("gpuwarden can read the owners of all GPU pods")


def _owner_resources(context: DoctorContext) -> dict[tuple[str, str], set[str]]:
    """By API group and resource, the namespaces in which that kind owns a GPU pod."""
    by_owner = {
        (pod.metadata.namespace, pod.metadata.owner): pod.metadata
        for pod in context.pods
        if pod.metadata.namespace not in context.exempt and _uses_gpus(context, pod)
    }
    reader, found = Owners(context.api), dict[tuple[str, str], set[str]]()
    for (namespace, _), metadata in by_owner.items():
        for owner in reader.chain(namespace, metadata)[0]:
            with suppress(ApiError):  # The cluster has no such kind.
                path = context.api.resource_path(owner.api_version, owner.kind)
                found.setdefault((owner.group, path.rpartition("/")[2]), set()).add(namespace)
    return found


def _uses_gpus(context: DoctorContext, pod: Pod) -> bool:
    containers = (*pod.spec.init_containers, *pod.spec.containers)
    names = (name for each in containers if each.resources for name in each.resources.limits)
    queued_claims = bool(pod.spec.resource_claims) and QUEUE_LABEL in pod.metadata.labels
    return queued_claims or any(map(context.policies.settings.accelerators.weight, names))


def _has_account(context: DoctorContext) -> bool:
    """A server outside the cluster may have none, and acts as a user that we cannot know."""
    return bool(context.api.find(f"/api/v1/namespaces/{context.namespace}/serviceaccounts/{NAME}"))


def _required_permissions(context: DoctorContext) -> Iterator[dict[str, str]]:
    """What the install's own roles grant."""
    secret = self_managed_secret(context)
    for role in manifests.permissions():
        for rule in role.get("rules", ()) if role["metadata"]["name"] == NAME else ():
            group, name = rule["apiGroups"][0], rule.get("resourceNames", [""])[0]
            is_secret = rule["resources"] == ["secrets"]
            if not secret and (is_secret or group == "admissionregistration.k8s.io"):
                continue
            where = {
                "group": group,
                "namespace": context.namespace if role["kind"] == "Role" else "",
                "name": secret if secret and is_secret else name,
            }
            for resource, _, subresource in (each.partition("/") for each in rule["resources"]):
                for verb in rule["verbs"]:
                    yield where | {"verb": verb, "resource": resource, "subresource": subresource}


def _is_allowed(context: DoctorContext, attributes: dict[str, str]) -> bool:
    group = f"system:serviceaccounts:{context.namespace}"
    spec = {
        "user": f"system:serviceaccount:{context.namespace}:{NAME}",
        "groups": [group, "system:serviceaccounts", "system:authenticated"],
        "resourceAttributes": attributes,
    }
    path = "/apis/authorization.k8s.io/v1/subjectaccessreviews"
    return bool(context.api.create(path, {"spec": spec})["status"]["allowed"])
