import msgspec
import pytest

from webhook.kube.accelerators import BUILT_IN
from webhook.kube.gpu_nodes import GpuNode, is_gpu_taint
from webhook.kube.node import Node
from webhook.kube.tolerations import Taint
from webhook.sandbox.kubelet import node

GPU_TAINTS = """
    nvidia.com/gpu nvidia.com/gpu=present nvidia.com/gpu=default amd.com/gpu=true sku=gpu
    hardware=gpu dedicated=gpu gpu=true node-type=GPU workload=gpu-workloads pool=h100
    example.com/gpu-only accelerator=nvidia-tesla-t4 node-role.kubernetes.io/gpu gpu=a10g
"""
OTHER_TAINTS = """
    node.kubernetes.io/not-ready node.kubernetes.io/unschedulable node.kubernetes.io/disk-pressure
    nvidia.com/gpu=unhealthy nvidia.com/gpu-error nvidia.com/gpu.xid=79 gpu=fell-off-the-bus
    health.example.com/gpu=true amd-gpu-driver-upgrade=true gpu-burn-in gpu=false dedicated=database
    team=gpu-research cloud.google.com/gke-spot=true CriticalAddonsOnly=true dedicated
    node-role.kubernetes.io/control-plane ToBeDeletedByClusterAutoscaler=1 karpenter.sh/disrupted
"""


@pytest.mark.parametrize("text", (GPU_TAINTS + OTHER_TAINTS).split())
def test_a_gpu_taint_says_only_that_the_node_has_gpus(text):
    key, _, value = text.partition("=")
    assert is_gpu_taint(Taint(key, value, "NoSchedule")) == (text in GPU_TAINTS.split())


@pytest.mark.parametrize(
    ("resources", "labels", "gpus"),
    [
        ({"amd.com/gpu": 8}, {}, 8),
        ({"nvidia.com/mig-1g.5gb": 14, "nvidia.com/gpu": 2}, {}, 4),
        ({}, {"cloud.google.com/gke-accelerator": "nvidia-l4"}, 0),
        ({"nvidia.com/gpu": "1e18"}, {}, None),
        ({"example.com/fpga": 2}, {"hardware": "gpu"}, None),
    ],
)
def test_a_gpu_node_is_known_by_its_resources_or_its_model_label(resources, labels, gpus):
    found = GpuNode.of(
        msgspec.convert(node("a", resources=resources, labels=labels), Node), BUILT_IN
    )
    assert (found and found.gpus) == gpus


def test_unhealthy_gpus_count():
    unhealthy = node("a", 8)
    unhealthy["status"]["allocatable"] = {"nvidia.com/gpu": "0"}
    assert GpuNode.of(msgspec.convert(unhealthy, Node), BUILT_IN).gpus == 8


@pytest.mark.parametrize("resource", ["nvidia.com/gpu", "example.com/widget"])
def test_an_absurd_capacity_is_ignored_and_an_absurd_allocatable_makes_a_node_unreadable(resource):
    odd = node("a", 4)
    odd["status"]["capacity"] = {resource: "1e200"}
    assert GpuNode.of(msgspec.convert(odd, Node), BUILT_IN).gpus == 4
    odd["status"]["allocatable"] = {resource: "1e200"}
    with pytest.raises(msgspec.ValidationError, match="'1e200' is not a quantity"):
        msgspec.convert(odd, Node)
