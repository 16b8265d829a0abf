"""On an idle cluster: how soon a large gang is bound."""

import time
from collections.abc import Iterator
from functools import partial
from itertools import count

import msgspec

from benchmarks.figures import BenchmarkError, Row, at_most, interleaved
from benchmarks.native import PLAIN, native_cluster
from benchmarks.processes import wait_until_quiet
from benchmarks.stage import TEAMS, Cluster, new_stage
from benchmarks.workloads import training_pod
from webhook.kube.meta import Json, Object
from webhook.kube.names import GANG_LABEL, GANG_SIZE_ANNOTATION

MEMBERS = 512
_GPUS_PER_NODE = 8
_numbers = count()


def run() -> Iterator[Row]:
    with new_stage() as stage, stage.serving(), native_cluster() as native:
        stage.use_models_and_users()
        for cluster in (stage, native):
            cluster.add_nodes(MEMBERS // _GPUS_PER_NODE + 8, gpus=_GPUS_PER_NODE)
        turns = partial(_bind_gang, stage, TEAMS[0]), partial(_bind_gang, native, PLAIN)
        ours, theirs = interleaved(*turns, rounds=3)
        measure = f"a gang of {MEMBERS}, first create until all bound: s"
        yield Row(measure, ours, "the scheduler alone", theirs, at_most(2.5))


def _bind_gang(cluster: Cluster, namespace: str) -> float:
    """Both sides get the same pods: without gpuwarden, a gang's marks mean nothing."""
    gang = f"gang-{next(_numbers)}"
    seconds = bind_all(cluster, namespace, [_member(namespace, gang, i) for i in range(MEMBERS)])
    cluster.delete_pods(namespace)
    return seconds


def bind_all(cluster: Cluster, namespace: str, pods: list[Json]) -> float:
    """Seconds from the first create until every pod is bound."""
    path = f"/api/v1/namespaces/{namespace}/pods"
    version = cluster.api.get(path, params={"limit": 1})["metadata"]["resourceVersion"]
    wait_until_quiet()
    started = time.perf_counter()
    creating = [cluster.create_later(each) for each in pods]
    bound: set[str] = set()
    while len(bound) < len(pods):  # The API server ends a watch that falls behind.
        params = {"fieldSelector": "spec.nodeName!=", "watch": "true", "resourceVersion": version}
        with cluster.api.stream(path, params=params, timeout=120) as events:
            for line in events:
                metadata = msgspec.convert(msgspec.json.decode(line)["object"], Object).metadata
                if not metadata.uid:
                    raise BenchmarkError(f"the watch of pods failed: {line!r}")
                version = metadata.resource_version
                bound.add(metadata.uid)
                if len(bound) == len(pods):
                    break
    seconds = time.perf_counter() - started
    for each in creating:
        each.result()
    return seconds


def _member(namespace: str, gang: str, index: int) -> Json:
    pod = training_pod(namespace, 0)
    pod["metadata"] |= {
        "name": f"{gang}-{index}",
        "labels": {GANG_LABEL: gang},
        "annotations": {GANG_SIZE_ANNOTATION: str(MEMBERS)},
    }
    return pod
