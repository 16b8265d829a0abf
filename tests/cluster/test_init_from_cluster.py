"""`init --from-cluster`, on a cluster that is in use and has no gpuwarden yet."""

import json

import pytest
import yaml

from tests.cluster.builders import container, deployment, document, job, node, pod
from tests.cluster.seeding import start_afresh
from tests.cluster.waiting import wait_for
from tests.docs.pages import shell
from webhook.install import manifests
from webhook.kube.names import KAI_QUEUE_LABEL, QUEUE_LABEL
from webhook.kube.resources import MODEL
from webhook.policy.cluster_fit import shipped
from webhook.policy.loading import load_folder
from webhook.sandbox.mixed_cluster import aks_node, amd_node, eks_node, mixed_gpu_nodes

ANYWHERE = {"tolerations": [{"operator": "Exists"}]}
H100 = {"nodeSelector": {"nvidia.com/gpu.product": "NVIDIA-H100-80GB-HBM3"}, **ANYWHERE}
A100 = {"nodeSelector": {"cloud.google.com/gke-accelerator": "nvidia-tesla-a100"}, **ANYWHERE}


@pytest.fixture(scope="module")
def plane(new_plane):
    with new_plane() as plane:
        yield plane


def init(plane, folder):
    """Runs init, and then each command that must find nothing in the folder."""

    def run(command):
        done = shell(f"gpuwarden {command}", folder, KUBECONFIG=str(plane.kubeconfig))
        assert done.returncode == 0, command + done.stdout + done.stderr
        return done

    said = run("init . --from-cluster").stderr
    run("lint .")
    run("test .")
    assert json.loads(run("scan --policies . -o json").stdout)["offenders"] == []
    return load_folder(folder), said


def test_labelled_nodes_with_nothing_running_give_the_shipped_policy(plane, tmp_path):
    plane.install([node("labelled", 8)])
    init(plane, tmp_path)
    plane.api.delete("/api/v1/nodes/labelled")
    assert yaml.safe_load((tmp_path / "policy.yaml").read_text()) == shipped("Policy")
    assert yaml.safe_load((tmp_path / "queues.yaml").read_text()) == shipped("Queue")
    assert not (tmp_path / "cluster-settings.yaml").exists()


def test_a_busy_mixed_cluster_gets_models_and_queues_for_what_runs(plane, tmp_path):
    namespaces = ["research", "serving", "kai", "monitoring", "typo"]
    plane.install([*mixed_gpu_nodes(), *(document("v1", "Namespace", n) for n in namespaces)])
    for name in namespaces:
        wait_for(lambda n=name: plane.api.find(f"/api/v1/namespaces/{n}/serviceaccounts/default"))
    sees_all = container(env=[{"name": "NVIDIA_VISIBLE_DEVICES", "value": "all"}])
    plane.install(
        [
            document("scheduling.k8s.io/v1", "PriorityClass", "inference", value=100),
            job("sweep", 8, parallelism=3, namespace="research", **H100),  # One of them waits.
            deployment("chat", 2, replicas=3, namespace="serving", **A100),
            deployment("asleep", 8, replicas=0, namespace="serving", **A100),
            deployment("anywhere", 8, replicas=0, namespace="research"),
            deployment("mistyped", 1, namespace="typo", nodeSelector={"gpu": "h200"}),
            pod("notebook", 1, namespace="default", **A100),
            pod("tagged", 2, namespace="kai", labels={KAI_QUEUE_LABEL: "team-a"}, **A100),
            pod("exporter", namespace="monitoring", containers=[sees_all], **ANYWHERE),
        ]
    )
    running = {"fieldSelector": "status.phase=Running"}
    wait_for(lambda: len(list(plane.api.list("/api/v1/pods", params=running))) == 8)

    policies, said = init(plane, tmp_path)

    models = [each.name for each in policies.settings.gpu_models]
    assert models == ["t4", "l4", "mi300x", "a100", "h100"]
    models.append("other")
    quotas = {
        queue.name: {name: n // 1000 for name in models if (n := queue.quota.get(MODEL + name))}
        for queue in policies.queues
    }
    assert quotas == {
        "default": {"t4": 3, "l4": 4, "mi300x": 8, "a100": 5},
        "default-namespace": {"a100": 1},
        "kai": {},
        "research": {"h100": 16},
        "serving": {"a100": 8},
        "typo": {"other": 1},
        "labelled": {"a100": 2},
        "team-a": {"a100": 2},
    }
    assert "shipped/visible-devices leaves out the namespaces monitoring" in said
    plane.install(e for e in manifests.in_cluster() if e["kind"] == "CustomResourceDefinition")
    applied = plane.kubectl("apply", "--filename", tmp_path)
    assert applied.returncode == 0, applied.stderr
    assert applied.stdout.startswith("settings.gpuwarden.dev/default created")


def test_a_cluster_that_cannot_be_read_leaves_no_folder(plane, tmp_path):
    nobody = plane.kubeconfig_of("default", "default")
    done = shell(f"gpuwarden init new --from-cluster --kubeconfig {nobody}", tmp_path)
    assert (done.returncode, list(tmp_path.iterdir())) == (2, [])
    assert "cannot read the cluster" in done.stderr


def test_applying_the_folder_to_a_running_install_denies_no_replacement(cluster, tmp_path):
    cluster.apply(eks_node("l4", 4), aks_node("t4", 4), amd_node("mi300x", 8))
    start_afresh(cluster)
    cluster.apply(
        deployment("spread", 1, replicas=6),
        deployment("amd", resources={"amd.com/gpu": 2}, replicas=2),
        pod("notebook", 1, priority="build"),
    )
    before = cluster.wait_for(lambda: len(names := cluster.running()) == 9 and names)

    policies, _ = init(cluster.plane, tmp_path)
    quota = policies.queues.get(cluster.namespace).quota
    assert (quota.gpu, quota[f"{MODEL}mi300x"]) == (11_000, 4_000)
    cluster.kubectl("apply", "--filename", tmp_path)
    cluster.wait_for_policies()
    assert cluster.running() == before

    cluster.kubectl("delete", "pods", "--selector=app")
    cluster.wait_for(lambda: len(cluster.running()) == 9)
    assert {each["metadata"]["labels"][QUEUE_LABEL] for each in cluster.pods("app")} == {
        cluster.namespace
    }
