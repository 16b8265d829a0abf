"""What a team's lead sees and does: who runs, who waits, budgets, grants and pauses."""

import csv
import json
import time
from datetime import UTC, datetime

import pytest

from tests.cluster.builders import deployment, job, pod, queue
from tests.cluster.gate import gpuwarden, wait_held


@pytest.fixture
def team(cluster):
    """`team(**gpu)` applies the queue of the test's namespace, which is named after it."""
    cluster.add_node("a", 4)

    def apply(paused=False, **gpu):
        own = {"namespaces": [cluster.namespace], "paused": paused, "resources": {"gpu": gpu}}
        cluster.apply(queue(cluster.namespace) | {"spec": own})

    return apply


def rows(cluster, *arguments, keys):
    found = json.loads(gpuwarden(cluster, *arguments, "-o", "json").stdout)
    return [tuple(row[key] for key in keys.split()) for row in found]


def line_in_queues(cluster):
    lines = gpuwarden(cluster, "queues").stdout.splitlines()
    return next((line for line in lines if line.startswith(f"{cluster.namespace} ")), "")


def warnings_at_apply(cluster, document):
    return cluster.kubectl("apply", "--dry-run=server", documents=[document]).stderr


def test_top_shows_who_holds_gpus_and_pending_who_is_next(cluster, team):
    team(quota=2, limit=4)
    cluster.apply(deployment("chat", 1))
    cluster.wait_for(cluster.running)
    cluster.apply(job("sweep", 1, parallelism=5))
    cluster.wait_for(lambda: (len(cluster.running()), len(cluster.gated())) == (4, 2))
    cluster.apply(pod("late", 2))
    wait_held(cluster, "late", "LimitReached")

    line = [(1, "Job/sweep", 2, 2), (2, "Pod/late", 2, 1)]
    cluster.wait_for(lambda: rows(cluster, "pending", keys="position workload gpus pods") == line)
    assert rows(cluster, "top", keys="workload gpus borrowedGpus pods") == [
        ("Job/sweep", 3, 2, 3),
        ("Deployment/chat", 1, 0, 1),
    ]
    by_queue = gpuwarden(cluster, "top", "--by=queue", "-o", "csv").stdout.splitlines()
    assert list(csv.reader(by_queue))[1][:5] == [cluster.namespace, "4", "2", "2", "4"]
    own = gpuwarden(cluster, "top", "--by=Queue", "--queue", cluster.namespace)
    assert own.stdout.splitlines()[1].split()[:2] == [cluster.namespace, "4"]
    assert "can be more than in `gpuwarden queues`" in own.stderr
    assert rows(cluster, "top", "--queue=default", keys="gpus") == []
    assert "no queue" in gpuwarden(cluster, "usage", "--queue=defualt", status=2).stderr
    assert 'did you mean "default"' in gpuwarden(cluster, "pending", "defualt", status=2).stderr


def test_a_spent_budget_stops_borrowing_and_evicts_nothing(cluster, team):
    team(quota=1, budget={"gpuHours": 2 / 3600})
    cluster.apply(pod("guaranteed", 1), pod("spender", 2))
    cluster.wait_for(
        lambda: "100% of its monthly budget" in warnings_at_apply(cluster, job("j", 1))
    )
    cluster.apply(pod("borrower", 1))
    wait_held(cluster, "borrower", "BudgetSpent")
    assert "budget spent" in line_in_queues(cluster)
    metrics = cluster.installation.replicas[0].get("/metrics")[1]
    assert f'gpuwarden_queue_budget_used_gpu_hours{{queue="{cluster.namespace}"}}' in metrics

    team(quota=1, budget={"gpuHours": 100})
    cluster.wait_running("borrower", "spender")
    assert cluster.evicted() == []


def test_a_grant_begins_and_ends_by_itself(cluster, team):
    begin = time.time() + 2
    start, end = (datetime.fromtimestamp(begin + n, UTC).isoformat() for n in (0, 8))
    team(quota=0, limit=1, grants=[{"gpus": 2, "from": start, "until": end, "reason": "deadline"}])
    cluster.apply(pod("first", 1), pod("second", 1))
    cluster.wait_running("first", "second")
    assert time.time() > begin
    cluster.apply(pod("notebook", 1, priority="build"))
    cluster.wait_running("notebook")

    def records():
        return [each["message"] for each in cluster.records() if "A grant" in each["message"]]

    cluster.wait_for(lambda: len(records()) == 2)
    assert "began" in records()[0]
    assert "ended. Its reason: deadline" in records()[1]
    cluster.wait_for(lambda: line_in_queues(cluster).split()[1:3] == ["0", "1"])
    assert "quota:" in cluster.denial(pod("too-late", 1, priority="build"))
    assert "notebook" in cluster.running()


def test_queues_shows_an_active_grant_with_its_end(cluster, team):
    active = {"gpus": 2, "until": "2999-03-08", "reason": "deadline"}
    team(quota=1, grants=[active, {"gpus": 4, "from": "2999-01-01", "until": "2999-02-01"}])
    cluster.wait_for(lambda: line_in_queues(cluster).split()[1:2] == ["3"])
    assert line_in_queues(cluster).endswith("   grant: +2 GPUs until 2999-03-08T00:00:00Z")
    assert dict(rows(cluster, "queues", keys="name grants")) == {
        "default": [],
        cluster.namespace: [active | {"model": "", "until": "2999-03-08T00:00:00Z"}],
    }
    cluster.apply(pod("mine", 1))
    assert "grant: +2 GPUs" in gpuwarden(cluster, "why", "mine", "-n", cluster.namespace).stdout


def test_queues_with_a_name_shows_that_queue_and_those_below_it(cluster):
    cluster.apply(queue("org"), queue("lab", parent="org"), queue("vision", 1, parent="lab"))
    cluster.apply(queue("sales", 1, parent="org"))
    cluster.wait_for(lambda: len(rows(cluster, "queues", keys="name")) == 5)
    assert rows(cluster, "queues", "lab", keys="name") == [("lab",), ("vision",)]
    table = gpuwarden(cluster, "queues", "lab").stdout.splitlines()
    assert [line[:8].rstrip() for line in table] == ["QUEUE", "lab", "  vision"]
    assert 'did you mean "vision"' in gpuwarden(cluster, "queues", "vison", status=2).stderr


def test_a_paused_queue_accepts_pods_and_starts_none(cluster, team):
    team(quota=4)
    cluster.apply(pod("before", 1))
    cluster.wait_running("before")
    team(quota=4, paused=True)
    cluster.wait_for(lambda: "paused" in line_in_queues(cluster))  # The planner knows it too.
    applied = cluster.kubectl("apply", documents=[pod("during", 1, priority="inference")])
    assert "is paused" in applied.stderr
    wait_held(cluster, "during", "QueuePaused")
    assert cluster.running() == ["before"]
    team(quota=4)
    cluster.wait_running("during")


def test_replicas_that_are_denied_for_quota_are_unmet_demand(cluster, team):
    def denied():
        return {name: gpu["denied"] for name, gpu in rows(cluster, "queues", keys="name gpu")}

    team(quota=2)
    cluster.apply(deployment("chat", 1))
    cluster.wait_for(cluster.running)
    cluster.kubectl("scale", "deployment/chat", "--replicas=5")
    cluster.wait_for(lambda: "unmet demand: 3 GPUs denied" in line_in_queues(cluster))
    cluster.kubectl("scale", "deployment/chat", "--replicas=2")
    cluster.wait_for(lambda: denied()[cluster.namespace] == 0)
