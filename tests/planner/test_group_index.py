from tests.cluster.builders import queue
from tests.planner.scenes import Scene, gang, node, pod
from webhook.planner.reasons import Reason


def scene(*pods):
    return Scene([queue("a", 8)], [node("n", 8)], pods)


def test_a_member_does_not_wait_for_pods_that_its_owner_made_before_it_was_a_gang():
    (member,) = gang("g", 3, "a", exist=1, gang_owner="job")
    waiting = scene(member, pod("stranger", "a", on="n", gang_owner="another job"))
    assert waiting.reasons == {"g0": Reason.GANG_INCOMPLETE}
    assert waiting.then(pod("older", "a", on="n", gang_owner="job")).released == ["g0"]


def test_the_members_are_a_gang_again_once_those_pods_have_gone():
    first, second = gang("g", 3, "a", on=["n"], exist=2, gang_owner="job")
    mixed = scene(first, pod("older", "a", on="n", gang_owner="job"))
    assert mixed.then(second, gone=["older"]).reasons == {"g1": Reason.GANG_INCOMPLETE}
