"""People with the `edit` role, and what their pods are charged to."""

from tests.cluster.builders import document, queue
from webhook.kube.names import USER_ANNOTATION

_RBAC = "rbac.authorization.k8s.io"


def per_user(name, quota, limit, **spec):
    limited = queue(name, quota, **spec)
    limited["spec"]["resources"]["gpu"]["perUser"] = {"limit": limit}
    return limited


def user_of(stored):
    return stored["metadata"].get("annotations", {}).get(USER_ANNOTATION)


def people(cluster, *names):
    """For each, a function like `cluster.kubectl` that acts as that person."""
    role = {"apiGroup": _RBAC, "kind": "ClusterRole", "name": "edit"}
    subjects = [{"apiGroup": _RBAC, "kind": "User", "name": name} for name in names]
    cluster.apply(document(f"{_RBAC}/v1", "RoleBinding", "people", roleRef=role, subjects=subjects))

    def kubectl_as(name):
        return lambda *arguments, **options: cluster.kubectl(f"--as={name}", *arguments, **options)

    first = kubectl_as(names[0])
    cluster.wait_for(lambda: not first("auth", "can-i", "create", "pods", check=False).returncode)
    return [kubectl_as(name) for name in names]
