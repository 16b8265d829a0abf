"""Lists a cluster's GPU nodes once."""

from webhook.cluster.api import Api
from webhook.kube.accelerators import Accelerators
from webhook.kube.gpu_nodes import GpuNode
from webhook.kube.node import Node


def list_gpu_nodes(api: Api, accelerators: Accelerators) -> list[GpuNode]:
    nodes = (GpuNode.of(node, accelerators) for node in api.list("/api/v1/nodes", Node))
    return [node for node in nodes if node]
