"""The audit trail, as a real API server and its controllers make it."""

import json
import re
import time
from types import SimpleNamespace

import pytest
import yaml

from tests.cluster.builders import container, deployment, document, job, pod, policy, queue
from tests.cluster.gate import run_command
from webhook.audit.record import Reference
from webhook.cluster import events


def listed(cluster, *flags):
    source = cluster.installation.audit_dir
    done = run_command("audit", "list", source, "-n", cluster.namespace, "-o", "json", *flags)
    return json.loads(done.stdout)


def record_id(message):
    return re.search(r"\[record (\w+)\]", message)[1]


def our_events(cluster):
    return [each for each in cluster.events() if each["reason"].startswith("Admission")]


def apply_as(cluster, user, *documents):
    return cluster.kubectl(
        f"--as={user}", "--as-group=system:masters", "apply", documents=documents
    )


def test_controllers_denied_pods_are_attributed_to_the_person_and_shown_on_the_workload(cluster):
    cluster.apply(*(pod(name, 2, priority="inference") for name in ("first", "second")))
    secret = container(gpus=1, env=[{"name": "TOKEN", "value": "hunter2"}], args=["hunter2"])
    apply_as(cluster, "team-a-engineer", deployment("chat", containers=[secret]))
    cluster.wait_for(lambda: len(cluster.records("denied")) >= 3)

    submitted, denied, *_ = listed(cluster, "--user", "team-a-engineer")
    assert (submitted["decision"], submitted["object"]["kind"]) == ("submitted", "Deployment")
    assert denied["user"] == "system:serviceaccount:kube-system:replicaset-controller"
    assert (denied["person"], denied["workload"]) == ("team-a-engineer", submitted["object"])
    assert denied["usage"] == [{"queue": "default", "resource": "gpu", "used": 4, "quota": 4}]
    assert "hunter2" not in cluster.installation.replicas[0].log.read_text()
    assert denied["id"] in cluster.installation.replicas[0].log.read_text()

    (event,) = cluster.wait_for(lambda: our_events(cluster))
    assert (event["reason"], event["type"]) == ("AdmissionDenied", "Warning")
    assert "[record " in cluster.kubectl("describe", "deployment/chat").stdout

    source = cluster.installation.audit_dir
    replayed = run_command("audit", "replay", source, "-n", cluster.namespace, "-o", "json")
    result = json.loads(replayed.stdout)
    assert (result["changed"], result["notReplayable"], result["replayed"] >= 4) == (0, 0, True)


def test_dry_run_is_on_record_as_one_and_makes_no_event(cluster):
    cluster.apply(job("fine", 1), dry_run=True)
    ids = [record_id(cluster.denial(pod("dry-run", 4), dry_run=True))]
    ids.append(record_id(cluster.denial(pod("real", 4))))
    found = [(each["id"], each["dryRun"]) for each in listed(cluster)]
    assert found == [(ids[0], True), (ids[1], False)]
    # Events leave in order, so the first would have come by now.
    (event,) = cluster.wait_for(lambda: our_events(cluster))
    assert event["involvedObject"]["name"] == "real"


def test_repeats_become_one_event_with_a_count(cluster, monkeypatch):
    sender, about = events.Events(cluster.api), Reference("v1", "Pod", "a", "uid-a")

    def emit(times):
        for _ in range(times):
            sender.emit(cluster.namespace, about, "AdmissionDenied", "x" * 5000 + "the end")

    emit(1)
    cluster.wait_for(lambda: our_events(cluster))
    emit(499)
    later = time.monotonic() + events.REPEAT_SECONDS
    monkeypatch.setattr(events, "time", SimpleNamespace(monotonic=lambda: later))
    emit(1)
    cluster.wait_for(lambda: our_events(cluster)[0]["count"] == 501)
    sender.stop()
    (event,) = our_events(cluster)
    assert (len(event["message"]), event["message"][-7:]) == (1024, "the end")


def test_policy_change_names_who_made_it_and_the_new_hash(cluster):
    for quota in (1, 2):
        apply_as(cluster, "platform-admin", queue("research", quota))
        cluster.wait_for_policies()
    cluster.kubectl("label", "queues.gpuwarden.dev/research", "note=unchanged")
    cluster.denial(pod("big", 4))
    cluster.delete("research", kind="Queue", api_version="gpuwarden.dev/v1")
    cluster.wait_for(lambda: len(cluster.records("submitted")) >= 6)
    changes = [each for each in cluster.records("submitted") if each["user"]]
    switches = [each for each in cluster.records("submitted") if not each["user"]]
    assert [each["operation"] for each in changes] == ["CREATE", "UPDATE", "DELETE"]
    assert (changes[1]["user"], changes[1]["about"]) == ("platform-admin", "policy")
    assert '"quota":2' in changes[1]["message"]
    assert [each["policyHash"] for each in changes] == [each["policyHash"] for each in switches]
    assert changes[1]["policyHash"] == cluster.records("denied")[0]["policyHash"]


def test_api_servers_own_audit_log_names_the_record(private_cluster, tmp_path):
    rules = [{"level": "Metadata", "verbs": ["create"], "resources": [{"resources": ["pods"]}]}]
    audit_policy = {"apiVersion": "audit.k8s.io/v1", "kind": "Policy", "rules": rules}
    (tmp_path / "policy.json").write_text(json.dumps(audit_policy))
    log = tmp_path / "audit.log"
    cluster = private_cluster(
        f"--audit-policy-file={tmp_path}/policy.json", f"--audit-log-path={log}"
    )
    identifier = record_id(cluster.denial(pod("big", 4)))
    (line,) = cluster.wait_for(lambda: re.findall(f".*{identifier}.*\n", log.read_text()))
    annotations = json.loads(line)["annotations"]
    ours = {key.split("/")[1]: value for key, value in annotations.items() if "gpuwarden" in key}
    expected = {"record": identifier, "decision": "denied", "rules": "shipped/max-gpus"}
    assert ours.items() >= expected.items()


@pytest.fixture
def scan(cluster):
    return lambda *flags: run_command("scan", "--kubeconfig", cluster.kubeconfig, *flags)


def test_scan_finds_what_came_in_under_older_rules(cluster, scan):
    cluster.add_node("gpu-node", 8)
    cluster.apply(deployment("chat", 2, replicas=2), pod("small", 1), pod("plain"))
    cluster.apply(pod("system", 4, namespace="kube-system"))
    cluster.wait_for(lambda: len(cluster.running()) == 3)
    clean = scan()
    assert (clean.returncode, clean.stdout, clean.stderr[:6]) == (0, "", "0 of 5")

    cluster.apply(policy("new", {"name": "one", "maximum": {"perPod": {"gpu": 1}}}))
    found = scan()
    (row,) = [line.split()[:5] for line in found.stdout.splitlines()[1:]]
    assert row == [cluster.namespace, "Deployment/chat", "2", "denied", "new/one"]
    assert found.returncode == 1

    (report,) = json.loads(scan("-n", cluster.namespace, "-o", "policyreport").stdout)["items"]
    assert report["summary"] == {"pass": 2, "fail": 3, "warn": 0, "error": 0, "skip": 0}
    assert {(each["policy"], each["rule"]) for each in report["results"]} == {("new", "one")}


def test_scan_tries_a_proposed_quota_on_the_pods_that_run(cluster, scan, tmp_path):
    cluster.apply(*(pod(f"serve-{n}", 1, priority="inference") for n in range(3)))
    (tmp_path / "queues.yaml").write_text(yaml.safe_dump(queue("default", 2)))
    (offender,) = json.loads(scan("--policies", tmp_path, "-o", "json").stdout)["offenders"]
    assert (offender["object"]["name"], offender["violations"][0]["rule"]) == ("serve-2", "quota")


def test_scan_counts_a_grant_only_while_it_is_active(cluster, scan, tmp_path):
    def with_grant(**period):
        document = queue("default", 1)
        document["spec"]["resources"]["gpu"]["grants"] = [{"gpus": 1, **period}]
        return document

    def over_quota(*flags):
        offenders = json.loads(scan("-o", "json", *flags).stdout)["offenders"]
        return [(each["object"]["name"], each["violations"][0]["rule"]) for each in offenders]

    cluster.apply(with_grant(until="2999-01-01"))
    cluster.apply(*(pod(f"serve-{n}", 1, priority="inference") for n in range(2)))
    assert over_quota() == []
    for period in ({"until": "2020-01-01"}, {"from": "2999-01-01", "until": "2999-02-01"}):
        (tmp_path / "queues.yaml").write_text(yaml.safe_dump(with_grant(**period)))
        assert over_quota("--policies", tmp_path) == [("serve-1", "quota")]


def test_scan_chooses_again_the_queue_that_we_gave_a_pod_but_not_one_that_it_named(cluster, scan):
    cluster.apply(pod("given", 1), pod("named", 1, queue="default"))
    cluster.apply(queue("team", namespaces=[cluster.namespace]))
    (offender,) = json.loads(scan("-o", "json").stdout)["offenders"]
    assert (offender["object"]["name"], offender["violations"][0]["rule"]) == ("named", "queue")


def test_scan_finds_what_came_in_during_an_outage(cluster, scan):
    cluster.installation.replicas[0].kill()
    sneaky = container(env=[{"name": "NVIDIA_VISIBLE_DEVICES", "value": "all"}])
    cluster.apply(job("huge", 8), pod("sneaky", containers=[sneaky]))
    offenders = json.loads(scan("-o", "json").stdout)["offenders"]
    found = {each["object"]["name"]: each["violations"][0]["rule"] for each in offenders}
    assert found == {"huge": "shipped/max-gpus", "sneaky": "shipped/visible-devices"}


def test_auditors_role_is_enough_to_scan(cluster):
    subject = {"kind": "ServiceAccount", "name": "default", "namespace": cluster.namespace}
    role = {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole"}
    for name in ("gpuwarden-auditor", "view"):
        binding = {"subjects": [subject], "roleRef": role | {"name": name}}
        cluster.apply(
            document(f"{role['apiGroup']}/v1", "ClusterRoleBinding", f"scan-{name}", **binding)
        )
    cluster.apply(deployment("chat", 1))
    kubeconfig = cluster.plane.kubeconfig_of(cluster.namespace, "default")
    done = run_command("scan", "--kubeconfig", kubeconfig)
    assert (done.returncode, "warning" in done.stderr) == (0, False), done.stderr
