import msgspec

from tests.cluster.builders import pod
from webhook.kube.names import GATE, USER_ANNOTATION
from webhook.kube.pod import Pod
from webhook.live.why.explanation import Explanation
from webhook.live.why.pod import with_position
from webhook.quota.status import ClusterDetail, PendingWorkload


def entry(position, workload, queue="lab", user=""):
    return PendingWorkload(
        namespace="team",
        workload=workload,
        queue=queue,
        user=user,
        pods=1,
        gpus=1000,
        since=0,
        position=position,
        reason="LimitReached",
        message=f"Entry {position}.",
    )


def test_a_pod_with_no_condition_yet_gets_the_entry_of_its_queue_and_its_user():
    shape = {"schedulingGates": [{"name": GATE}], "annotations": {USER_ANNOTATION: "bo"}}
    waiting = msgspec.convert(pod("p", 1, **shape), Pod)
    line = [
        entry(1, "Job/sweep", queue="other"),
        entry(1, "Job/sweep", user="ada"),
        entry(2, "Job/sweep", user="bo"),
        entry(3, "Job/later"),
    ]
    unexplained = Explanation(
        namespace="team", name="p", state="Waiting", message="", queue="lab", workload="Job/sweep"
    )
    detail = ClusterDetail(version=1, running=[], pending=line, nodes=[])
    found = with_position(unexplained, waiting, detail)
    assert (found.reason, found.message, found.earlier) == ("LimitReached", "Entry 2.", "")
    assert (found.position, found.ahead) == (2, ("Job/sweep in team (ada)",))


def test_a_pod_that_waits_for_no_other_has_nobody_ahead_of_it():
    stuck = msgspec.structs.replace(entry(2, "Job/typo"), reason="FitsNoNode")
    detail = ClusterDetail(version=1, running=[], pending=[entry(1, "Job/a"), stuck], nodes=[])
    waiting = msgspec.convert(pod("p", 1, schedulingGates=[{"name": GATE}]), Pod)
    unexplained = Explanation(
        namespace="team", name="p", state="Waiting", message="", queue="lab", workload="Job/typo"
    )
    found = with_position(unexplained, waiting, detail)
    assert (found.reason, found.position, found.ahead) == ("FitsNoNode", None, ())
