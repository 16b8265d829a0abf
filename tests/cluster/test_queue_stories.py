"""What queues promise, told on a real control plane."""

import json
from itertools import count
from pathlib import Path

from tests.cluster.builders import pod, queue, settings
from tests.cluster.gate import condition, gpuwarden, unregistered, wait_held

EXAMPLE = Path(__file__).parents[2] / "examples" / "build-displaces-train"
AT_ONCE = {"minRuntime": "0s"}


def test_the_examples_build_pod_displaces_its_train_pod_and_never_runs_beside_it(cluster):
    cluster.add_node("spare", gpus=8)
    cluster.kubectl("apply", "-f", EXAMPLE / "queue.yaml")
    cluster.wait_for_policies()
    cluster.kubectl("apply", "-f", EXAMPLE / "train-pod.yaml")
    cluster.wait_running("train-pod")
    cluster.slow_to_stop("train-pod")

    cluster.kubectl("apply", "-f", EXAMPLE / "build-pod.yaml")
    wait_held(cluster, "build-pod", "MakingRoom")
    cluster.wait_for(lambda: "deletionTimestamp" in cluster.pod("train-pod")["metadata"])
    assert cluster.gated() == ["build-pod"]

    cluster.slow_to_stop("train-pod", False)
    cluster.wait_running("build-pod")
    assert cluster.pod("train-pod") is None
    (record,) = cluster.records("evicted")
    assert (record["object"]["name"], record["queue"], record["gpus"]) == ("train-pod", "test", 1)
    assert f"for pod {cluster.namespace}/build-pod" in record["message"]
    cluster.wait_for(lambda: any(event["reason"] == "Displaced" for event in cluster.events()))
    output = gpuwarden(cluster, "why", "-n", cluster.namespace, "train-pod").stdout
    assert "Evicted (Displaced)" in output
    assert record["id"] in output
    cluster.wait_for(lambda: condition(cluster, "build-pod")["reason"] == "Released")


def test_the_owner_of_a_quota_takes_back_two_gpus_on_one_node(cluster):
    cluster.apply(settings(reclaim=AT_ONCE), queue("owner", quota=2), queue("guest"))
    borrowers = [f"borrower-{n}" for n in range(8)]
    cluster.add_node("left", gpus=4)
    cluster.add_node("right", gpus=4)
    cluster.apply(*(pod(name, 1, queue="guest") for name in borrowers))
    cluster.wait_running(*borrowers)
    nodes = {each["metadata"]["name"]: each["spec"]["nodeName"] for each in cluster.pods()}

    cluster.apply(pod("owners", 2, queue="owner", priority="train"))
    node = cluster.wait_running("owners")["spec"]["nodeName"]

    assert [nodes[name] for name in cluster.evicted()] == [node, node]
    assert len(cluster.running()) == 7
    assert 'within the quota of queue "owner"' in cluster.records("evicted")[0]["message"]


def test_a_queue_over_quota_evicts_for_its_own_higher_priority(cluster):
    cluster.apply(queue("greedy", quota=0))
    cluster.add_node("only", gpus=3)
    cluster.apply(*(pod(f"train-{n}", 1, queue="greedy") for n in range(4)))
    cluster.wait_running("train-0", "train-1", "train-2")

    cluster.apply(pod("debug", 1, queue="greedy", priority="build-preemptible"))
    cluster.wait_running("debug")

    assert len(cluster.evicted()) == 1
    assert cluster.gated() == ["train-3"]


def test_build_pods_survive_an_inference_pod_that_fits_only_by_preempting_one(cluster):
    cluster.apply(queue("lab", quota=4))
    for name in ("left", "right"):
        cluster.add_node(name, gpus=2)
        there = {"kubernetes.io/hostname": name}
        cluster.apply(pod(name, 1, queue="lab", priority="build", nodeSelector=there))
    cluster.wait_running("left", "right")

    cluster.apply(pod("chat", 2, queue="lab", priority="inference"))
    wait_held(cluster, "chat", "WouldPreemptProtectedPod")

    def why():
        return gpuwarden(cluster, "why", "-n", cluster.namespace, "chat").stdout

    output = cluster.wait_for(lambda: "FAIR SHARE" in (answer := why()) and answer)
    assert "Waiting (WouldPreemptProtectedPod)" in output
    assert "which is non-preemptible" in output
    assert cluster.running() == ["left", "right"]
    cluster.finish("left")
    assert cluster.wait_running("chat")["spec"]["nodeName"] == "left"
    assert cluster.running() == ["chat", "right"]


def test_a_stream_of_small_jobs_does_not_starve_a_job_that_needs_a_whole_node(cluster):
    cluster.apply(settings(fairShare={"halfLife": "5s"}), queue("stream"), queue("whole"))
    cluster.add_node("only", gpus=2)
    names = (f"small-{n:03}" for n in count())
    cluster.apply(*(pod(next(names), 1, queue="stream") for _ in range(4)))
    cluster.wait_running("small-000", "small-001")
    cluster.apply(pod("large", 2, queue="whole"))
    wait_held(cluster, "large", "NoRoom")

    # One small job ends at a time, and another is always waiting to take its place.
    for _ in range(6):
        running = cluster.wait_for(cluster.running)
        if "large" in running:
            break
        cluster.apply(pod(next(names), 1, queue="stream"))
        cluster.finish(running[0])

    assert cluster.running() == ["large"]
    assert cluster.gated()
    assert cluster.evicted() == []


def test_gpu_pods_from_before_the_install_are_counted_and_left_running(cluster):
    cluster.apply(settings(reclaim=AT_ONCE), queue("default", quota=0, limit=2), queue("new", 2))
    cluster.add_node("only", gpus=2)
    with unregistered(cluster):
        cluster.apply(pod("old", 2, tolerations=[{"operator": "Exists"}]))
    cluster.wait_running("old")

    cluster.apply(pod("same-queue", 1), pod("other-queue", 2, queue="new", priority="inference"))
    assert "has 2 of its limit of 2 GPUs" in wait_held(cluster, "same-queue", "LimitReached")
    assert "older than the install" in wait_held(cluster, "other-queue", "WouldPreemptProtectedPod")

    def used():
        shown = json.loads(gpuwarden(cluster, "queues", "-o", "json").stdout)
        return {each["name"]: each["gpu"]["used"] for each in shown}

    cluster.wait_for(lambda: used() == {"default": 2, "new": 0})
    assert cluster.running() == ["old"]


def test_with_no_nodes_pods_in_quota_or_within_capacity_reach_the_autoscaler(cluster):
    cluster.apply(queue("elastic", quota=1))
    cluster.apply(*(pod(f"pod-{n}", 1, queue="elastic") for n in range(4)))
    wait_held(cluster, "pod-3", "FitsNoNode")
    cluster.wait_for(lambda: cluster.gated() == ["pod-1", "pod-2", "pod-3"])

    cluster.apply(settings(capacity={"gpu": 3}))
    cluster.wait_for(lambda: cluster.gated() == ["pod-3"])
    cluster.wait_for(
        lambda: condition(cluster, "pod-2", "PodScheduled")["reason"] == "Unschedulable"
    )
    assert (
        "The scheduler says" in gpuwarden(cluster, "why", "-n", cluster.namespace, "pod-2").stdout
    )
    assert cluster.gated() == ["pod-3"]

    cluster.add_node("grown", gpus=3)
    cluster.wait_running("pod-0", "pod-1", "pod-2")
