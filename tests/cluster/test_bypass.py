"""What a tenant can try on a pod is refused or counted. docs/threat-model.md has the rest."""

import pytest

from tests.cluster.builders import container, deployment, document, pod, policy, queue, settings
from tests.cluster.gate import unregistered, wait_held
from tests.cluster.people import wait_allowed
from tests.cluster.scene import refusal
from tests.cluster.tenants import Tenant, wait_charged
from webhook.kube.names import CLAIMED_ANNOTATION, GATE, QUEUE_LABEL

SHOW_ALL = [{"name": "NVIDIA_VISIBLE_DEVICES", "value": "all"}]


@pytest.fixture
def lab(cluster):
    """The namespace's own queue guarantees 2 GPUs, and allows no more."""
    cluster.add_node("gpu-1", gpus=8)
    cluster.apply(queue("lab", 2, 2, namespaces=[cluster.namespace]), queue("other", 2))
    return cluster


@pytest.fixture
def editor(lab):
    return Tenant(lab, "edit")


@pytest.fixture
def owner(lab):
    return Tenant(lab, "wildcard")


def fill(lab, tenant):
    """Pod "running" holds the whole quota, and pod "waiting" is at the gate."""
    tenant.create(pod("running", 2, priority="build"))
    lab.wait_running("running")
    tenant.create(pod("waiting", 1))
    # If the leader's write fell within a denied patch, the API server would review that twice.
    wait_held(lab, "waiting", "LimitReached")


def labelled(**labels):
    return {"metadata": {"labels": labels}}


def resized(**limits):
    resources = {"requests": limits, "limits": limits}
    return {"spec": {"containers": [{"name": "main", "resources": resources}]}}


@pytest.mark.parametrize("role", ["edit", "wildcard"])
def test_a_pod_cannot_leave_its_queue_or_skip_the_gate(lab, role):
    tenant = Tenant(lab, role)
    fill(lab, tenant)
    for value in ("other", "", None):
        assert "is fixed" in refusal(tenant.patch, "running", labelled(**{QUEUE_LABEL: value}))
    ungate = {"spec": {"schedulingGates": None}}
    assert "only gpuwarden removes" in refusal(tenant.patch, "waiting", ungate)
    assert "node-name: " in refusal(tenant.create, pod("placed", 1, nodeName="gpu-1"))
    assert "may not use" in refusal(tenant.create, pod("guest", 1, queue="other"))
    critical = pod("critical", 1, priorityClassName="system-cluster-critical")
    assert "no-system-classes" in refusal(tenant.create, critical)
    assert [record["user"] for record in lab.records("denied")] == [tenant.username] * 7

    tenant.patch("running", labelled(priorityClassName="train", **{"kai.scheduler/queue": "other"}))
    assert "quota: " in refusal(tenant.create, pod("more", 1, priority="build"))
    wait_charged(lab, lab=2)
    assert lab.gated() == ["waiting"]


def test_a_borrowed_owner_gives_a_class_and_with_it_the_charge(lab, editor):
    idle = editor.create(deployment("idle", replicas=0))["metadata"]
    reference = {"apiVersion": "apps/v1", "kind": "Deployment", "name": "idle", "uid": idle["uid"]}
    adopted = pod("adopted-", 2)
    adopted["metadata"]["ownerReferences"] = [reference]
    assert editor.create(adopted)["spec"]["priorityClassName"] == "inference"
    assert "quota: " in refusal(editor.create, adopted)


def test_a_system_class_on_a_cpu_pod_counts_against_the_cpu_quota(lab, editor):
    lab.apply(queue("lab", cpu={"quota": 2}, namespaces=[lab.namespace]))
    critical = pod("critical-", cpu=2, priorityClassName="system-cluster-critical")
    editor.create(critical)
    assert "quota: " in refusal(editor.create, critical)


def test_an_endless_grace_period_does_not_stall_an_eviction(lab, editor):
    lab.apply(settings(reclaim={"maxGracePeriod": "30s"}))
    editor.create(pod("slow", 2, terminationGracePeriodSeconds=10**9))
    lab.wait_running("slow")
    lab.slow_to_stop("slow")
    editor.create(pod("urgent", 2, priority="build"))
    grace = lab.wait_for(lambda: lab.pod("slow")["metadata"].get("deletionGracePeriodSeconds"))
    assert (grace, lab.gated()) == (30, ["urgent"])


def test_a_disruption_budget_keeps_its_pod_counted_and_is_named_to_who_waits(lab, editor):
    spec = {"minAvailable": 1, "selector": {"matchLabels": {"app": "kept"}}}
    lab.apply(document("policy/v1", "PodDisruptionBudget", "keep-me", spec=spec))
    editor.create(pod("kept", 2, labels={"app": "kept"}))
    lab.wait_running("kept")
    editor.create(pod("urgent", 2, priority="build"))
    lab.wait_for(lambda: "keep-me" in str(lab.pod("urgent")["status"]))
    assert (lab.running(), lab.gated()) == (["kept"], ["urgent"])


def test_the_status_route_changes_neither_the_queue_nor_whether_a_pod_has_ended(lab, owner):
    fill(lab, owner)
    moved = labelled(**{QUEUE_LABEL: "other"})
    assert "is fixed" in refusal(owner.patch, "running/status", moved)
    for phase in ("Succeeded", "Failed"):
        assert "phase: " in refusal(owner.patch, "running/status", {"status": {"phase": phase}})
    owner.patch("running/status", {"status": {"conditions": [{"type": "mine", "status": "True"}]}})
    wait_charged(lab, lab=2)

    lab.finish("running")
    lab.wait_running("waiting")
    assert "phase: " in refusal(owner.patch, "running/status", {"status": {"phase": "Running"}})
    owner.create(pod("unmetered"))
    owner.patch("unmetered/status", {"status": {"phase": "Failed"}})


def test_nodes_and_controllers_end_pods_during_an_outage_and_tenants_do_not(lab, owner):
    names = ["by-node", "by-collector"]
    owner.create(*(pod(name, 1) for name in names))
    lab.wait_running(*names)
    for replica in lab.installation.replicas:
        replica.kill()
    ended = {"status": {"phase": "Failed"}}
    assert "failed calling webhook" in refusal(owner.patch, "by-node/status", ended)

    # The test cluster has no node authorizer, so the node gets its rights in the namespace.
    # The collector may patch a status, but kubectl reads the pod first.
    node, collector = "system:node:gpu-1", "system:serviceaccount:kube-system:pod-garbage-collector"
    rbac = "rbac.authorization.k8s.io"
    role = {"apiGroup": rbac, "kind": "Role", "name": "wildcard"}
    users = [{"apiGroup": rbac, "kind": "User", "name": name} for name in (node, collector)]
    lab.apply(document(f"{rbac}/v1", "RoleBinding", "callers", roleRef=role, subjects=users))
    wait_allowed(lab, node, verb="get", resource="pods", namespace=lab.namespace)

    callers = [[f"--as={node}", "--as-group=system:nodes"], [f"--as={collector}"]]
    change = ["--subresource=status", "--type=merge", '-p={"status": {"phase": "Failed"}}']
    for name, caller in zip(names, callers, strict=True):
        lab.kubectl(*caller, "patch", "pod", name, *change)
        assert lab.pod(name)["status"]["phase"] == "Failed"


@pytest.mark.parametrize("route", ["pods/{name}/binding", "bindings"])
def test_a_binding_neither_passes_the_gate_nor_rewrites_our_marks(lab, owner, route):
    def bind(name, **metadata):
        body = {"metadata": {"name": name, **metadata}, "target": {"name": "gpu-1"}}
        owner.api.create(f"/api/v1/namespaces/{lab.namespace}/{route.format(name=name)}", body)

    owner.create(pod("released", 2, priority="build", schedulerName="mine"))
    lab.wait_for(lambda: not lab.gated())
    owner.create(pod("waiting", 1))
    assert "schedulingGates" in refusal(bind, "waiting")
    assert "binding: " in refusal(bind, "released", labels={QUEUE_LABEL: "other"})
    assert "binding: " in refusal(bind, "released", annotations={CLAIMED_ANNOTATION: "0"})
    bind("released")
    lab.wait_running("released")
    wait_charged(lab, lab=2)


def test_relabelling_the_namespace_neither_exempts_it_nor_changes_its_queue(lab, owner):
    disguise = labelled(**{"kubernetes.io/metadata.name": "kube-system", QUEUE_LABEL: "other"})
    owner.api.patch(f"/api/v1/namespaces/{lab.namespace}", disguise)
    assert owner.create(pod("a", 2, priority="build"))["metadata"]["labels"][QUEUE_LABEL] == "lab"
    assert "quota: " in refusal(owner.create, pod("b", 1, priority="build"))


def test_a_write_about_something_else_keeps_our_marks_without_being_refused(lab, editor):
    fill(lab, editor)
    editor.kubectl("label", "pod", "running", "team=blue")
    whole = [{"op": "replace", "path": "/metadata/labels", "value": {"team": "red"}}]
    kept = editor.patch("running", whole, "json")["metadata"]["labels"]
    assert kept == {"team": "red", QUEUE_LABEL: "lab"}

    shape = {"automountServiceAccountToken": False, "schedulingGates": [{"name": "example.com/a"}]}
    editor.kubectl("apply", documents=[pod("bare", 1, queue="lab", **shape)])
    editor.kubectl("apply", documents=[pod("bare", 1, **shape)])
    wait_held(lab, "bare", "OtherGates")  # `kubectl replace` does not retry on a conflict.
    stored = lab.pod("bare")
    del stored["metadata"]["labels"], stored["metadata"]["resourceVersion"]
    del stored["spec"]["schedulingGates"]
    editor.kubectl("replace", documents=[stored])
    stored = lab.pod("bare")
    assert stored["metadata"]["labels"] == {QUEUE_LABEL: "lab"}
    assert stored["spec"]["schedulingGates"] == [{"name": GATE}]


def test_the_queue_label_may_change_where_no_count_depends_on_it(lab, editor):
    with unregistered(lab):
        editor.create(pod("old", 1, nodeName="gpu-1"))
    assert "is fixed" in refusal(editor.patch, "old", labelled(**{QUEUE_LABEL: "other"}))
    editor.patch("old", labelled(**{QUEUE_LABEL: "lab"}))
    editor.create(pod("cpu-only", cpu=1), pod("done", 1))
    lab.finish("done")
    for name in ("cpu-only", "done"):
        assert "labels" not in editor.patch(name, labelled(**{QUEUE_LABEL: None}))["metadata"]


def test_a_copied_gate_does_not_strand_a_pod_that_has_no_queue(cluster):
    exempt = cluster.add_namespace("kube-system")
    copied = {"schedulingGates": [{"name": GATE}]}
    cluster.apply(pod("unqueued", **copied), pod("exempt", 1, namespace=exempt, **copied))
    cluster.wait_for(lambda: not cluster.gated() and not cluster.gated(namespace=exempt))


def test_a_resize_cannot_pass_a_quota_or_a_maximum(resizing, lab, owner):
    most = {"name": "memory", "maximum": {"perContainer": {"memory": "4Gi"}}}
    owner.create(pod("large", memory="16Gi", cpu=1))
    lab.apply(queue("lab", cpu={"quota": 4}, namespaces=[lab.namespace]), policy("size", most))
    owner.create(pod("served", cpu=2, memory="1Gi", priority="inference"))

    def resize(name, **limits):
        return owner.patch(f"{name}/resize", resized(**limits), "strategic")

    assert "resize: " in refusal(resize, "served", cpu="3")
    assert "size/memory" in refusal(resize, "served", memory="5Gi")
    assert "size/memory" in refusal(resize, "large", memory="17Gi")
    resize("large", memory="8Gi")
    resize("served", cpu="1", memory="4Gi")
    wait_charged(lab, "cpu", lab=1)


@pytest.mark.parametrize("gpus", [0, 1])
def test_a_debug_container_cannot_ask_for_gpus_through_its_environment(lab, owner, gpus):
    def debug(**fields):
        change = {"spec": {"ephemeralContainers": [container("debug", **fields)]}}
        return owner.patch("a/ephemeralcontainers", change, "strategic")

    owner.create(pod("a", gpus))
    assert "visible-devices" in refusal(debug, env=SHOW_ALL)
    assert debug()["spec"]["ephemeralContainers"]


@pytest.mark.parametrize(
    ("shape", "warning"),
    [
        ({"annotations": {"gpu-fraction": "0.5"}}, "gpu-fraction, which gpuwarden does not meter"),
        ({"labels": {"kai.scheduler/preemptibility": "preemptible"}}, "which gpuwarden ignores"),
    ],
)
def test_what_another_scheduler_would_act_on_is_warned_of(cluster, shape, warning):
    for manifest in (pod("a", **shape), deployment("b", **shape)):
        assert warning in cluster.kubectl("apply", documents=[manifest]).stderr


def test_pods_that_came_in_during_an_outage_are_charged_where_they_belong(lab, editor):
    lab.apply(queue("lab", cpu={"quota": 2}, namespaces=[lab.namespace]))
    with unregistered(lab):
        for name in ("lab", "other", "made-up"):
            editor.create(pod(name, cpu=1, queue=name, priorityClassName="inference"))
    wait_charged(lab, "cpu", lab=3)
    assert "quota: " in refusal(editor.create, pod("more", cpu=1, priority="inference"))


def test_no_pod_that_the_api_server_stores_stops_the_leader(lab, owner):
    with unregistered(lab):
        owner.create(pod("absurd", cpu="1e200"), pod("placed", nodeName="gpu-1"))
        owner.create(*(pod("vast-", memory="8E", priorityClassName="build") for _ in range(5)))
    lab.wait_running("placed")
    owner.patch("placed/status", {"status": {"startTime": "0000-01-01T00:00:00Z"}})
    fill(lab, owner)
    wait_charged(lab, lab=2)
