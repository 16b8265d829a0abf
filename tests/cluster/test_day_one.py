"""A default install, with no edit, on nodes as the clouds and the GPU operators label them."""

import pytest

from tests.cluster.builders import deployment, document, job, node, pod
from tests.cluster.scene import Cluster
from tests.cluster.seeding import SEEDED, start_afresh
from webhook.cluster.policies import collection
from webhook.cluster.seed import seed
from webhook.kube.names import NAMESPACE
from webhook.live.doctor.context import DoctorContext
from webhook.live.doctor.policy import first_start
from webhook.sandbox import mixed_cluster
from webhook.sandbox.installation import Installation


def assert_gpu_workloads_run_and_a_cpu_pod_is_untouched(cluster):
    cluster.apply(job("train", gpus=8))
    cluster.wait_for(lambda: len(cluster.running()) == 1)
    cluster.apply(deployment("serve", gpus=1, replicas=6))
    cluster.wait_for(lambda: len(cluster.running()) == 7)

    stored = cluster.apply(pod("web", cpu=1))
    unseen = cluster.apply(pod("web", cpu=1, namespace="kube-system"), dry_run=True)
    for each in (stored, unseen):  # The token's volume has a random name.
        del each["spec"]["volumes"], each["spec"]["containers"][0]["volumeMounts"]
    assert stored["spec"] == unseen["spec"]
    assert not stored["metadata"].keys() & {"labels", "annotations"}


@pytest.mark.parametrize("platform", ["gke_node", "eks_node", "aks_node", "gpu_operator_node"])
def test_workloads_run_on_a_platforms_own_nodes(cluster, platform, caplog):
    cluster.apply(*(getattr(mixed_cluster, platform)(name, 8) for name in "ab"))
    with caplog.at_level("INFO", "webhook.cluster.seed"):
        start_afresh(cluster)
    assert caplog.text.count("created Policy shipped. GPU pods require no node label") == 1
    assert caplog.text.count("guaranteed 16 GPUs: all that the nodes have") == 1
    assert_gpu_workloads_run_and_a_cpu_pod_is_untouched(cluster)


def first_start_findings(cluster):
    return list(first_start(DoctorContext(cluster.api, NAMESPACE, None)))


def test_doctor_says_what_was_chosen_until_it_is_outgrown_or_edited(cluster):
    start_afresh(cluster)
    policy, _ = sorted(first_start_findings(cluster), key=lambda each: each.message)
    assert (policy.level, "there is no GPU node yet" in policy.message) == ("ok", True)

    cluster.apply(mixed_cluster.aks_node("first", 8), pod("small", 2))
    cluster.wait_running("small")
    outgrown = [each.message for each in first_start_findings(cluster) if each.level == "warning"]
    advice = {each.rpartition("would give ")[2] for each in outgrown}
    assert advice == {"a maximum of 8 GPUs", "a quota of 8 GPUs"}

    cluster.api.patch(SEEDED[1], {"spec": {"resources": {"gpu": {"quota": 6}}}})
    assert [each.message.split()[0] for each in first_start_findings(cluster)] == ["Policy"]


def test_gpus_that_are_published_by_dra_size_the_policy(cluster):
    if not cluster.api.find("/apis/resource.k8s.io/v1"):
        pytest.skip("this Kubernetes has no resource.k8s.io/v1")
    pool = {"name": "a", "generation": 1, "resourceSliceCount": 1}
    devices = [{"name": f"gpu-{number}"} for number in range(6)]
    spec = {"driver": "gpu.nvidia.com", "nodeName": "a", "pool": pool, "devices": devices}
    cluster.apply(
        node("a"),
        document("resource.k8s.io/v1", "DeviceClass", "gpu.nvidia.com", spec={}),
        document("resource.k8s.io/v1", "ResourceSlice", "a", spec=spec),
    )
    start_afresh(cluster)
    assert cluster.api.get(SEEDED[1])["spec"]["resources"]["gpu"]["quota"] == 6


def test_a_later_start_changes_nothing_whatever_the_nodes(cluster):
    before = [cluster.api.get(path)["spec"] for path in SEEDED]
    cluster.apply(mixed_cluster.gke_node("a"))
    seed(cluster.api, NAMESPACE)
    assert [cluster.api.get(path)["spec"] for path in SEEDED] == before


def test_the_first_start_on_a_mixed_cluster_says_what_it_chose(new_plane):
    with new_plane() as plane, Installation(plane) as installation:
        odd = node("cpu", resources={"example.com/widget": "1e200"})
        plane.install([odd, *mixed_cluster.mixed_gpu_nodes()])
        log = installation.add_replica(workers=2).log.read_text()
        assert log.count("A pod may have 8 GPUs: the size of the largest node") == 1
        assert not list(plane.api.list(collection("Settings")))
        plane.api.delete("/api/v1/nodes/cpu")
        cluster = Cluster(installation)
        assert_gpu_workloads_run_and_a_cpu_pod_is_untouched(cluster)
        addresses = {each["status"]["podIP"] for each in cluster.pods("app=serve")}
        assert len(addresses) == 6
