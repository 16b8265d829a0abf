import msgspec
import pytest

from webhook.kube.accelerators import BUILT_IN
from webhook.kube.gpu_nodes import GpuNode
from webhook.kube.node import Node
from webhook.kube.tolerations import Taint
from webhook.policy.cluster_fit import ClusterFit, shipped
from webhook.policy.loading import load_objects
from webhook.sandbox.kubelet import node
from webhook.sandbox.mixed_cluster import gke_node, mixed_gpu_nodes


def fit_of(*nodes):
    found = (GpuNode.of(msgspec.convert(each, Node), BUILT_IN) for each in nodes)
    fit = ClusterFit.of(list(filter(None, found)))
    load_objects([fit.policy(), fit.queue()])
    return fit


def taint(key, value="", effect="NoSchedule"):
    return {"key": key, "value": value, "effect": effect}


def tolerates(fit, written):
    return any(each.tolerates(Taint(**written)) for each in fit.tolerations)


def test_nodes_that_are_all_labelled_get_the_shipped_policy():
    fit = fit_of(node("cpu"), node("a", 8), node("b", 8))
    assert (fit.policy(), fit.queue()) == (shipped("Policy"), shipped("Queue"))


def test_labelled_nodes_with_another_gpu_taint_keep_the_label_and_gain_a_toleration():
    fit = fit_of(node("a", 8, taints=[taint("sku", "gpu")]))
    assert (len(fit.required), fit.maximum, fit.quota) == (1, 2, 4)
    assert tolerates(fit, taint("sku", "gpu"))


def test_a_mixed_cluster_needs_no_label_and_is_sized_from_its_nodes():
    nodes = [*mixed_gpu_nodes(), node("labelled", 16)]
    fit = fit_of(*nodes)
    assert (fit.required, fit.maximum, fit.quota) == ((), 16, 64)
    assert all(tolerates(fit, each) for n in nodes for each in n["spec"]["taints"])
    assert "the largest node, labelled" in fit.maximum_reason


def test_with_no_gpu_node_any_usual_one_may_come():
    fit = fit_of(node("cpu", taints=[taint("dedicated", "database")]))
    assert (fit.required, fit.maximum, fit.quota) == ((), 2, 4)
    usual = [taint("sku", "gpu"), taint("amd.com/gpu"), taint("nvidia.com/gpu", "present")]
    assert all(tolerates(fit, each) for each in usual)
    assert "no GPU node yet" in fit.placement_reason


@pytest.mark.parametrize(
    "other",
    [
        taint("node.kubernetes.io/unreachable", effect="NoExecute"),
        taint("nvidia.com/gpu", "unhealthy"),
        taint("dedicated", "database"),
    ],
)
def test_a_taint_for_a_fault_or_another_purpose_is_named_and_not_tolerated(other):
    fit = fit_of(gke_node("a"), node("b", 8, labels={}, taints=[other]))
    assert not tolerates(fit, other)
    assert tolerates(fit, taint("nvidia.com/gpu", "present"))
    assert f"do not tolerate {other['key']}" in fit.placement_reason


def test_a_cordoned_node_counts_and_stays_closed():
    cordoned = gke_node("b", 16)
    cordoned["spec"]["unschedulable"] = True
    fit = fit_of(gke_node("a"), cordoned)
    assert (fit.maximum, fit.quota) == (16, 24)
    assert not tolerates(fit, taint("node.kubernetes.io/unschedulable"))
