import json
import subprocess

import pytest

from tests.cluster.builders import document, node, policy, queue, settings
from webhook.install.registration import MUTATING
from webhook.kube.names import NAMESPACE
from webhook.live.doctor import install
from webhook.live.doctor.examination import CHECKS
from webhook.live.doctor.findings import DoctorContext
from webhook.sandbox.replica import GPUWARDEN

GPU = "nvidia.com/gpu"
SPOT = {"key": "spot", "effect": "NoSchedule"}
HUGE = {"limits": [{"type": "Container", "max": {GPU: "2"}}]}


def problems(cluster, check):
    found = CHECKS[check](DoctorContext(cluster.api, NAMESPACE, None))
    return [f"{each.level}: {each.message}. {each.fix}" for each in found if each.level != "ok"]


@pytest.mark.parametrize(
    ("check", "documents", "said"),
    [
        ("nodes", [node("cpu")], "warning: no node offers a GPU"),
        ("nodes", [node("a", 4, labels={})], "kubectl label node a hardware=gpu"),
        ("nodes", [node("a", 4, taints=[])], "kubectl taint node a hardware=gpu:NoSchedule"),
        ("nodes", [node("a", 4, taints=[SPOT])], "no rule tolerates the taint spot of a"),
        ("quotas", [node("a", 2)], "guaranteed 4 GPUs, and the cluster has 2 GPUs"),
        ("quotas", [node("a", 2), settings(capacity={"gpu": 4})], None),
        ("quotas", [queue("top", 1), queue("leaf", 2, parent="top")], "children of top"),
        ("policies", [settings(mode="Warn")], "warning: the mode is Warn"),
        (
            "classes",
            [policy("mine", {"name": "urgent", "priority": {"default": "gold"}})],
            "error: rule mine/urgent gives the class gold, which does not exist",
        ),
        ("native-limits", [document("v1", "LimitRange", "cap", spec=HUGE)], f"gives {GPU} to"),
        (
            "native-limits",
            [document("v1", "ResourceQuota", "cap", spec={"hard": {f"requests.{GPU}": "2"}})],
            "counts waiting pods",
        ),
        ("native-limits", [document("v1", "ResourceQuota", "c", spec={"hard": {"cpu": 2}})], None),
    ],
)
def test_doctor_names_what_does_not_fit(cluster, check, documents, said):
    cluster.apply(*documents)
    found = problems(cluster, check)
    assert [said in each for each in found] == ([True] if said else []), found


def test_a_class_of_ours_with_another_meaning_is_pointed_out(cluster):
    cluster.api.delete("/apis/scheduling.k8s.io/v1/priorityclasses/train")
    cluster.apply(document("scheduling.k8s.io/v1", "PriorityClass", "train", value=1000))
    (found,) = problems(cluster, "classes")
    assert "train has the value 1000, not 50, which makes it non-preemptible" in found


def test_a_missing_permission_is_named(cluster):
    role = "/apis/rbac.authorization.k8s.io/v1/clusterroles/gpuwarden"
    rules = cluster.api.get(role)["rules"]
    cluster.api.patch(role, {"rules": [r for r in rules if "pods/eviction" not in r["resources"]]})
    try:
        (found,) = cluster.wait_for(lambda: problems(cluster, "permissions"))
    finally:
        cluster.api.patch(role, {"rules": rules})
    assert "may not create pods/eviction" in found


def test_a_lost_bundle_shows_as_a_cause_and_as_refused_pods(cluster):
    path = f"{MUTATING}/gpuwarden"
    webhooks = cluster.api.get(path)["webhooks"]
    wipe = [{"op": "remove", "path": "/webhooks/0/clientConfig/caBundle"}]
    cluster.api.patch(path, wipe, kind="json")
    try:
        assert "no caBundle" in problems(cluster, "certificate")[0]
        assert "x509" in cluster.wait_for(lambda: problems(cluster, "registration"))[0]
    finally:
        cluster.api.patch(path, {"webhooks": webhooks})
        cluster.wait_for(lambda: not problems(cluster, "registration"))


def test_a_dead_leader_is_noticed_though_the_lease_names_it(cluster, monkeypatch):
    monkeypatch.setattr(install, "_LEASE_TIMEOUT_SECONDS", 0.5)
    cluster.installation.replicas[0].kill()
    assert "no replica leads" in problems(cluster, "leader")[0]


def test_the_command_exits_with_1_on_an_error_and_gives_each_finding_a_fix(cluster):
    cluster.add_node("unlabelled", 4, labels={})
    command = [*GPUWARDEN, "doctor", "--kubeconfig", cluster.kubeconfig, "-o", "json"]
    done = subprocess.run(command, capture_output=True, text=True)
    (finding,) = [each for each in json.loads(done.stdout) if each["level"] != "ok"]
    assert (done.returncode, finding["check"], finding["level"]) == (1, "nodes", "error")
    assert finding["fix"].startswith("kubectl label node unlabelled")
