"""Short ways to write what the planner sees, and to read what it answers."""

from itertools import count

from webhook.kube.node import Constraints
from webhook.kube.resources import Resources
from webhook.planner.records import NodeRecord, PodRecord, Shape, needs_of
from webhook.policy.loading import load_objects
from webhook.queues.planner import plan
from webhook.queues.snapshot import Snapshot

GPU = "nvidia.com/gpu"
NOW = 100_000
TRAIN, BUILD_PREEMPTIBLE, BUILD, INFERENCE = 50, 75, 100, 125
_ages = count()


def node(name, gpus, *, cpu=64, pods=110, resource=GPU, **fields):
    sizes = {resource: gpus, "cpu": cpu, "pods": pods}
    return NodeRecord(name, {key: size * 1000 for key, size in sizes.items()}, **fields)


def pod(name, queue, gpus=1, priority=TRAIN, *, on="", cpu=0, resource=GPU, where=None, **fields):
    """Gated, unless it is on a node. Each is younger than the one before, and all are old."""
    age = next(_ages) / 1e6
    usual = {"uid": name, "created": age, "started": age if on else 0, "gated": not on}
    return PodRecord(
        namespace="ns",
        name=name,
        queue=queue,
        request=Resources.of(gpus * 1000, cpu * 1000),
        preemptible=priority < BUILD,
        priority=priority,
        shape=Shape(needs_of({resource: gpus * 1000, "cpu": cpu * 1000}), where or Constraints()),
        node=on,
        **usual | fields,
    )


def several(prefix, number, *arguments, **fields):
    return [pod(f"{prefix}{index}", *arguments, **fields) for index in range(number)]


def planned(documents, nodes, pods, now=NOW, **more):
    policies = load_objects(documents)
    return plan(
        Snapshot(
            queues=policies.queues, settings=policies.settings, pods=pods, nodes=nodes, **more
        ),
        now,
    )


def released(decided):
    return [release.pod.name for release in decided.releases]


def evicted(decided):
    return sorted(victim.pod.name for each in decided.evictions for victim in each.victims)


def reasons(decided):
    return {uid: hold.reason for uid, hold in decided.holds.items()}
