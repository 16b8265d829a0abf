"""Packing, what the planner models of the scheduler, and what it does when the two disagree."""

import pytest
from msgspec.structs import replace

from tests.cluster.builders import queue, settings
from tests.planner.scenes import (
    BUILD,
    BUILD_PREEMPTIBLE,
    INFERENCE,
    NOW,
    Scene,
    node,
    pod,
    several,
)
from webhook.kube.affinity import NodeSelectorTerm
from webhook.kube.node import AntiAffinity, Constraints
from webhook.kube.pod import Port
from webhook.kube.selectors import Requirement

OWNER_AND_GUEST = [queue("owner", quota=8), queue("guest")]


def hosts(names, gpus=8, **labels):
    return [node(name, gpus, labels={"host": name} | labels) for name in names]


def avoiding(app, key="host", namespaces=("ns",)):
    return (AntiAffinity(key, (Requirement("app", "In", (app,)),), namespaces),)


def test_small_pods_are_packed_so_that_a_large_one_still_finds_a_node():
    scene = Scene([queue("a", 16)], hosts("klmn"), several("s", 4, "a", 1, INFERENCE))
    assert set(scene.nominated.values()) == {"k"}
    assert scene.then(pod("large", "a", 8)).released == ["large"]


def test_a_pod_is_nominated_to_the_fullest_node_that_it_fits():
    running = [pod("seven", "a", 7, on="l"), pod("five", "a", 5, on="m")]
    assert Scene([queue("a")], hosts("klmn"), [*running, pod("p", "a", 2)]).nominated == {"p": "m"}


@pytest.mark.parametrize(
    "fields",
    [{"gpus": 8}, {"prefers_nodes": True}, {"where": Constraints(selector=(("host", "m"),))}],
)
def test_it_is_not_where_the_choice_cannot_matter_or_is_the_pods_own(fields):
    assert Scene([queue("a")], hosts("mn"), [pod("p", "a", **fields)]).nominated == {"p": ""}


@pytest.mark.parametrize("count", [2, 300])
def test_we_evict_the_harmless_victim_if_any_node_exposes_a_protected_pod(count):
    names = [f"n{index}" for index in range(count)]
    builds = [pod(f"b{name}", "owner", 1, BUILD, on=name) for name in names[1:]]
    pods = [
        *builds,
        pod("train", "guest", on="n0", started=NOW),
        pod("chat", "owner", 1, INFERENCE),
    ]
    scene = Scene([queue("owner", 400), queue("guest")], hosts(names, 1), pods)
    assert (scene.released, scene.evicted) == ([], ["train"])


def test_a_protected_pod_that_holds_nothing_scarce_is_not_exposed():
    beside = pod("web", "", 0, BUILD, cpu=1, on="n")
    pods = [beside, pod("train", "guest", on="n"), pod("chat", "owner", 1, INFERENCE, cpu=1)]
    scene = Scene(OWNER_AND_GUEST, hosts("n", 1), pods)
    assert (scene.released, scene.evicted) == (["chat"], [])


def test_a_replica_that_avoids_its_twin_waits_rather_than_cost_a_build_pod():
    twins = several(
        "chat", 2, "owner", 1, INFERENCE, labels={"app": "chat"}, avoids=avoiding("chat")
    )
    scene = Scene(
        OWNER_AND_GUEST, hosts("mn", 2), [pod("build", "owner", 2, BUILD, on="n"), *twins]
    )
    assert (scene.released, scene.reasons) == (["chat0"], {"chat1": "WouldPreemptProtectedPod"})


@pytest.mark.parametrize(
    ("running", "waiting"),
    [
        ({"labels": {"app": "x"}}, {"avoids": avoiding("x")}),
        ({"avoids": avoiding("x")}, {"labels": {"app": "x"}}),
        ({"ports": (Port(80),)}, {"ports": (Port(80, "10.0.0.1", "TCP"),)}),
    ],
)
def test_a_borrower_that_conflicts_with_a_pod_in_quota_waits(running, waiting):
    pods = [
        pod("r", "owner", on="n", **running),
        pod("p", "guest", 1, BUILD_PREEMPTIBLE, **waiting),
    ]
    scene = Scene(OWNER_AND_GUEST, hosts("n"), [*pods, pod("plain", "guest", 1, BUILD_PREEMPTIBLE)])
    assert (scene.released, scene.evicted) == (["plain"], [])


@pytest.mark.parametrize(
    ("running", "waiting"),
    [
        ({"labels": {"app": "x"}}, {"avoids": avoiding("x", namespaces=("other",))}),
        ({"labels": {"app": "x"}}, {"avoids": avoiding("x", key="no-such-label")}),
        ({"ports": (Port(80, protocol="UDP"),)}, {"ports": (Port(80),)}),
    ],
)
def test_a_near_miss_is_no_conflict(running, waiting):
    pods = [pod("r", "owner", on="n", **running), pod("p", "guest", **waiting)]
    assert Scene(OWNER_AND_GUEST, hosts("n"), pods).released == ["p"]


ONLY_ON_M = Constraints(volumes=((NodeSelectorTerm((Requirement("host", "In", ("m",)),)),),))


@pytest.mark.parametrize("fields", [{"where": ONLY_ON_M}, {"avoids": avoiding("x")}])
def test_the_borrower_is_reclaimed_on_the_only_node_that_the_pod_may_use(fields):
    running = [pod("m", "guest", 2, on="m"), pod("x", "owner", on="n", labels={"app": "x"})]
    scene = Scene(OWNER_AND_GUEST, hosts("mn", 2), [*running, pod("p", "owner", **fields)])
    assert scene.evicted == ["m"]


def test_a_borrower_is_reclaimed_from_another_node_of_the_zone_that_the_pod_avoids():
    running = pod("x", "guest", on="m", labels={"app": "x"})
    pods = [running, pod("p", "owner", avoids=avoiding("x", key="zone"))]
    scene = Scene(OWNER_AND_GUEST, hosts("mn", zone="east"), pods)
    assert (scene.evicted, scene.then().released) == (["x"], [])
    assert scene.then(gone=["x"]).released == ["p"]


def test_pods_with_a_missing_volume_claim_cost_nothing():
    pods = [*several("g", 6, "guest", on="n"), *several("p", 40, "owner", missing_claim="data")]
    scene = Scene(OWNER_AND_GUEST, hosts("n"), [*pods, *several("more", 2, "guest")])
    assert (scene.released, scene.evicted) == (["more0", "more1"], [])
    assert 'PersistentVolumeClaim "data"' in scene.holds["p39"].message


@pytest.mark.parametrize("priority", [BUILD_PREEMPTIBLE, BUILD])
def test_a_pod_that_no_node_can_take_does_not_make_a_running_one_a_borrower(priority):
    typo = pod("typo", "a", 1, priority, where=Constraints(selector=(("host", "typo"),)))
    pods = [pod("running", "a", on="n"), typo, pod("p", "b")]
    assert Scene([queue("a", 1), queue("b", 1)], hosts("n", 1), pods).evicted == []


def test_a_released_pod_that_no_node_can_take_gives_up_its_place_under_the_limit():
    typo = pod("typo", "a", gated=False, where=Constraints(selector=(("host", "typo"),)))
    scene = Scene(
        [queue("a", 1, 1)], hosts("n"), [replace(typo, created=NOW), pod("p", "a", created=NOW)]
    )
    assert (scene.evicted, scene.then(after=300).evicted) == ([], ["typo"])


def test_an_executor_is_evicted_rather_than_the_driver_that_owns_it():
    executors = several("executor", 2, "guest", 2, on="n", owner_pod="driver")
    pods = [pod("driver", "guest", on="n"), *executors, pod("p", "owner")]
    assert Scene(OWNER_AND_GUEST, hosts("n", 5), pods).evicted == ["executor1"]


def test_the_victim_is_the_one_that_loses_least_work():
    running = [pod("old", "guest", on="n"), pod("new", "guest", 2, on="n", started=NOW - 900)]
    assert Scene(OWNER_AND_GUEST, hosts("n", 3), [*running, pod("p", "owner")]).evicted == ["new"]


def test_a_constraint_that_we_do_not_model_costs_one_round_of_evictions():
    job = several("p", 4, "owner", workload="Job/stuck")
    documents = [queue("owner", 2), queue("guest", weight=9)]
    scene = Scene(documents, hosts("n", 4), [*several("g", 4, "guest", on="n"), *job])
    evicted = scene.evicted
    assert scene.then(gone=evicted).released == ["p0", "p1"]
    scene.then(*several("again", 2, "guest"))
    assert scene.then(after=300).released == ["again0", "again1"]
    assert set(scene.reasons.values()) == {"StartTimeout"}
    scene.then(*several("again", 2, "guest", on="n"))
    for _ in range(20):
        evicted += scene.then(after=3600).evicted
    assert len(evicted) == 2


def test_the_backoff_ends_when_a_like_pod_is_bound():
    first, second = several("p", 2, "a", workload="Job/slow")
    scene = Scene([queue("a")], hosts("n"), [first]).then()
    assert scene.then(second, after=300).released == []
    assert scene.then(replace(first, gated=False, node="n")).released == ["p1"]


def test_an_autoscaler_that_brings_no_node_loses_its_capacity_to_others():
    documents = [queue("a"), settings(capacity={"gpu": 1})]
    scene = Scene(documents, [], [pod("first", "a"), pod("second", "a")]).then()
    assert scene.then(after=300).released == ["second"]
