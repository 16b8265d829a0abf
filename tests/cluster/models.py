"""A cluster of three GPU models, and queues with quotas of them."""

from tests.cluster.builders import node, queue, settings
from webhook.kube.names import MODEL_LABEL

PRODUCT = "nvidia.com/gpu.product"
CLOUD = "cloud.google.com/gke-accelerator"
PRODUCTS = {"l4": "NVIDIA-L4", "a100": "NVIDIA-A100-SXM4-80GB", "h100": "NVIDIA-H100-80GB-HBM3"}
H100_POOL = {"key": "pool", "value": "h100"}


def gpu_model(name, product=None, **fields):
    selector = {"matchLabels": {PRODUCT: product or PRODUCTS[name]}}
    return {"name": name, "nodeSelector": selector, **fields}


def three_models(h100=None, **spec):
    """`h100` has more fields for that model, or others."""
    last = gpu_model("h100", tolerations=[H100_POOL]) | (h100 or {})
    return settings(gpuModels=[gpu_model("l4"), gpu_model("a100"), last], **spec)


def model_nodes(h100=6, a100=4, l4=2):
    """Each has NVIDIA's label and the cloud's. The H100s have a taint of their own."""
    for model, count, gpus in (("h100", h100, 8), ("a100", a100, 8), ("l4", l4, 4)):
        labels = {"hardware": "gpu", PRODUCT: PRODUCTS[model], CLOUD: f"nvidia-{model}"}
        taints = [H100_POOL | {"effect": "NoSchedule"}] if model == "h100" else None
        for number in range(count):
            yield node(f"{model}-{number}", gpus, labels=labels, taints=taints)


def model_queue(name, quota=None, *, parent=None, **models):
    """A model's value is its quota, or its fields."""
    made = queue(name, quota, parent=parent)
    bounds = {m: each if isinstance(each, dict) else {"quota": each} for m, each in models.items()}
    made["spec"].setdefault("resources", {"gpu": {}})["gpu"]["models"] = bounds
    return made


def naming(model):
    return {MODEL_LABEL: model}


def model_of(stored):
    return stored["metadata"].get("labels", {}).get(MODEL_LABEL)
