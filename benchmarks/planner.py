"""One plan over 10,000 pods, 1,000 queues and 1,000 nodes, and how that grows."""

import time
from collections.abc import Iterator
from functools import partial
from random import Random

from benchmarks.figures import BenchmarkError, Row, at_most, interleaved
from webhook.kube.names import API_VERSION
from webhook.kube.node import Constraints
from webhook.kube.resources import Resources
from webhook.planner.cycle import plan
from webhook.planner.records import NodeRecord, PodRecord, Shape, needs_of
from webhook.planner.state import ClusterState
from webhook.policy.loading import load_objects

GPU = "nvidia.com/gpu"
MODELS = ("a100", "h100", "l4")
# How full the nodes are. When they are full, half of the queues hold every GPU.
LOADS = {"empty nodes": 0.0, "half-full nodes": 0.5, "full nodes": 1.0}


def cluster(size: int, load: float) -> ClusterState:
    """`size` nodes of 8 GPUs and `size` queues in two levels, with ten times as many pods."""
    dice = Random(1)
    departments = [f"department-{index}" for index in range(size // 20)]
    teams = [f"team-{index}" for index in range(size - len(departments))]
    specs: dict[str, object] = {name: {} for name in departments}
    for name in teams:
        gpu = {"quota": dice.choice([0, 2, 4]), "limit": dice.choice([-1, 32])}
        specs[name] = {"parentQueue": dice.choice(departments), "resources": {"gpu": gpu}}
    policies = load_objects(
        {"apiVersion": API_VERSION, "kind": "Queue", "metadata": {"name": name}, "spec": spec}
        for name, spec in specs.items()
    )
    allocatable = {GPU: 8000, "cpu": 128_000, "memory": 2**40 * 1000, "pods": 110_000}
    nodes = [NodeRecord(f"node-{i}", allocatable, {"model": MODELS[i % 3]}) for i in range(size)]
    pods: list[PodRecord] = []

    def add(queue: str, gpus: int, node: str = "") -> None:
        request = Resources.of(gpus * 1000, dice.randint(1, 12) * gpus * 1000, gpus * 2**35)
        needs = needs_of(
            {GPU: request.gpu, "cpu": request["cpu"], "memory": request["memory"] * 1000}
        )
        picky = not node and dice.random() < 0.3
        where = Constraints(selector=(("model", dice.choice(MODELS)),) if picky else ())
        name, priority = f"pod-{len(pods)}", dice.choice([50] * 8 + [75, 100])
        pods.append(
            PodRecord(
                uid=name,
                namespace="ns",
                name=name,
                queue=queue,
                request=request,
                preemptible=priority < 100,
                priority=priority,
                shape=Shape(needs, where),
                created=len(pods),
                gated=not node,
                node=node,
            )
        )

    for node in nodes:
        free = int(8 * load)
        while free:
            gpus = min(free, dice.choice([1, 1, 1, 2, 4]))
            add(dice.choice(teams[: len(teams) // 2]), gpus, node.name)
            free -= gpus
    while len(pods) < size * 10:
        add(dice.choice(teams), dice.choice([1, 1, 2, 4, 8]))
    usage = {name: dice.random() / size for name in specs}
    return ClusterState(
        queues=policies.queues, settings=policies.settings, pods=pods, nodes=nodes, past_usage=usage
    )


def run() -> Iterator[Row]:
    for title, load in LOADS.items():
        quarter, whole, double = interleaved(
            *(partial(_milliseconds, cluster(size, load)) for size in (250, 1000, 2000)), rounds=3
        )
        yield Row(f"{title}: CPU ms", whole, target=at_most(1000))
        yield Row(f"{title}, twice the size: CPU ms", double, "an eighth of that", quarter)


def _milliseconds(snapshot: ClusterState) -> float:
    started = time.process_time()
    decided = plan(snapshot, 10**6)
    if not (decided.releases or decided.evictions):
        raise BenchmarkError("the plan does nothing")
    return (time.process_time() - started) * 1000
