"""GPU nodes of several models, labelled and tainted as each platform does it."""

from webhook.kube.meta import Json
from webhook.sandbox.kubelet import node


def gpu_operator_node(name: str, gpus: int = 8, product: str = "NVIDIA-H100-80GB-HBM3") -> Json:
    labels = {"nvidia.com/gpu.present": "true", "nvidia.com/gpu.product": product}
    return node(name, gpus, labels=labels, taints=[_no_schedule("nvidia.com/gpu", "")])


def gke_node(name: str, gpus: int = 8) -> Json:
    labels = {"cloud.google.com/gke-accelerator": "nvidia-tesla-a100"}
    return node(name, gpus, labels=labels, taints=[_no_schedule("nvidia.com/gpu", "present")])


def eks_node(name: str, gpus: int = 4) -> Json:
    """EKS adds no taint, so this one is an operator's own."""
    labels = {"karpenter.k8s.aws/instance-gpu-name": "l4"}
    return node(name, gpus, labels=labels, taints=[_no_schedule("dedicated", "gpu")])


def aks_node(name: str, gpus: int = 4) -> Json:
    labels = {"karpenter.azure.com/sku-gpu-name": "T4"}
    return node(name, gpus, labels=labels, taints=[_no_schedule("sku", "gpu")])


def amd_node(name: str, gpus: int = 8) -> Json:
    return node(
        name,
        resources={"amd.com/gpu": gpus},
        labels={"amd.com/gpu.product-name": "AMD_Instinct_MI300X_OAM"},
        taints=[_no_schedule("amd.com/gpu", "")],
    )


def mixed_gpu_nodes() -> list[Json]:
    return [
        *(gpu_operator_node(f"h100-{number}") for number in (1, 2)),
        *(gke_node(f"a100-{number}") for number in (1, 2)),
        eks_node("l4-1"),
        aks_node("t4-1"),
        amd_node("mi300x-1"),
    ]


def _no_schedule(key: str, value: str) -> Json:
    return {"key": key, "value": value, "effect": "NoSchedule"}
