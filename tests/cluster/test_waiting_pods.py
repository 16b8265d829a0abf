"""A pod that has no node is waiting, in `queues`, the metrics and the alerts."""

import json
from pathlib import Path

from tests.cluster.builders import node, pod, queue
from tests.cluster.gate import condition, gpuwarden, wait_held
from tests.cluster.placement import on
from tests.cluster.published import queue_metric, queue_report, queue_samples

ALERTS = Path(__file__).parents[2] / "deploy" / "monitoring" / "alerts.yaml"


def wait_published(cluster, *, used, waiting):
    def reported():
        lab = queue_report(cluster, "lab")
        return lab and (lab["gpu"]["used"], lab["gpu"]["waiting"])

    def metrics():
        return tuple(queue_metric(cluster, f"{each}_gpus", "lab") for each in ("used", "waiting"))

    cluster.wait_for(lambda: metrics() == reported() == (used, waiting))


def assert_alert_fires(cluster, promtool, alert, folder):
    """If the queue's metrics stay as they are for an hour."""
    series = [
        {"series": f'{name}{{queue="lab"}}', "values": f"{value}+0x60"}
        for name, value in queue_samples(cluster, "lab").items()
    ]
    firing = f'count(ALERTS{{alertname="{alert}", alertstate="firing"}})'
    check = {"expr": firing, "eval_time": "1h", "exp_samples": [{"labels": "{}", "value": 1}]}
    case = {"interval": "1m", "input_series": series, "promql_expr_test": [check]}
    (folder / "test.yaml").write_text(json.dumps({"rule_files": [str(ALERTS)], "tests": [case]}))
    promtool("test", "rules", folder / "test.yaml")


def test_a_released_pod_that_has_no_node_is_waiting(cluster):
    cluster.apply(queue("lab", quota=2), node("only", 2))
    cluster.apply(pod("runs", 1, queue="lab"), pod("mistyped", 1, queue="lab", **on("olny")))
    cluster.wait_for(
        lambda: condition(cluster, "mistyped", "PodScheduled")["reason"] == "Unschedulable"
    )
    wait_published(cluster, used=1, waiting=1)
    output = gpuwarden(cluster, "why", "-n", cluster.namespace, "mistyped").stdout
    assert "The scheduler says" in output


def test_a_pod_in_quota_that_stays_without_a_node_raises_the_alert(promtool, cluster, tmp_path):
    cluster.apply(queue("lab", quota=2), pod("a", 2, queue="lab"))
    cluster.wait_for(lambda: not cluster.gated())
    wait_published(cluster, used=0, waiting=2)
    assert_alert_fires(cluster, promtool, "GpuwardenQueueBelowQuota", tmp_path)


def test_pods_above_a_lowered_limit_are_waiting(cluster):
    cluster.apply(queue("lab", limit=2, paused=True), node("only", 4))
    cluster.apply(*(pod(name, 2, queue="lab") for name in "ab"))
    cluster.apply(queue("lab", limit=1))
    wait_held(cluster, "b", "LimitReached")
    wait_published(cluster, used=0, waiting=4)
    why = "why", "-n", cluster.namespace, "b"
    cluster.wait_for(lambda: "Waiting (LimitReached)" in gpuwarden(cluster, *why).stdout)
