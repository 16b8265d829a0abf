"""What the API server stores, after our patches."""

import pytest

from tests.cluster.builders import (
    container,
    deployment,
    document,
    job,
    pod,
    policy,
    queue,
    stand_in_crd,
    template,
)
from tests.cluster.gangs import owned
from tests.cluster.waiting import wait_for_admission
from webhook.kube.affinity import PREFERRED, REQUIRED
from webhook.kube.names import QUEUE_LABEL

ON_GPU_NODES = {"key": "hardware", "operator": "In", "values": ["gpu"]}


def priority_class(name, value, **fields):
    return document("scheduling.k8s.io/v1", "PriorityClass", name, value=value, **fields)


def class_of(stored):
    return stored["spec"].get("priorityClassName"), stored["spec"]["priority"]


def only_running_pod(cluster, selector=""):
    (name,) = cluster.wait_for(lambda: cluster.running(selector))
    return cluster.pod(name)


def terms(stored):
    return stored["spec"]["affinity"]["nodeAffinity"][REQUIRED]["nodeSelectorTerms"]


def requiring(*terms):
    return {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": list(terms)}}}


def test_a_deployments_pod_runs_on_a_tainted_gpu_node_as_inference(cluster):
    cluster.add_node("cpu-node")
    assert cluster.add_node("gpu-node", gpus=4)["spec"]["taints"]
    submitted = deployment("chat", gpus=1)
    cluster.apply(submitted)
    running = only_running_pod(cluster)
    assert class_of(running) == ("inference", 125)
    assert running["spec"]["nodeName"] == "gpu-node"
    assert running["metadata"]["labels"][QUEUE_LABEL] == "default"

    (replica_set,) = cluster.api.list(cluster.path(None, kind="ReplicaSet", api_version="apps/v1"))
    stored = cluster.api.get(cluster.path("chat", kind="Deployment", api_version="apps/v1"))
    for workload in (stored, replica_set):
        spec = workload["spec"]["template"]["spec"]
        assert not spec.keys() & {"tolerations", "affinity", "priorityClassName", "schedulingGates"}


def test_the_default_class_follows_the_real_chain_of_owners(cluster):
    knative = "serving.knative.dev/v1"
    kinds = [("kubeflow.org/v1", "Notebook")]
    kinds += [(knative, kind) for kind in ("Service", "Configuration", "Revision")]
    cluster.apply(*(stand_in_crd(*kind) for kind in kinds))
    cluster.add_node("gpu-node", gpus=4)

    notebook = cluster.apply(document("kubeflow.org/v1", "Notebook", "lab"))
    cluster.apply(owned(deployment("lab", gpus=1) | {"kind": "StatefulSet"}, notebook))
    above = cluster.apply(document(knative, "Service", "hello"))
    for kind in ("Configuration", "Revision"):
        above = cluster.apply(owned(document(knative, kind, "hello"), above))
    # A Job at the bottom would be train, so only the walk to the top can make this inference.
    cluster.apply(owned(job("hello", gpus=1, labels={"app": "hello"}), above))
    cluster.apply(job("tune", gpus=1, labels={"app": "tune"}))

    assert class_of(only_running_pod(cluster, "app=lab")) == ("build", 100)
    assert class_of(only_running_pod(cluster, "app=hello")) == ("inference", 125)
    assert class_of(only_running_pod(cluster, "app=tune")) == ("train", 50)


@pytest.mark.parametrize(
    ("on_owner", "on_pod", "in_spec", "expected"),
    [
        ("build", "build-preemptible", "train", ("build", 100)),
        (None, "build-preemptible", "train", ("build-preemptible", 75)),
        (None, None, "train", ("train", 50)),
    ],
)
def test_each_override_wins_in_its_order(cluster, on_owner, on_pod, in_spec, expected):
    labels = {"priorityClassName": on_owner} if on_owner else None
    cluster.apply(
        deployment("chat", 1, owner_labels=labels, priority=on_pod, priorityClassName=in_spec)
    )
    (stored,) = cluster.wait_for(cluster.pods)
    assert class_of(stored) == expected


def test_a_replaced_class_leaves_neither_its_number_nor_its_preemption_policy(cluster):
    cluster.apply(priority_class("meek", 7, preemptionPolicy="Never"))
    # The API server looks classes up in a cache.
    wait_for_admission(lambda: cluster.apply(pod("probe", priorityClassName="meek"), dry_run=True))
    stored = cluster.apply(pod("a", 1, priority="build", priorityClassName="meek"))
    assert class_of(stored) == ("build", 100)
    assert stored["spec"]["preemptionPolicy"] == "PreemptLowerPriority"
    stored = cluster.apply(pod("b", 1, priority="meek"))
    assert (*class_of(stored), stored["spec"]["preemptionPolicy"]) == ("meek", 7, "Never")


def test_a_global_default_class_does_not_hide_that_nothing_was_chosen(cluster):
    cluster.apply(priority_class("everyone", 10, globalDefault=True))
    wait_for_admission(
        lambda: class_of(cluster.apply(pod("cpu"), dry_run=True)) == ("everyone", 10)
    )
    wait_for_admission(
        lambda: class_of(cluster.apply(pod("gpu", 1), dry_run=True)) == ("train", 50)
    )


def test_an_unknown_class_is_refused_by_the_api_server_in_a_spec_and_by_us_in_a_label(cluster):
    assert "no PriorityClass with name" in cluster.denial(pod("a", 1, priorityClassName="nope"))
    denial = cluster.denial(pod("b", 1, priority="nope"))
    assert 'priority: pod "b" has priority class "nope", which does not exist' in denial


def test_a_class_and_a_queue_may_be_applied_together_with_their_pod(cluster):
    documents = [
        priority_class("new", 20),
        queue("new", 1),
        pod("a", 1, priority="new", queue="new"),
    ]
    cluster.kubectl("create", documents=documents)
    assert class_of(cluster.pod("a")) == ("new", 20)


def test_a_cpu_pod_is_left_alone(cluster):
    stored = cluster.apply(
        pod("a", cpu=1, resources={"nvidia.com/gpu": 0, "nvidia.com/gpumem": 30})
    )
    assert "labels" not in stored["metadata"]
    assert not stored["spec"].keys() & {"affinity", "priorityClassName", "schedulingGates"}
    assert all(each["key"].startswith("node.") for each in stored["spec"]["tolerations"])


def test_what_was_there_survives_and_our_requirement_joins_every_term(cluster):
    zone = {"key": "zone", "operator": "In", "values": ["a"]}
    by_name = {"matchFields": [{"key": "metadata.name", "operator": "In", "values": ["n"]}]}
    affinity = requiring({"matchExpressions": [zone]}, by_name)
    affinity["podAntiAffinity"] = {REQUIRED: [{"topologyKey": "zone", "labelSelector": {}}]}
    own = {"key": "nvidia.com/gpu", "operator": "Exists"}
    stored = cluster.apply(
        pod("a", 1, labels={"a.io/b": "c"}, affinity=affinity, tolerations=[own], hostname="kept")
    )
    assert terms(stored) == [
        {"matchExpressions": [zone, ON_GPU_NODES]},
        by_name | {"matchExpressions": [ON_GPU_NODES]},
    ]
    assert stored["spec"]["affinity"]["podAntiAffinity"] == affinity["podAntiAffinity"]
    assert stored["spec"]["hostname"] == "kept"
    assert stored["metadata"]["labels"] == {"a.io/b": "c", QUEUE_LABEL: "default"}
    keys = [each["key"] for each in stored["spec"]["tolerations"]]
    assert (keys[0], keys.count("nvidia.com/gpu"), keys.count("hardware")) == (own["key"], 1, 1)


def test_a_second_pass_over_our_own_output_changes_nothing(cluster):
    first = cluster.apply(pod("a", 1), dry_run=True)
    again = pod("b") | {"spec": first["spec"]}
    again["metadata"]["labels"] = first["metadata"]["labels"]
    second = cluster.apply(again, dry_run=True)
    assert second["spec"] == first["spec"]
    assert class_of(second) == ("train", 50)


def test_defaults_fill_in_without_giving_gpus_to_cpu_containers(cluster):
    sizes = {"requests": {"cpu": "500m"}, "limits": {"cpu": 1}, "activeDeadlineSeconds": 60}
    cluster.apply(policy("sizes", {"name": "fill-in", "defaults": sizes}))
    large = container("large") | {"resources": {"requests": {"cpu": "3"}}}
    stored = cluster.apply(pod("a", containers=[container("gpu", 1), container("bare"), large]))
    filled = {"requests": {"cpu": "500m"}, "limits": {"cpu": "1"}}
    gpu, bare, large = (each["resources"] for each in stored["spec"]["containers"])
    assert gpu == {key: value | {"nvidia.com/gpu": "1"} for key, value in filled.items()}
    assert bare == filled
    assert large == {"requests": {"cpu": "3"}, "limits": {"cpu": "3"}}
    assert stored["spec"]["activeDeadlineSeconds"] == 60


def test_an_unchanged_bare_pod_can_be_applied_again(cluster):
    model = {"key": "model", "operator": "In", "values": ["a100"]}
    placement = {"nodeAffinity": {"required": [model], "preferred": [model]}}
    cluster.apply(policy("models", {"name": "a100", "placement": placement}))
    zone = {"matchExpressions": [{"key": "zone", "operator": "Exists"}]}
    affinity = requiring(zone, {"matchExpressions": [ON_GPU_NODES]})
    affinity["nodeAffinity"][PREFERRED] = [{"weight": 1, "preference": zone}]
    own = [{"key": "spot", "operator": "Exists"}]
    manifest = pod(
        "a", 1, priority="build", priorityClassName="train", affinity=affinity, tolerations=own
    )
    cluster.kubectl("apply", documents=[manifest])
    cluster.wait_for(lambda: not cluster.gated())
    before = cluster.pod("a")["spec"]
    cluster.kubectl("apply", documents=[manifest])
    after = cluster.pod("a")["spec"]
    assert sorted(map(str, after.pop("tolerations"))) == sorted(map(str, before.pop("tolerations")))
    assert after == before


def test_a_forged_owner_is_no_owner(cluster):
    ghost = {"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "x", "uid": "1"}}
    assert class_of(cluster.apply(owned(pod("a", 1), ghost), dry_run=True)) == ("train", 50)


def test_an_owner_that_we_may_not_read_gives_a_warning_and_earns_no_exclusion(cluster):
    cluster.apply(stand_in_crd("private.example.com/v1", "Vault"))
    vault = cluster.apply(document("private.example.com/v1", "Vault", "v"))
    applied = cluster.kubectl("apply", documents=[owned(pod("a", 1), vault)])
    assert "lacks `get` on private.example.com/Vault" in applied.stderr
    assert "ownerResources" in applied.stderr
    assert class_of(cluster.pod("a")) == ("train", 50)
    assert not cluster.kubectl("apply", documents=[owned(pod("cpu"), vault)]).stderr

    served = deployment("chat", 1, owner_labels={QUEUE_LABEL: "lab"})
    cluster.apply(queue("lab", 1), owned(served, vault))
    (stored,) = cluster.wait_for(lambda: cluster.pods("app=chat"))
    assert class_of(stored) == ("inference", 125)
    assert stored["metadata"]["labels"][QUEUE_LABEL] == "lab"

    rule = {"name": "r", "exclude": {"ownerKinds": ["Vault"]}, "maximum": {"perPod": {"gpu": 0}}}
    cluster.apply(policy("p", rule))
    assert "p/r: " in cluster.denial(owned(pod("b", 1), vault))


def test_pods_that_follow_their_owner_at_once_all_get_its_class(cluster):
    for number in range(15):
        labels = {"priorityClassName": "build-preemptible"}
        owner = cluster.apply(
            document(
                "v1",
                "ReplicationController",
                f"r{number}",
                labels=labels,
                spec={"replicas": 0, "template": template(1, labels={"app": f"r{number}"})},
            )
        )
        stored = cluster.apply(owned(pod("a", 1), owner), dry_run=True)
        assert class_of(stored) == ("build-preemptible", 75)
