"""Our four kinds as custom resources, on a real API server."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.cluster.builders import document, pod, policy, queue, settings
from tests.cluster.gate import gpuwarden
from webhook import bundled
from webhook.cluster.api import ApiError
from webhook.cluster.policies import ClusterPolicies, collection
from webhook.cluster.seed import seed
from webhook.kube.names import API_VERSION
from webhook.offline.starter import write_starter
from webhook.policy.loading import load_folder

ONE_GPU = {"name": "small", "maximum": {"perPod": {"gpu": 1}}}


def condition(cluster, kind, name, reason):
    """Waits until the leader gives the document's condition that reason."""

    def reported():
        status = cluster.api.get(f"{collection(kind)}/{name}").get("status", {})
        return next(
            (each for each in status.get("conditions", ()) if each["reason"] == reason), None
        )

    return cluster.wait_for(reported)


def delete_queue(cluster, name):
    cluster.delete(name, kind="Queue", api_version=API_VERSION)


def test_a_started_folder_applies_cleanly_and_has_the_digest_of_its_files(cluster, tmp_path):
    write_starter(tmp_path)
    applied = cluster.kubectl("apply", "-f", str(tmp_path))
    assert "gpuwarden.dev" not in applied.stderr
    source = ClusterPolicies(cluster.api).start()
    try:
        assert source.synced.wait(30)
        assert source.current.digest == load_folder(tmp_path).digest
    finally:
        source.stop()


def test_the_whole_cookbook_is_accepted_by_the_api_server(cluster):
    cluster.add_namespace("analytics")
    files = [f"--filename={each}" for each in bundled.EXAMPLES.glob("cookbook/*/policy.yaml")]
    done = cluster.plane.kubectl("apply", "--dry-run=server", *files)
    assert done.returncode == 0, done.stderr
    assert "queue.gpuwarden.dev/vision created" in done.stdout


def test_a_cel_rule_takes_effect_and_an_exception_lifts_it_on_record(cluster):
    require = {
        "expression": "'team' in object.metadata.labels",
        "message": "{{ gpus }} GPU, no team",
    }
    cluster.apply(policy("labels", {"name": "team", "require": require}))
    assert 'labels/team: pod "a": 1 GPU, no team' in cluster.denial(pod("a", 1))
    cluster.apply(pod("b", 1, labels={"team": "x"}))

    spec = {"rules": ["labels/team"], "reason": "migration", "expires": "2099-01-01"}
    cluster.apply(document(API_VERSION, "PolicyException", "grace", spec=spec), pod("a", 1))
    assert cluster.records("audited")[-1]["violations"][0]["exception"] == "grace"

    cluster.apply(
        document(API_VERSION, "PolicyException", "grace", spec=spec | {"expires": "2020-01-01"})
    )
    assert condition(cluster, "PolicyException", "grace", "Expired")["status"] == "False"
    assert "labels/team" in cluster.denial(pod("c", 1))


def test_every_worker_of_every_replica_follows_a_change(cluster):
    cluster.add_replica(workers=2)
    cluster.apply(policy("sizes", ONE_GPU))
    with ThreadPoolExecutor(8) as clients:
        denials = clients.map(lambda _: cluster.denial(pod("p", 2), dry_run=True), range(32))
        assert all("sizes/small" in each for each in denials)


def test_the_shipped_rule_covers_a_debug_container(cluster):
    cluster.apply(pod("plain"))
    debug = ["debug", "plain", "--image=example.com/shell:1", "--profile=baseline"]
    refused = cluster.kubectl(*debug, "--env=NVIDIA_VISIBLE_DEVICES=all", check=False)
    assert "shipped/visible-devices" in refused.stderr
    cluster.kubectl(*debug)


def test_a_wrong_document_is_refused_with_the_reason_whatever_the_client(cluster):
    for wrong, reason in [
        (policy("p", ONE_GPU | {"mach": {"gpu": True}}), 'did you mean "match"?'),
        (policy("p") | {"rules": []}, "rules: unknown field"),
        (policy("p", {"name": "r", "require": {"expression": "gpu > 1"}}), 'did you mean "gpus"?'),
        (queue("q", "lots"), "is not a quantity"),
        (queue("q", {"a": 1}), "expected a quantity"),
        (settings() | {"metadata": {"name": "mine"}}, 'must be named "default"'),
    ]:
        assert reason in cluster.denial(wrong)


def test_quantities_apply_in_every_form_and_get_shows_quota_use_and_waiting(cluster):
    cluster.add_node("n", 4, labels={"hardware": "gpu"})
    cluster.apply(queue("lab", 1.5, "2", cpu={"quota": "500m", "limit": -1}))
    cluster.apply(pod("runs", 2, queue="lab"))
    cluster.wait_running("runs")
    cluster.apply(pod("waits", 1, queue="lab"))

    def table():
        return cluster.kubectl("get", "queues.gpuwarden.dev", "lab").stdout.split()

    cluster.wait_for(lambda: table()[-7:-1] == ["lab", "1.5", "2", "2", "1", "True"])
    assert table()[:6] == ["NAME", "PARENT", "QUOTA", "LIMIT", "USED", "WAITING"]


def test_kubectl_explain_describes_our_fields(cluster):
    def explained():
        field = "queues.spec.resources.gpu"
        return cluster.kubectl("explain", field, f"--api-version={API_VERSION}", check=False).stdout

    assert "What the queue is guaranteed" in cluster.wait_for(explained)


def test_a_child_may_come_before_its_parent(cluster):
    applied = cluster.kubectl("apply", documents=[queue("child", 1, parent="top")])
    assert 'until "top" exists' in applied.stderr
    waiting = condition(cluster, "Queue", "child", "Misfit")
    assert (waiting["status"], waiting["message"]) == ("False", 'there is no queue "top"')

    cluster.apply(queue("top"))
    assert condition(cluster, "Queue", "child", "Loaded")["status"] == "True"
    assert "cycle" in cluster.denial(queue("top", parent="child"))


def test_a_name_that_refers_to_nothing_is_warned_of_at_apply_and_by_doctor(cluster):
    rule = {"name": "size", "match": {"queues": ["defualt"]}, "maximum": {"perPod": {"gpu": 1}}}
    spec = {"rules": ["shipped/max-gpu"], "reason": "why", "expires": "2099-01-01"}
    excuse = document("gpuwarden.dev/v1", "PolicyException", "excuse", spec=spec)
    applied = cluster.kubectl("apply", documents=[policy("team", rule), excuse])
    for output in (applied.stderr, gpuwarden(cluster, "doctor", status=None).stdout):
        assert 'did you mean "default"' in output
        assert 'did you mean "shipped/max-gpus"' in output
        assert "excuses every pod" in output


def test_a_queue_with_live_pods_keeps_its_place_in_the_tree(cluster):
    cluster.apply(queue("top"), queue("lab", 1, parent="top"), pod("held", 1, queue="lab"))
    for name in ("lab", "top"):
        with pytest.raises(ApiError, match=f"cannot be deleted .* {cluster.namespace}/held"):
            delete_queue(cluster, name)
    assert "cannot be given children" in cluster.denial(queue("sub", parent="lab"))
    assert "which does not exist" in cluster.denial(queue("lab", 1, parent="nowhere"))
    cluster.apply(queue("lab", 2, parent="top"), queue("sibling", parent="top"))

    cluster.delete("held")
    cluster.wait_gone("held")
    cluster.apply(queue("sub", parent="lab"))
    delete_queue(cluster, "top")


def test_a_wrong_edit_stored_during_an_outage_does_not_lift_the_rule(cluster):
    cluster.apply(policy("sizes", ONE_GPU))
    condition(cluster, "Policy", "sizes", "Loaded")
    (replica,) = cluster.installation.replicas
    replica.kill()
    wrong = {"spec": {"rules": [ONE_GPU | {"mach": {}}]}}
    cluster.api.patch(f"{collection('Policy')}/sizes", wrong, timeout=30)
    replica.start()
    replica.wait_ready()

    assert "sizes/small" in cluster.denial(pod("big", 2))
    assert "stays in force" in condition(cluster, "Policy", "sizes", "Invalid")["message"]


def test_seeding_happens_once_and_leaves_the_operators_choices_alone(cluster):
    cluster.apply(queue("default", 9))
    cluster.delete("shipped", kind="Policy", api_version=API_VERSION)
    with ThreadPoolExecutor() as replicas:
        list(replicas.map(lambda _: seed(cluster.api, cluster.namespace, "Warn"), range(3)))
    assert cluster.api.get(f"{collection('Queue')}/default")["spec"] == queue("default", 9)["spec"]
    assert cluster.api.get(f"{collection('Settings')}/default")["spec"] == {"mode": "Warn"}

    cluster.kubectl("apply", documents=[settings()])
    assert cluster.api.get(f"{collection('Settings')}/default")["spec"] == {}

    cluster.api.delete(f"{collection('Policy')}/shipped")
    seed(cluster.api, cluster.namespace)
    assert cluster.api.find(f"{collection('Policy')}/shipped") is None
