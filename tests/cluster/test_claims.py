"""A resource claim is charged for the GPUs that it takes from others, once."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.cluster.builders import deployment, pod, queue
from tests.cluster.dra import (
    NVIDIA_CLASSES,
    claim,
    claim_template,
    nvidia_class,
    reference,
    require_dra,
    resource_slice,
    using,
)
from tests.cluster.gate import wait_held
from tests.cluster.tenants import wait_charged
from webhook.kube.names import CLAIMED_ANNOTATION


@pytest.fixture
def lab(cluster):
    """A node with devices of each of NVIDIA's classes, and a queue with a quota and limit of 1."""
    require_dra(cluster)
    cluster.add_node("dra-1", labels={"hardware": "gpu"})
    cluster.apply(*map(nvidia_class, NVIDIA_CLASSES))
    cluster.apply(resource_slice("dra-1", "dra-1", ["gpu"] * 4 + ["mig"] * 7 + ["vfio"] * 2))
    cluster.apply(queue("lab", 1, 1, namespaces=[cluster.namespace]))
    return cluster


@pytest.mark.parametrize(("kind", "count", "gpus"), [("vfio", 1, 1), ("mig", 7, 0.994)])
def test_passthrough_and_mig_devices_are_gpus(lab, kind, count, gpus):
    first, second = (claim(name, count, NVIDIA_CLASSES[kind]) for name in "ab")
    lab.apply(first, second, using("a", first, priority="build"))
    lab.wait_running("a")
    wait_charged(lab, lab=gpus)
    assert "quota: " in lab.denial(using("b", second, priority="build"))


def test_pods_that_share_a_claim_hold_its_quota_once_until_the_last_has_gone(lab):
    shared, other = claim("shared", 1), claim("other", 1)
    lab.apply(shared, other)
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda name: lab.apply(using(name, shared, priority="build")), "abc"))
    lab.wait_running("a", "b", "c")
    wait_charged(lab, lab=1)
    lab.apply(using("late", shared, priority="build"))
    lab.wait_running("late")
    for name in "abc":
        lab.delete(name)
    lab.wait_gone(*"abc")
    assert "quota: " in lab.denial(using("d", other, priority="build"))
    lab.delete("late")
    wait_charged(lab)


def test_borrowers_that_share_a_claim_wait_for_the_limit_together_and_then_all_run(lab):
    first, shared = claim("first", 1), claim("shared", 1)
    lab.apply(first, shared, using("first", first))
    lab.wait_running("first")
    lab.apply(*(using(name, shared) for name in "abc"))
    wait_held(lab, "c", "LimitReached")
    assert lab.gated() == ["a", "b", "c"]
    lab.delete("first")
    lab.wait_running("a", "b", "c")


def test_a_service_whose_replicas_share_a_claim_fits_a_quota_of_one(lab):
    shared = lab.apply(claim("shared", 1))
    applied = lab.kubectl(
        "apply", documents=[deployment("chat", replicas=3, resourceClaims=[reference(shared)])]
    )
    assert applied.stderr == ""
    wait_charged(lab, lab=1)
    lab.wait_for(lambda: len(lab.running()) == 3)
    twice = pod("twice", resourceClaims=[reference(shared), reference(shared, "again")])
    assert lab.apply(twice, dry_run=True)["metadata"]["annotations"][CLAIMED_ANNOTATION] == "1000"


def test_a_monitor_with_admin_access_is_charged_nothing(lab):
    allowed = {"resource.kubernetes.io/admin-access": "true"}
    lab.api.patch(f"/api/v1/namespaces/{lab.namespace}", {"metadata": {"labels": allowed}})
    everything = lab.apply(claim("everything", "all", adminAccess=True))
    stored = lab.apply(using("monitor", everything, priority="build"))
    assert "schedulingGates" not in stored["spec"]
    lab.wait_running("monitor")
    lab.apply(pod("whole-quota", 1, priority="build"))
    wait_charged(lab, lab=1)


def test_a_template_that_comes_a_moment_after_its_pod_is_waited_for(lab):
    template = claim_template("late", 1)
    with ThreadPoolExecutor() as pool:
        creating = pool.submit(lab.apply, using("a", template))
        with pytest.raises(TimeoutError):
            creating.result(timeout=0.5)
        lab.apply(template)
    assert creating.result()["metadata"]["annotations"][CLAIMED_ANNOTATION] == "1000"
    lab.wait_running("a")
