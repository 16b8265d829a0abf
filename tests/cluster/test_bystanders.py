"""Pods and updates that gpuwarden must not refuse or promote."""

from tests.cluster.builders import deployment, job, pod, queue
from tests.cluster.tenants import wait_charged
from webhook.kube.names import QUEUE_LABEL

MIRROR = {"kubernetes.io/config.mirror": "hash"}


def test_a_cpu_job_in_a_queues_namespace_does_not_preempt_classless_pods(cluster):
    cluster.add_node("cpu-1", cpu=2)
    monitoring = cluster.add_namespace()
    cluster.apply(queue("team", 4, namespaces=[cluster.namespace]))
    cluster.apply(pod("prometheus", cpu=2, namespace=monitoring))
    cluster.wait_running("prometheus", namespace=monitoring)

    cluster.apply(job("etl", cpu=2))
    (stored,) = cluster.wait_for(lambda: [p for p in cluster.pods() if "conditions" in p["status"]])
    assert stored["metadata"]["labels"][QUEUE_LABEL] == "team"
    assert (stored["spec"].get("priorityClassName"), stored["spec"]["priority"]) == (None, 0)
    assert cluster.running(namespace=monitoring) == ["prometheus"]
    assert cluster.apply(pod("named", cpu=1, queue="team"), dry_run=True)["spec"]["priority"] == 50


def test_a_deployment_scaled_past_its_quota_can_be_updated_rolled_back_and_restarted(cluster):
    cluster.apply(deployment("chat", 1))
    cluster.kubectl("scale", "deployment/chat", "--replicas=6")
    warned = cluster.kubectl("set", "image", "deployment/chat", "main=example.com/app:2").stderr
    assert "needs 6 GPUs as inference" in warned
    history = "rollout", "history", "deployment/chat", "--revision=2"
    cluster.wait_for(lambda: not cluster.kubectl(*history, check=False).returncode)
    cluster.kubectl("rollout", "undo", "deployment/chat")
    cluster.kubectl("rollout", "restart", "deployment/chat")
    assert "7 GPUs in 7 replicas" in cluster.denial(deployment("chat", 1, replicas=7))


def test_a_nodes_mirror_pod_is_admitted_unchanged_and_counted(cluster):
    cluster.add_node("gpu-1", gpus=8)
    static = pod("static", 6, annotations=MIRROR, nodeName="gpu-1", priorityClassName="build")
    assert "node-name: " in cluster.denial(static)

    node = "--as=system:node:gpu-1", "--as-group=system:nodes", "--as-group=system:masters"
    assert "shipped/max-gpus" in cluster.kubectl(*node, "create", documents=[static]).stderr
    assert not cluster.pod("static")["spec"].keys() & {"affinity", "schedulingGates"}
    wait_charged(cluster, default=6)
    assert "has 6 of its 4" in cluster.denial(pod("next", 1, priority="build"))
