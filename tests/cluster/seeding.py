"""Seeding the shared cluster again, for the nodes that a test has added."""

from concurrent.futures import ThreadPoolExecutor

from webhook.cluster.api import Api
from webhook.cluster.policies import collection
from webhook.cluster.seed import MARKER, seed
from webhook.kube.names import NAMESPACE

SEEDED = [f"{collection('Policy')}/shipped", f"{collection('Queue')}/default"]


def start_afresh(cluster):
    """Seeds as a first start does: with the chart's RBAC, in several workers at once."""
    for path in (*SEEDED, f"/api/v1/namespaces/{NAMESPACE}/configmaps/{MARKER}"):
        cluster.api.delete(path)
    api = Api.connect(cluster.installation.kubeconfig)
    with ThreadPoolExecutor() as workers:
        list(workers.map(lambda _: seed(api, NAMESPACE), range(4)))
    api.close()
    cluster.wait_for_policies()
