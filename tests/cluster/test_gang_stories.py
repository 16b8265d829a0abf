"""Distributed jobs start whole and stop whole, told on a real control plane."""

import pytest

from tests.cluster.builders import document, job, pod, queue, settings
from tests.cluster.distributed import annotated, distributed_job, stateful_set
from tests.cluster.gangs import (
    allow_whole_nodes,
    bare_member,
    marks,
    named,
    sized,
    wait_all_held,
    wait_all_running,
)
from tests.cluster.gate import gpuwarden, wait_held
from webhook.cluster.configmap_store import detail_store
from webhook.kube.names import NAMESPACE

AT_ONCE = {"minRuntime": "0s"}


@pytest.fixture(autouse=True)
def _whole_nodes(cluster):
    allow_whole_nodes(cluster)


def serving_set(name, pods, gpus, **labels):
    """A gang whose lost members are replaced at once. A Job would back off first."""
    workload = stateful_set(name, pods, gpus, podManagementPolicy="Parallel")
    workload["metadata"]["labels"] = {"priorityClassName": "train"} | labels
    return annotated(workload, sized(pods))


def lose_node_of(cluster, name):
    """As the pod garbage collector would, after a minute."""
    cluster.api.delete(f"/api/v1/nodes/{cluster.pod(name)['spec']['nodeName']}")
    # The leader has separate watches, and could otherwise see the node as free for a moment.
    left = {each["metadata"]["name"] for each in cluster.api.list("/api/v1/nodes")}
    detail = detail_store(cluster.api, NAMESPACE)
    cluster.wait_for(lambda: {each.name for each in detail.read().nodes} == left)
    cluster.api.delete(cluster.path(name), {"gracePeriodSeconds": 0})


@pytest.mark.parametrize("queues", [("red", "blue"), ("red", "red")], ids=["two queues", "one"])
def test_two_gangs_never_start_in_part(cluster, queues):
    cluster.add_nodes(6, gpus=8)
    cluster.apply(queue("red", quota=24), queue("blue", quota=24))
    cluster.apply(*(distributed_job(f"job{n}", 4, 8, queue=each) for n, each in enumerate(queues)))

    cluster.wait_for(lambda: len(cluster.running()) == 4 and len(cluster.gated()) == 4)
    (winner,) = {name.partition("-")[0] for name in cluster.running()}
    (loser,) = {"job0", "job1"} - {winner}
    wait_all_held(cluster, loser, 4, "NoRoom", "needs 4 nodes with 8 free GPUs; 2 have them")
    why = "why", "-n", cluster.namespace, loser  # It prefers the detail, which may be older.
    cluster.wait_for(lambda: "needs 4 nodes" in gpuwarden(cluster, *why).stdout)

    for name in cluster.running():
        cluster.finish(name)
    wait_all_running(cluster, loser, 4)
    assert not cluster.evicted()


def test_two_build_gangs_that_race_on_two_replicas_never_take_half_a_quota_each(cluster):
    cluster.add_replica()
    cluster.add_nodes(6, gpus=8)
    cluster.apply(queue("lab", quota=48))
    jobs = [distributed_job(f"job{n}", 4, 8, queue="lab", priority="build") for n in range(2)]
    cluster.kubectl("create", documents=jobs)

    cluster.wait_for(lambda: len(cluster.running()) == 4 and cluster.records("denied"))
    (winner,) = {each["metadata"]["labels"]["job-name"] for each in cluster.pods()}
    (loser,) = {"job0", "job1"} - {winner}
    cluster.delete(winner, kind="Job", api_version="batch/v1")
    wait_all_running(cluster, loser, 4, timeout=90)


def test_reclaim_takes_a_lone_pod_if_that_will_do_and_else_a_whole_gang(cluster):
    cluster.apply(settings(reclaim=AT_ONCE), queue("owner", quota=16), queue("guest"))
    cluster.add_nodes(4, gpus=8)
    members = [f"member-{n}" for n in range(3)]
    cluster.apply(pod("lone", 8, queue="guest"))
    cluster.apply(*(bare_member(name, "borrowed", 3, 8, queue="guest") for name in members))
    cluster.wait_running("lone", *members)

    cluster.apply(pod("first", 8, queue="owner"))
    cluster.wait_running("first")
    assert cluster.running() == ["first", *members]

    cluster.apply(pod("second", 8, queue="owner"))
    cluster.wait_running("second")
    cluster.wait_gone(*members)
    cluster.wait_for(lambda: sorted(cluster.evicted()) == ["lone", *members])


def test_reclaim_leaves_no_pod_past_a_gangs_size_running_alone(cluster):
    cluster.apply(settings(reclaim=AT_ONCE), queue("owner", quota=16), queue("guest"))
    cluster.add_node("large", gpus=16)
    cluster.apply(*(bare_member(f"ring-{n}", "ring", 2, 8, queue="guest") for n in range(4)))
    wait_all_running(cluster, "ring", 2)
    cluster.add_node("small", gpus=8)
    running = wait_all_running(cluster, "ring", 3)

    cluster.apply(pod("owners", 16, queue="owner"))
    cluster.wait_running("owners")
    cluster.wait_gone(*running)
    wait_all_held(cluster, "ring", 1, "GangIncomplete", "1 of its 2 pods exist")


def test_no_member_is_evicted_while_a_disruption_budget_protects_one(cluster):
    cluster.apply(settings(reclaim=AT_ONCE), queue("owner", quota=8), queue("guest"))
    cluster.add_nodes(3, gpus=8)
    members = [f"member-{n}" for n in range(3)]
    cluster.apply(*(bare_member(name, "borrowed", 3, 8, queue="guest") for name in members))
    cluster.wait_running(*members)
    cluster.kubectl("label", "pod", members[-1], "precious=true")
    spec = {"minAvailable": 1, "selector": {"matchLabels": {"precious": "true"}}}
    cluster.apply(document("policy/v1", "PodDisruptionBudget", "precious", spec=spec))
    budget = cluster.path("precious", kind="PodDisruptionBudget", api_version="policy/v1")
    cluster.wait_for(lambda: cluster.api.get(budget)["status"]["currentHealthy"])

    cluster.apply(pod("owners", 8, queue="owner"))
    wait_held(cluster, "owners", "NoRoom", 'PodDisruptionBudget "precious"')
    assert (cluster.running(), cluster.evicted()) == (members, [])


@pytest.mark.soak
def test_a_gang_of_64_starts_though_the_leader_is_killed_during_its_release(cluster):
    (leader,) = cluster.installation.replicas
    cluster.add_replica()
    cluster.add_nodes(8, gpus=8)
    cluster.apply(*(bare_member(f"big-{n}", "big", 64) for n in range(63)))
    wait_all_held(cluster, "big", 63, "GangIncomplete", "63 of its 64 pods exist")

    pods = cluster.path(None)
    version = cluster.api.get(pods, params={"limit": 1})["metadata"]["resourceVersion"]
    with cluster.api.stream(pods, params={"watch": "true", "resourceVersion": version}) as events:
        cluster.apply(bare_member("big-63", "big", 64))
        next(event for event in events if b'"schedulingGates":[' not in event)
        leader.kill()
    assert 0 < len(cluster.gated()) < 64

    cluster.installation.balancer.ports.remove(leader.port)
    cluster.apply(pod("rival", 1))
    wait_all_running(cluster, "big", 64, timeout=90)
    assert (len(cluster.running()), cluster.evicted()) == (64, [])


@pytest.mark.soak
def test_a_gangs_eviction_is_finished_by_the_leader_after_the_one_that_began_it(cluster):
    (leader,) = cluster.installation.replicas
    cluster.add_replica()
    cluster.apply(settings(reclaim=AT_ONCE), queue("owner", quota=8), queue("guest"))
    cluster.add_nodes(8, gpus=8)
    members = [f"big-{n}" for n in range(64)]
    cluster.apply(*(bare_member(name, "big", 64, queue="guest") for name in members))
    wait_all_running(cluster, "big", 64, timeout=90)

    pods = cluster.path(None)
    version = cluster.api.get(pods, params={"limit": 1})["metadata"]["resourceVersion"]
    with cluster.api.stream(pods, params={"watch": "true", "resourceVersion": version}) as events:
        cluster.apply(pod("owners", 8, queue="owner"))
        next(event for event in events if b'"deletionTimestamp"' in event)
        leader.kill()
    cluster.installation.balancer.ports.remove(leader.port)
    # With nobody waiting, only the unfinished eviction can explain another.
    cluster.delete("owners")
    stored = cluster.api.list(pods)
    assert 0 < sum("deletionTimestamp" not in each["metadata"] for each in stored) < 64

    cluster.wait_for(lambda: not cluster.running(), timeout=90)


def test_a_plain_job_of_500_tasks_runs_in_waves(cluster):
    cluster.add_node("only", gpus=4)
    cluster.apply(job("sweep", 1, parallelism=12, spec={"completions": 500}))
    first_wave = wait_all_running(cluster, "sweep", 4)
    for name in first_wave:
        cluster.finish(name)
    assert not set(wait_all_running(cluster, "sweep", 4)) & set(first_wave)


def test_the_replacement_of_a_lost_member_goes_first(cluster):
    cluster.add_nodes(3, gpus=8)
    cluster.apply(serving_set("ring", 3, 8))
    members = wait_all_running(cluster, "ring", 3)
    cluster.apply(pod("earlier", 8))
    wait_held(cluster, "earlier", "NoRoom")

    lose_node_of(cluster, "ring-1")
    cluster.wait_for(lambda: "ring-1" in cluster.gated())
    cluster.add_node("spare", gpus=8)
    assert cluster.wait_running(*members, "ring-1")["spec"]["nodeName"] == "spare"
    assert (cluster.gated(), cluster.evicted()) == (["earlier"], [])


def test_a_gang_whose_lost_member_has_no_node_gives_its_gpus_back(cluster):
    cluster.add_nodes(3, gpus=8)
    cluster.apply(serving_set("ring", 3, 8))
    wait_all_running(cluster, "ring", 3)
    cluster.apply(settings(startTimeout="2s"), pod("waiting", 8))

    lose_node_of(cluster, "ring-1")
    cluster.wait_running("waiting")
    cluster.wait_for(lambda: len(named("ring", cluster.gated())) == 3)
    cluster.wait_for(lambda: sorted(cluster.evicted()) == ["ring-0", "ring-2"])
    cluster.wait_for(lambda: any("2 of the 3" in each["message"] for each in cluster.events()))


def test_a_non_preemptible_gang_that_lost_a_member_only_gets_an_event(cluster):
    cluster.add_nodes(3, gpus=8)
    cluster.apply(queue("default", quota=24), serving_set("ring", 3, 8, priorityClassName="build"))
    wait_all_running(cluster, "ring", 3)
    cluster.apply(settings(startTimeout="2s"))

    lose_node_of(cluster, "ring-1")
    cluster.wait_for(lambda: any("2 of the 3" in each["message"] for each in cluster.events()))
    assert (cluster.running(), cluster.evicted()) == (["ring-0", "ring-2"], [])


def test_a_workload_that_began_before_it_was_a_gang_still_gets_its_replacements(cluster):
    cluster.add_nodes(3, gpus=8)
    cluster.apply(settings(gangs={"enabled": False}), serving_set("ring", 3, 8))
    wait_all_running(cluster, "ring", 3)
    cluster.apply(settings())

    cluster.api.delete(cluster.path("ring-1"), {"gracePeriodSeconds": 0})
    assert marks(cluster.wait_running("ring-1"))[1] == "3"
