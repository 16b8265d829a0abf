"""`check` and the real API server come to the same decisions and the same patched pods."""

import json

import pytest

from tests.cluster.builders import (
    container,
    deployment,
    document,
    job,
    pod,
    policy,
    stand_in_crd,
    template,
)
from webhook import bundled
from webhook.cluster.api import ApiError
from webhook.kube.affinity import REQUIRED
from webhook.kube.quantity import parse_quantity
from webhook.offline.check import cluster_for
from webhook.policy.reading import read, read_text

BUILT_IN = ("v1", "apps/v1", "batch/v1")
SIZES = policy(
    "sizes", {"name": "cpu", "defaults": {"requests": {"cpu": "500m"}, "limits": {"memory": "1Gi"}}}
)
ZONES = [{"matchExpressions": [{"key": "zone", "operator": "In", "values": [z]}]} for z in "ab"]


def ours(stored):
    """What our patches can touch, less what the API server adds itself."""
    spec = stored["spec"]
    tolerations = [
        {key: value for key, value in each.items() if value}
        for each in spec.get("tolerations", ())
        if not each.get("key", "").startswith("node.kubernetes.io/")
    ]
    sizes = [
        {
            (kind, name): parse_quantity(quantity)
            for kind in ("requests", "limits")
            for name, quantity in each.get("resources", {}).get(kind, {}).items()
        }
        for each in spec["containers"]
    ]
    affinity = spec.get("affinity", {}).get("nodeAffinity")
    queue = stored["metadata"].get("labels", {}).get("gpuwarden.dev/queue")
    return queue, spec.get("priorityClassName"), tolerations, affinity, sizes


def check(documents, namespace="default"):
    offline = cluster_for(documents, None, namespace)
    for each in documents:
        offline.learn(each)
    return [applied for each in documents if (applied := offline.apply(each))]


def checked(*manifests):
    documents = read_text("\n---\n".join(map(json.dumps, manifests)))
    return check(documents)


def admitted(cluster, manifest, **options):
    try:
        return cluster.apply(manifest, **options)
    except ApiError as error:
        if "gpuwarden.dev" not in error.message:
            raise
        return None


def test_the_examples_applied_in_order_get_the_same_decisions(cluster):
    documents = read(*sorted(bundled.EXAMPLES.glob("*.yaml")))
    expected = [each.decision.allowed for each in check(documents)]
    outcomes = [bool(admitted(cluster, documents[0].data))]
    cluster.wait_for(lambda: len(cluster.pods()) == 3)
    outcomes += [bool(admitted(cluster, each.data)) for each in documents[1:]]
    assert outcomes == expected == [True, True, True, False, False]


@pytest.mark.parametrize(
    "manifest",
    [
        pod("w", 1, affinity={"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": ZONES}}}),
        pod("w", cpu=2),
        deployment("w", 2, tolerations=[{"key": "hardware", "operator": "Exists"}]),
        deployment("w", 1, owner_labels={"priorityClassName": "build"}) | {"kind": "StatefulSet"},
        deployment("w", 1) | {"kind": "ReplicaSet"},
        job("w", initContainers=[container("sidecar", 1, restartPolicy="Always")]),
    ],
    ids=lambda manifest: manifest["kind"],
)
def test_the_pod_that_check_foresees_is_the_pod_that_is_stored(cluster, manifest):
    cluster.apply(SIZES, manifest)
    (stored,) = cluster.wait_for(cluster.pods)
    (applied,) = checked(SIZES, manifest)
    assert ours(applied.pods[0].subject.object) == ours(stored)


def test_the_fields_built_in_workloads_get_the_same_decisions(cluster, field):
    compared = 0
    for path in sorted((field / "manifests").glob("*.yaml")):
        for applied in check(read(path), cluster.namespace):
            manifest = applied.workload.document
            if (
                manifest["apiVersion"] not in BUILT_IN
                or applied.exempt
                or applied.pods[0].subject.claims
            ):
                continue
            manifest["metadata"] = manifest["metadata"] | {"namespace": cluster.namespace}
            (alone,) = checked(manifest)
            stored = admitted(cluster, manifest, dry_run=True)
            assert bool(stored) == alone.decision.allowed, path.name
            if stored and manifest["kind"] == "Pod":
                assert ours(alone.pods[0].subject.object) == ours(stored), path.name
            compared += 1
    assert compared > 15


def test_other_projects_kinds_are_validated_at_apply_or_say_that_they_cannot_be(cluster):
    ray, kserve = ("ray.io/v1", "RayJob"), ("serving.kserve.io/v1beta1", "InferenceService")
    cluster.apply(stand_in_crd(*ray), stand_in_crd(*kserve))
    groups = {"rayClusterSpec": {"workerGroupSpecs": [{"replicas": 2, "template": template(4)}]}}
    assert 'a pod of RayJob "r" asks for 4 GPUs' in cluster.denial(document(*ray, "r", spec=groups))
    model = document(*kserve, "m", spec={"predictor": {"model": {"storageUri": "hf://model"}}})
    assert "will be validated when created" in cluster.kubectl("apply", documents=[model]).stderr
