"""A gang's marks, and its quota in the ledger, on a real control plane."""

import json
from concurrent.futures import ThreadPoolExecutor

from tests.cluster.builders import pod, queue, settings
from tests.cluster.distributed import annotated, distributed_job
from tests.cluster.gangs import bare_member, marks, sized
from tests.cluster.scene import LEDGER, refusal
from webhook.cluster.api import ApiError
from webhook.kube.names import GANG_LABEL, GANG_SIZE_ANNOTATION, GANG_STAGED_ANNOTATION


def remainders(cluster):
    """The GPUs that the ledger holds for each gang's missing members."""
    pending = (cluster.ledger() or {}).get("pending", {}).values()
    return [each["request"].get("gpu", 0) / 1000 for each in pending if "firstMember" in each]


def builder(name, gang="ring", size=3):
    return bare_member(name, gang, size, priority="build")


def test_a_jobs_pods_share_marks_that_a_new_run_does_not_and_that_nobody_can_change(cluster):
    def run():
        cluster.apply(distributed_job("tune", 2, 1))
        cluster.wait_for(lambda: len(cluster.pods()) == 2)
        (shared,) = set(map(marks, cluster.pods()))
        return shared

    first = run()
    for change in (
        {"labels": {GANG_LABEL: None}},
        {"labels": {GANG_LABEL: "other"}},
        {"annotations": {GANG_SIZE_ANNOTATION: "1"}},
        {"annotations": {GANG_STAGED_ANNOTATION: "true"}},
    ):
        path = cluster.path(cluster.pods()[0]["metadata"]["name"])
        assert "gang: " in refusal(cluster.api.patch, path, {"metadata": change})
    cluster.delete("tune", kind="Job", api_version="batch/v1")
    cluster.wait_for(lambda: not cluster.pods())
    assert (run()[0] != first[0], first[1]) == (True, "2")


def test_a_wrong_size_is_denied_when_it_is_written(cluster):
    cluster.apply(bare_member("first", "ring", 3), bare_member("second", "ring", 3))
    assert 'pod "first" of that gang gives 3' in cluster.denial(bare_member("third", "ring", 4))
    cluster.apply(queue("other"), bare_member("elsewhere", "ring", 4, queue="other"))
    assert "Invalid value" in cluster.denial(bare_member("odd", "not a label", 4))

    cluster.apply(annotated(distributed_job("tune", 2, 1), sized(2)))
    change = "annotate", "job/tune", f"{GANG_SIZE_ANNOTATION}=all", "--overwrite"
    assert "is not a whole number" in cluster.kubectl(*change, check=False).stderr


def test_of_gangs_that_race_on_two_replicas_each_gets_all_its_quota_or_none(cluster):
    def admitted(member):
        try:
            return marks(cluster.apply(member))[0]
        except ApiError as error:
            return None if "exceeded quota" in error.message else error.message

    cluster.add_replica()
    cluster.apply(queue("default", quota=12))
    members = [builder(f"{gang}-{n}", gang, 5) for n in range(5) for gang in "abcd"]
    with ThreadPoolExecutor(len(members)) as pool:
        outcomes = list(pool.map(admitted, members))
    assert sorted(outcomes.count(gang) for gang in "abcd") == [0, 0, 5, 5]
    assert outcomes.count(None) == 10


def test_a_gangs_remainder_is_held_until_the_start_timeout_and_dropped_with_its_pods(cluster):
    cluster.apply(builder("first"))
    assert "3 of its 4 guaranteed" in cluster.denial(pod("lone", 2, priority="build"))
    assert "the 3-pod gang of pod" in cluster.denial(builder("rival", "other"))
    assert remainders(cluster) == [2]

    cluster.apply(settings(startTimeout="1s"))
    cluster.wait_for(lambda: remainders(cluster) == [0])
    cluster.apply(pod("lone", 2, priority="build"))
    cluster.delete("first")
    cluster.wait_for(lambda: remainders(cluster) == [])


def test_a_replacement_needs_only_its_own_quota_even_after_the_ledger_was_emptied(cluster):
    cluster.apply(*(builder(f"ring-{n}") for n in range(3)))
    cluster.delete("ring-0")
    emptied = json.dumps(cluster.ledger() | {"settled": {}, "pending": {}})
    cluster.api.patch(LEDGER, {"data": {"ledger.json": emptied}})
    cluster.wait_for(lambda: cluster.ledger()["settled"] == {"default": {"gpu": 2000}})
    assert marks(cluster.apply(builder("ring-0"))) == ("ring", "3")
