import json

import pytest

from tests.cluster.builders import document, queue
from webhook.offline.simulation.run import simulate
from webhook.offline.simulation.scenario import load_setup
from webhook.offline.simulation.submission import submit
from webhook.policy.source import DocumentError


def gpu_hours(tmp_path, gpu, *, start="2027-03-30", paused=False, **jobs):
    """Of four days on 8 GPUs, with endless one-hour jobs. April begins after two of them."""
    stream = {"name": "sweep", "runtime": "1h", "backlog": 8, **jobs}
    spec = {"startTime": start, "duration": "4d", "step": "6h", "nodes": [{"gpus": 8}]}
    scenario = document("gpuwarden.dev/v1", "Scenario", "s", spec=spec | {"jobs": [stream]})
    default = queue("default") | {"spec": {"paused": paused, "resources": {"gpu": gpu}}}
    path = tmp_path / "scenario.yaml"
    path.write_text(f"{json.dumps(scenario)}\n---\n{json.dumps(default)}")
    setup = load_setup(path, None)
    return simulate(setup, submit(setup), 1).queues[0].gpu_hours


def test_a_budget_is_spent_once_in_each_month(tmp_path):
    used = gpu_hours(tmp_path, {"quota": 2, "budget": {"gpuHours": 57}})
    assert used == pytest.approx(2 * 96 + 2 * 60, abs=0.1)  # The jobs of the tenth hour run on.


@pytest.mark.parametrize("priority_class", ["train", "build"])
def test_a_grant_holds_for_its_day(tmp_path, priority_class):
    grant = {"gpus": 4, "from": "2027-03-31T00:30:00Z", "until": "2027-04-01T00:15:00Z"}
    gpu = {"quota": 2, "limit": 2, "grants": [grant]}
    used = gpu_hours(tmp_path, gpu, priorityClass=priority_class)
    assert used == pytest.approx(2 * 96 + 4 * 24, abs=3)


def test_a_paused_queue_runs_nothing(tmp_path):
    assert gpu_hours(tmp_path, {"quota": 8}, paused=True) == 0


@pytest.mark.parametrize(("start", "cause"), [("30/3/27", "not a time"), ("9999-12-30", "years")])
def test_a_start_that_cannot_be_used_is_refused(tmp_path, start, cause):
    with pytest.raises(DocumentError, match=f"startTime.*{cause}"):
        gpu_hours(tmp_path, {}, start=start)
