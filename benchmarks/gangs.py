"""On an idle cluster: how soon a large gang is bound, and what nominating costs a lone pod."""

import time
from collections.abc import Iterator
from functools import partial
from itertools import count

import msgspec

from benchmarks.figures import BenchmarkError, Row, at_most, column, interleaved
from benchmarks.gate import PODS, Waits, start_pod
from benchmarks.native import PLAIN, native_cluster
from benchmarks.processes import wait_until_quiet
from benchmarks.stage import TEAMS, Cluster, Stage, document, new_stage
from benchmarks.workloads import inference_pod
from webhook.kube.meta import Json, Object
from webhook.kube.names import API_VERSION, GANG_LABEL, GANG_SIZE_ANNOTATION

MEMBERS = 512
_GPUS_PER_NODE = 8
_numbers = count()


def run() -> Iterator[Row]:
    with new_stage() as stage, stage.serving(), native_cluster() as native:
        for cluster in (stage, native):
            cluster.add_nodes(MEMBERS // _GPUS_PER_NODE + 8, gpus=_GPUS_PER_NODE)
        turns = partial(_bind_all, stage, TEAMS[0]), partial(_bind_all, native, PLAIN)
        ours, theirs = interleaved(*turns, rounds=3)
        measure = f"a gang of {MEMBERS}, first create until all bound: s"
        yield Row(measure, ours, "the scheduler alone", theirs, at_most(2.5))

        stage.create(document(API_VERSION, "Settings", "default", spec={}))
        turns = partial(_start_lone_pod, stage, True), partial(_start_lone_pod, stage, False)
        packed, spread = (column(each, "gated_ms") for each in interleaved(*turns, rounds=PODS))
        yield Row("a nominated pod at the gate: ms", packed, "with packing off", spread)


def _bind_all(cluster: Cluster, namespace: str) -> float:
    """Seconds. Both sides get the same pods: without gpuwarden, a gang's marks mean nothing."""
    gang, path = f"gang-{next(_numbers)}", f"/api/v1/namespaces/{namespace}/pods"
    members = [_member(namespace, gang, index) for index in range(MEMBERS)]
    version = cluster.api.get(path, params={"limit": 1})["metadata"]["resourceVersion"]
    wait_until_quiet()
    started = time.perf_counter()
    creating = [cluster.create_later(each) for each in members]
    bound: set[str] = set()
    while len(bound) < MEMBERS:  # The API server ends a watch that falls behind.
        params = {"fieldSelector": "spec.nodeName!=", "watch": "true", "resourceVersion": version}
        with cluster.api.stream(path, params=params, timeout=120) as events:
            for line in events:
                metadata = msgspec.convert(msgspec.json.decode(line)["object"], Object).metadata
                if not metadata.uid:
                    raise BenchmarkError(f"the watch of pods failed: {line!r}")
                version = metadata.resource_version
                bound.add(metadata.uid)
                if len(bound) == MEMBERS:
                    break
    seconds = time.perf_counter() - started
    for each in creating:
        each.result()
    cluster.delete_pods(namespace)
    return seconds


def _member(namespace: str, gang: str, index: int) -> Json:
    pod = inference_pod(namespace, 0)
    del pod["spec"]["priorityClassName"]  # Training jobs name none.
    pod["metadata"] |= {
        "name": f"{gang}-{index}",
        "labels": {GANG_LABEL: gang},
        "annotations": {GANG_SIZE_ANNOTATION: str(MEMBERS)},
    }
    return pod


def _start_lone_pod(stage: Stage, packing: bool) -> Waits:
    path = stage.api.resource_path(API_VERSION, "Settings", name="default")
    stage.api.patch(path, {"spec": {"packing": {"enabled": packing}}})
    return start_pod(stage, TEAMS[0])
