"""Reviews with 8 GPU models and quotas of each, against none; and a worker's view of the nodes."""

import gc
import time
import tracemalloc
from collections.abc import Iterator

import msgspec

from benchmarks.figures import BenchmarkError, Row, at_least, at_most
from benchmarks.stage import GPU_MODELS, MODELS, PRODUCT, document, new_stage
from benchmarks.twins import throughput_rows
from webhook.kube.meta import Json
from webhook.kube.names import API_VERSION
from webhook.kube.node import Constraints, Node
from webhook.policy.loading import load_objects
from webhook.policy.model_nodes import ModelNodes, SlimNode
from webhook.sandbox.kubelet import node

CLUSTER_NODES, VIEW_NODES = 80, 5000

_FEATURE_LABELS = 120  # Node Feature Discovery and the GPU Operator add about as many.


def run() -> Iterator[Row]:
    yield from view_rows(VIEW_NODES)
    with new_stage() as ours, new_stage() as theirs:
        for stage in (ours, theirs):
            stage.create_all(map(_node, range(CLUSTER_NODES)))
        ours.define_models()
        with ours.serving() as with_models, theirs.serving() as without:
            twins = (ours, with_models), (theirs, without)
            yield from throughput_rows(*twins, "no models", at_least(0.9))


def view_rows(count: int) -> Iterator[Row]:
    settings = load_objects(
        [document(API_VERSION, "Settings", "default", spec={"gpuModels": GPU_MODELS})]
    ).settings
    texts = [msgspec.json.encode(_node(index)) for index in range(count)]
    tracemalloc.start()
    nodes = {each.name: each for each in map(_slim, texts)}
    view = ModelNodes(settings, nodes.values())
    gc.collect()
    megabytes = tracemalloc.get_traced_memory()[0] / 1e6
    tracemalloc.stop()
    yield Row(f"a worker's view of {count:,} nodes: MB", [megabytes], target=at_most(20))

    started = time.perf_counter()
    view = ModelNodes(settings, nodes.values())
    last = Constraints(selector=(("kubernetes.io/hostname", f"gpu-{count - 1}"),))
    if view.candidates(last, ()) != (MODELS[(count - 1) % len(MODELS)],):
        raise BenchmarkError("the view gave a pod the wrong model")
    milliseconds = (time.perf_counter() - started) * 1000
    yield Row("the first review after a node changes, at worst: ms", [milliseconds])


def _node(index: int) -> Json:
    labels = {f"feature.node.kubernetes.io/cpu-cpuid.F{n}": "true" for n in range(_FEATURE_LABELS)}
    labels |= {"hardware": "gpu", PRODUCT: MODELS[index % len(MODELS)]}
    labels |= {"example.com/instance-id": f"i-{index:017x}", "example.com/rack": f"r{index // 16}"}
    return node(f"gpu-{index}", 8, labels=labels)


def _slim(text: bytes) -> SlimNode:
    return SlimNode.of(msgspec.json.decode(text, type=Node))
