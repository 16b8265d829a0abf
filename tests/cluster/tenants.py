"""People who have rights in one namespace only."""

from tests.cluster.builders import document
from webhook.cluster.api import Api, ApiError

_RBAC = "rbac.authorization.k8s.io"
_EVERYTHING = [{"apiGroups": ["*"], "resources": ["*"], "verbs": ["*"]}]


class Tenant:
    """Holds the built-in role `edit`, or with "wildcard" a role that allows everything."""

    def __init__(self, cluster, role):
        self._cluster = cluster
        granted = {"apiGroup": _RBAC, "kind": "ClusterRole", "name": role}
        if role == "wildcard":
            cluster.apply(document(f"{_RBAC}/v1", "Role", role, rules=_EVERYTHING))
            granted["kind"] = "Role"
        account = {"kind": "ServiceAccount", "name": role, "namespace": cluster.namespace}
        cluster.apply(
            document("v1", "ServiceAccount", role),
            document(f"{_RBAC}/v1", "RoleBinding", role, roleRef=granted, subjects=[account]),
        )
        self.username = f"system:serviceaccount:{cluster.namespace}:{role}"
        self.kubeconfig = cluster.plane.kubeconfig_of(cluster.namespace, role)
        self.api = Api.connect(self.kubeconfig)
        cluster.wait_for(self._has_rights)

    def create(self, *documents):
        for each in documents:
            path = self._cluster.path(None, None, each["kind"], each["apiVersion"])
            stored = self.api.create(path, each)
        return stored

    def patch(self, target, change, kind="merge"):
        """`target` is a pod's name, perhaps with "/" and a subresource."""
        return self.api.patch(f"{self._cluster.path(None)}/{target}", change, kind=kind)

    def delete(self, stored):
        where = stored["metadata"]["name"], None, stored["kind"], stored["apiVersion"]
        self.api.delete(self._cluster.path(*where))

    def kubectl(self, *arguments, **options):
        return self._cluster.kubectl(f"--as={self.username}", *arguments, **options)

    def _has_rights(self):
        try:
            return self.api.get(self._cluster.path(None))
        except ApiError:
            return False


def wait_charged(cluster, resource="gpu", **wanted):
    """Until the ledger holds just these whole GPUs or CPUs, by queue."""

    def charged():
        ledger = cluster.ledger()
        held = {name: each.get(resource, 0) / 1000 for name, each in ledger["settled"].items()}
        return not ledger["pending"] and {name: n for name, n in held.items() if n} == wanted

    cluster.wait_for(charged)
