"""Reads a cluster's GPU nodes once."""

from collections import Counter
from collections.abc import Iterable
from http import HTTPStatus

from webhook.cluster.api import Api, ApiError
from webhook.cluster.claims import resource_api
from webhook.kube.accelerators import Accelerators
from webhook.kube.devices import DeviceClass, ResourceSlice, resources_of
from webhook.kube.gpu_nodes import GpuNode
from webhook.kube.node import Node


def list_gpu_nodes(api: Api, accelerators: Accelerators) -> list[GpuNode]:
    return gpu_nodes_among(api, api.list("/api/v1/nodes", Node), accelerators)


def gpu_nodes_among(api: Api, nodes: Iterable[Node], accelerators: Accelerators) -> list[GpuNode]:
    try:
        devices = _dra_gpus(api, accelerators)
    except ApiError as error:  # The cluster has no DRA, or an older install's role lacks it.
        if error.status not in (HTTPStatus.NOT_FOUND, HTTPStatus.FORBIDDEN):
            raise
        devices = Counter()
    found = (GpuNode.of(node, accelerators, devices[node.metadata.name]) for node in nodes)
    return [node for node in found if node]


def _dra_gpus(api: Api, accelerators: Accelerators) -> Counter[str]:
    """In thousandths, by node. Only the newest generation of each pool counts."""
    root, gpus = resource_api(api), Counter[str]()
    classes = [(c.metadata.name, c.spec) for c in api.list(f"{root}/deviceclasses", DeviceClass)]
    if not classes:
        return gpus
    from webhook.policy.device_selectors import selects  # It loads the CEL library.

    slices = [each.spec for each in api.list(f"{root}/resourceslices", ResourceSlice)]
    slices.sort(key=lambda spec: spec.pool.generation)
    newest = {(spec.driver, spec.pool.name): spec.pool for spec in slices}
    for spec in slices:
        for device in spec.devices if spec.pool == newest[spec.driver, spec.pool.name] else ():
            fields = device.basic or device
            matching = (each for each in classes if selects(each[1], spec.driver, fields))
            weights = map(accelerators.weight, resources_of(matching, accelerators))
            gpus[fields.node_name or spec.node_name] += max(weights, default=0)
    return gpus
