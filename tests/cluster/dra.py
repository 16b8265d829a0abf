"""Manifests for dynamic resource allocation."""

import pytest

from tests.cluster.builders import document, pod

DRA = "resource.k8s.io/v1"
GPU = "gpu.nvidia.com"
NVIDIA_CLASSES = {"gpu": GPU, "mig": "mig.nvidia.com", "vfio": "vfio.gpu.nvidia.com"}


def require_dra(cluster):
    if not cluster.api.find(f"/apis/{DRA}"):
        pytest.skip("dynamic resource allocation needs Kubernetes 1.34")


def device_class(name, expression, **spec):
    selectors = [{"cel": {"expression": expression}}]
    return document(DRA, "DeviceClass", name, spec={"selectors": selectors, **spec})


def nvidia_class(kind, **spec):
    selects = f"device.driver == '{GPU}' && device.attributes['{GPU}'].type == '{kind}'"
    return device_class(NVIDIA_CLASSES[kind], selects, **spec)


def resource_slice(name, node, kinds, driver=GPU, generation=1):
    """One device for each of `kinds`."""
    devices = [
        {"name": f"device-{number}", "attributes": {"type": {"string": kind}}}
        for number, kind in enumerate(kinds)
    ]
    pool = {"name": node, "generation": generation, "resourceSliceCount": 1}
    spec = {"driver": driver, "nodeName": node, "pool": pool, "devices": devices}
    return document(DRA, "ResourceSlice", name, spec=spec)


def claim(name, count, device_class=GPU, **exactly):
    size = {"allocationMode": "All"} if count == "all" else {"count": count}
    request = {"name": "devices", "exactly": {"deviceClassName": device_class, **size, **exactly}}
    return document(DRA, "ResourceClaim", name, spec={"devices": {"requests": [request]}})


def claim_template(name, count):
    return document(DRA, "ResourceClaimTemplate", name, spec={"spec": claim(name, count)["spec"]})


def reference(source, name="devices"):
    named = (
        "resourceClaimName" if source["kind"] == "ResourceClaim" else "resourceClaimTemplateName"
    )
    return {"name": name, named: source["metadata"]["name"]}


def using(name, source, gpus=0, **shape):
    return pod(name, gpus, resourceClaims=[reference(source)], **shape)
