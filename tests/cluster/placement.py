"""Short ways to write what limits where a pod may run, and whether it may be evicted."""

from tests.cluster.builders import document
from webhook.kube.affinity import REQUIRED

HOSTNAME = "kubernetes.io/hostname"


def on(node):
    return {"nodeSelector": {HOSTNAME: node}}


def avoiding(*apps):
    terms = [{"topologyKey": HOSTNAME, "labelSelector": {"matchLabels": {"app": a}}} for a in apps]
    return {"affinity": {"podAntiAffinity": {REQUIRED: terms}}}


def on_any_of(*terms):
    """Each term is a list of node names."""
    expressions = ({"key": HOSTNAME, "operator": "In", "values": names} for names in terms)
    required = {"nodeSelectorTerms": [{"matchExpressions": [each]} for each in expressions]}
    return {"affinity": {"nodeAffinity": {REQUIRED: required}}}


def mounting(claim):
    return {"volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": claim}}]}


def add_local_volume(cluster, claim, node):
    """Returns once the claim is bound."""
    name, size = f"{cluster.namespace}-{claim}", {"storage": "1Gi"}
    common = {"accessModes": ["ReadWriteOnce"], "storageClassName": ""}
    there = on_any_of([node])["affinity"]["nodeAffinity"][REQUIRED]
    volume = {"capacity": size, "local": {"path": "/data"}, "nodeAffinity": {"required": there}}
    request = {"volumeName": name, "resources": {"requests": size}}
    cluster.apply(document("v1", "PersistentVolume", name, spec=common | volume))
    # A claim that comes before its volume is available waits for the controller's next resync.
    _wait_phase(cluster, cluster.path(name, kind="PersistentVolume"), "Available")
    cluster.apply(document("v1", "PersistentVolumeClaim", claim, spec=common | request))
    _wait_phase(cluster, cluster.path(claim, kind="PersistentVolumeClaim"), "Bound")


def _wait_phase(cluster, path, phase):
    cluster.wait_for(lambda: cluster.api.get(path)["status"]["phase"] == phase)


def add_disruption_budget(cluster, app, *, healthy, **spec):
    """Returns once its controller has counted that many ready pods."""
    spec["selector"] = {"matchLabels": {"app": app}}
    cluster.apply(document("policy/v1", "PodDisruptionBudget", app, spec=spec))
    path = cluster.path(app, kind="PodDisruptionBudget", api_version="policy/v1")

    def counted():
        budget = cluster.api.get(path)
        seen = budget["status"].get("observedGeneration"), budget["status"]["currentHealthy"]
        return seen == (budget["metadata"]["generation"], healthy)

    cluster.wait_for(counted)


def make_unready(cluster, name):
    status = {"conditions": [{"type": "Ready", "status": "False"}]}
    cluster.api.patch(f"{cluster.path(name)}/status", {"status": status}, kind="strategic")
