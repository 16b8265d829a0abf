"""Rules 1 to 4: who is released, in what order, and into what room."""

import msgspec
import pytest

from tests.cluster.builders import queue, settings
from tests.queues.scenes import (
    BUILD,
    BUILD_PREEMPTIBLE,
    INFERENCE,
    NOW,
    evicted,
    node,
    planned,
    pod,
    reasons,
    released,
    several,
)
from webhook.kube.node import CORDON, Constraints
from webhook.queues.keeping import ALLOWANCE
from webhook.queues.snapshot import Keeping, Memory
from webhook.queues.ways import CLAIM_SECONDS

A_AND_B = [queue("a"), queue("b")]
ROOMY = [node("n", 16)]


def test_releases_stop_at_the_limit_and_the_hold_gives_the_numbers():
    decided = planned([queue("a", limit=2)], ROOMY, several("p", 3, "a"))
    assert released(decided) == ["p0", "p1"]
    assert 'queue "a" has 2 of its limit of 2 GPUs in use' in decided.holds["p2"].message


def test_a_parents_limit_binds_its_children_together():
    tree = [queue("top", limit=3), queue("a", parent="top"), queue("b", parent="top")]
    decided = planned(tree, ROOMY, [*several("a", 3, "a"), *several("b", 3, "b")])
    assert released(decided) == ["a0", "b0", "a1"]


def test_a_terminating_pod_still_counts_against_the_limit():
    pods = [pod("old", "a", on="n", deletion_deadline=NOW + 10), pod("new", "a")]
    assert reasons(planned([queue("a", 1, 1)], ROOMY, pods)) == {"new": "MakingRoom"}


def test_a_non_preemptible_pod_waits_under_a_quota_that_was_lowered():
    pods = [pod("first", "a", 1, BUILD, on="n"), pod("second", "a", 1, INFERENCE)]
    assert reasons(planned([queue("a", 1)], ROOMY, pods)) == {"second": "QuotaFull"}


def test_a_pod_above_a_lowered_limit_says_so_and_holds_no_one_back():
    decided = planned([queue("a", limit=1)], ROOMY, [pod("large", "a", 2), pod("small", "a")])
    assert released(decided) == ["small"]
    assert "Raise the limit, or ask for less" in decided.holds["large"].message


def test_small_pods_do_not_pass_a_large_one_that_waits_at_the_limit():
    pods = [pod("running", "a", on="n"), pod("large", "a", 2), pod("small", "a")]
    decided = planned([queue("a", 1, 2)], ROOMY, pods)
    assert released(decided) == []
    assert "kept for pods ahead" in decided.holds["small"].message


def test_within_a_queue_priority_comes_before_age():
    pods = [pod("old", "a"), pod("young", "a"), pod("urgent", "a", 1, BUILD_PREEMPTIBLE)]
    assert released(planned(A_AND_B, [node("n", 2)], pods)) == ["urgent", "old"]


@pytest.mark.parametrize(
    ("tree", "more", "first"),
    [
        (A_AND_B, {}, "a-next"),
        ([queue("a"), queue("b", quota=2)], {}, "b-next"),
        ([queue("a"), queue("b", priority=200)], {}, "b-next"),
        ([queue("a"), queue("b", weight=3)], {}, "b-next"),
        (A_AND_B, {"past_usage": {"a": 0.9}}, "b-next"),
        ([*A_AND_B, settings(fairShare={"kValue": 0})], {"past_usage": {"a": 0.9}}, "a-next"),
    ],
)
def test_the_last_gpu_goes_to_the_best_claim(tree, more, first):
    running = [pod(name, name, on="n", started=NOW) for name in "ab"]
    pods = [*running, pod("a-next", "a"), pod("b-next", "b")]
    assert released(planned(tree, [node("n", 3)], pods, **more)) == [first]


def test_with_no_node_a_pod_in_quota_is_released_and_a_borrower_is_not():
    decided = planned([queue("a", 1)], [], several("p", 2, "a"))
    assert released(decided) == ["p0"]
    assert decided.holds["p1"].reason == "FitsNoNode"


def test_the_scheduler_is_left_to_preempt_where_priority_makes_room():
    pods = [pod("train", "b", on="n"), pod("build", "a", 1, BUILD)]
    decided = planned([queue("a", 1), queue("b")], [node("n", 1)], pods)
    assert (released(decided), evicted(decided)) == (["build"], [])


def test_a_class_that_never_preempts_gets_its_room_by_reclaim():
    pods = [pod("train", "b", on="n"), pod("build", "a", 1, BUILD, preempts=False)]
    assert evicted(planned([queue("a", 1), queue("b")], [node("n", 1)], pods)) == ["train"]


@pytest.mark.parametrize("shielded", [{"priority": BUILD}, {"predates_install": True}])
def test_a_pod_is_held_while_its_only_room_would_cost_a_protected_pod(shielded):
    pods = [pod("safe", "a", on="n", **shielded), pod("chat", "a", 2, INFERENCE)]
    decided = planned([queue("a", 4)], [node("n", 2)], pods)
    assert reasons(decided) == {"chat": "WouldPreemptProtectedPod"}
    assert released(decided) == []


def test_we_evict_a_borrower_when_the_scheduler_would_pick_an_old_classless_pod():
    old = pod("old", "b", 1, 0, on="m", predates_install=True)
    pods = [old, pod("train", "b", on="n"), pod("chat", "a", 1, INFERENCE)]
    decided = planned([queue("a", 1), queue("b")], [node("m", 1), node("n", 1)], pods)
    assert (released(decided), evicted(decided)) == ([], ["train"])


@pytest.mark.parametrize(
    "unusable",
    [
        node("n", 4, resource="amd.com/gpu"),
        node("n", 4, cpu=1),
        node("n", 4, pods=0),
        node("n", 1),
        node("n", 4, blocking_taints=(CORDON,)),
    ],
)
def test_a_borrower_is_not_released_to_a_node_that_cannot_take_it(unusable):
    decided = planned(A_AND_B, [unusable], [pod("p", "a", 2, cpu=2)])
    assert reasons(decided) == {"p": "FitsNoNode"}


def test_pods_of_no_queue_take_room_too():
    pods = [pod("web", "", 0, cpu=63, on="n"), pod("p", "a", cpu=2)]
    assert reasons(planned(A_AND_B, ROOMY, pods)) == {"p": "NoRoom"}


def test_a_pod_that_fits_no_node_claims_no_room():
    nowhere = Constraints(selector=(("model", "h100"),))
    pods = [pod("picky", "a", where=nowhere), pod("huge", "a", 32), pod("small", "a")]
    assert released(planned(A_AND_B, ROOMY, pods)) == ["small"]


def test_a_released_pod_claims_its_room_for_five_minutes():
    pods = [pod("stuck", "a", gated=False), pod("next", "b")]
    memory = Memory()
    for later, expected in [(0, []), (CLAIM_SECONDS - 1, []), (CLAIM_SECONDS, ["next"])]:
        decided = planned(A_AND_B, [node("n", 1)], pods, NOW + later, memory=memory)
        memory = decided.memory
        assert released(decided) == expected


def test_unused_capacity_is_room_and_is_given_out_once():
    documents = [*A_AND_B, settings(capacity={"gpu": 4})]
    pods = [pod("running", "a", on="n"), pod("pending", "a", gated=False), *several("p", 3, "a")]
    assert released(planned(documents, [node("n", 1)], pods)) == ["p0", "p1"]


def half_drained():
    """Node `kept` is nearest to fitting `large`, and `other` has one GPU free."""
    running = [pod("r0", "a", on="kept", started=NOW), pod("r1", "a", 3, on="other", started=NOW)]
    nodes = [node("kept", 4), node("other", 4)]
    return A_AND_B, nodes, [*running, pod("large", "b", 4), *several("small", 3, "a")]


def test_small_pods_are_steered_past_the_node_that_is_kept_for_a_large_one():
    decided = planned(*half_drained())
    assert [(each.pod.name, each.node) for each in decided.releases] == [("small0", "other")]
    assert decided.memory.keeping.idle == 3 / 8


def test_placement_is_the_schedulers_own_where_it_can_do_no_harm():
    nodes = [node(name, 4) for name in "lmno"]
    decided = planned(A_AND_B, nodes, [pod("large", "b", 4), *several("small", 3, "a")])
    assert [each.node for each in decided.releases] == [""] * 4


@pytest.mark.parametrize(("keeping", "count"), [({"large"}, 1), (set(), 3)])
def test_once_the_allowance_is_spent_only_a_drain_under_way_goes_on(keeping, count):
    memory = Memory(keeping=Keeping(frozenset(keeping), spent=2 * ALLOWANCE, at=NOW))
    assert len(planned(*half_drained(), memory=memory).releases) == count


def test_no_room_is_kept_on_a_node_that_a_service_may_hold_for_ever():
    pods = [pod("chat", "a", 1, INFERENCE, on="n"), pod("large", "b", 4), pod("small", "a")]
    assert released(planned([queue("a", 1), queue("b")], [node("n", 4)], pods)) == ["small"]


@pytest.mark.parametrize(
    ("tree", "said"),
    [([queue("b")], "does not exist"), ([queue("a"), queue("b", parent="a")], "now has children")],
)
def test_a_pod_whose_queue_takes_no_pods_says_so(tree, said):
    decided = planned(tree, ROOMY, [pod("running", "a", on="n"), pod("p", "a"), pod("q", "b")])
    assert released(decided) == ["q"]
    assert said in decided.holds["p"].message


def test_a_pod_with_anothers_gate_counts_against_the_limit_but_claims_no_room():
    theirs = pod("theirs", "a", gated_by_others=True)
    assert released(planned([queue("a", limit=1)], [node("n", 1)], [theirs])) == ["theirs"]
    pods = [msgspec.structs.replace(theirs, gated=False), pod("same", "a"), pod("other", "b")]
    assert released(planned([queue("a", limit=1), queue("b")], [node("n", 1)], pods)) == ["other"]


def test_pods_with_resource_claims_go_by_limit_alone():
    decided = planned([queue("a", limit=2)], [], several("p", 3, "a", claims_devices=True))
    assert released(decided) == ["p0", "p1"]


def test_a_pod_gated_only_for_cpu_obeys_the_cpu_limit_and_not_the_gpu_line():
    tree = [queue("a", limit=1, cpu={"limit": 4})]
    pods = [pod("gpu", "a", on="n"), pod("blocked", "a"), *several("cpu", 3, "a", 0, cpu=2)]
    assert released(planned(tree, ROOMY, pods)) == ["cpu0", "cpu1"]


def test_a_gated_pod_that_is_being_deleted_is_left_alone():
    decided = planned(A_AND_B, ROOMY, [pod("p", "a", deletion_deadline=NOW)])
    assert (released(decided), decided.holds) == ([], {})


def test_warn_mode_releases_everything_and_evicts_nothing():
    pods = [pod("r", "a", on="n"), pod("p", "a", 1, BUILD), pod("lost", "gone")]
    decided = planned([queue("a", 1, 1), settings(mode="Warn")], [node("n", 1)], pods)
    assert (released(decided), evicted(decided)) == (["p", "lost"], [])
