"""The roles for people are enough for their work, and no more."""

import pytest

from tests.cluster.builders import deployment, pod, queue
from tests.cluster.gate import run_command
from tests.cluster.people import kubeconfig_with
from webhook.cluster.api import Api, ApiError
from webhook.kube.names import NAMESPACE

QUEUES = "/apis/gpuwarden.dev/v1/queues"


def test_an_author_writes_policy_but_no_pods(cluster):
    api = Api.connect(kubeconfig_with(cluster, "ClusterRole", "gpuwarden-author"))
    assert api.create(QUEUES, queue("new", quota=1))
    with pytest.raises(ApiError, match="forbidden"):
        api.create(cluster.path(None), pod("mine"))


def test_an_auditor_scans_everything_and_changes_nothing(cluster):
    kubeconfig = kubeconfig_with(cluster, "ClusterRole", "gpuwarden-auditor")
    cluster.apply(deployment("chat", gpus=1))
    cluster.wait_for(cluster.pods)
    scanned = run_command("scan", "--kubeconfig", kubeconfig)
    by_admin = run_command("scan", "--kubeconfig", cluster.kubeconfig)
    assert (scanned.returncode, scanned.stdout, scanned.stderr) == (
        0,
        by_admin.stdout,
        by_admin.stderr,
    )
    with pytest.raises(ApiError, match="forbidden"):
        Api.connect(kubeconfig).delete(f"{QUEUES}/default")


def test_a_viewer_sees_the_queues_figures_and_not_the_ledger(cluster):
    kubeconfig = kubeconfig_with(cluster, "Role", "gpuwarden-viewer")
    cluster.wait_for(lambda: "default" in run_command("queues", "--kubeconfig", kubeconfig).stdout)
    assert "a grant that is not shown" in run_command("queues", "--kubeconfig", kubeconfig).stderr
    with pytest.raises(ApiError, match="forbidden"):
        Api.connect(kubeconfig).get(f"/api/v1/namespaces/{NAMESPACE}/configmaps/gpuwarden-ledger")


def test_a_viewer_runs_the_reports_and_lists_the_queues(cluster):
    kubeconfig = f"--kubeconfig={kubeconfig_with(cluster, 'ClusterRole', 'gpuwarden-viewer')}"
    for command in (["top"], ["pending", "default"], ["usage", "--since=500d"]):
        cluster.wait_for(lambda words=command: run_command(*words, kubeconfig).returncode == 0)
    assert "default" in cluster.kubectl(kubeconfig, "get", "queues.gpuwarden.dev").stdout
    assert "Forbidden" in cluster.kubectl(kubeconfig, "get", "pods", check=False).stderr
