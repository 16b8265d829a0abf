import pytest

from tests.cluster.builders import document, template
from webhook.kube.workloads import Workload

T = template(1)
# KServe fills in the image.
SIZED = {"containers": [{"name": "main", "resources": {"limits": {"nvidia.com/gpu": 1}}}]}
LLM = "serving.kserve.io/v1alpha1", "LLMInferenceService"
MIN_SCALE = {"annotations": {"autoscaling.knative.dev/min-scale": "3"}}


def ray(**group):
    return {"headGroupSpec": {"template": T}, "workerGroupSpecs": [group | {"template": T}]}


def workload(spec, api_version="example.com/v1", kind="Thing"):
    return Workload.of(document(api_version, kind, "w", spec=spec))


@pytest.mark.parametrize(
    ("spec", "replicas"),
    [
        ({"template": T}, [1]),
        ({"replicas": "3", "template": T}, [3]),
        ({"replicas": None, "template": T}, [1]),
        ({"parallelism": 5, "completions": 2, "template": T}, [2]),
        ({"suspend": True, "template": T}, [0]),
        ({"jobs": [{"replicas": 2, "template": {"spec": {"parallelism": 3, "template": T}}}]}, [6]),
        ({"roles": {"Master": {"template": T}, "Worker": {"replicas": 4, "template": T}}}, [1, 4]),
        ({"replicas": 2, "group": {"size": 3, "leaderTemplate": T, "workerTemplate": T}}, [2, 4]),
        ({"replicas": 2, "group": {"size": 3, "workerTemplate": T}}, [6]),
        ({"predictor": T["spec"]}, [1]),
        ({"predictor": T["spec"] | {"minReplicas": 2}}, [2]),
        ({"predictor": T["spec"] | {"minReplicas": 0}}, [1]),
        ({"template": T | {"metadata": MIN_SCALE}}, [3]),
        ({"runPolicy": {"suspend": True}, "roles": {"Worker": {"template": T}}}, [0]),
        ({"parallelTrialCount": 3, "trialSpec": {"spec": {"parallelism": 2, "template": T}}}, [6]),
        (ray(replicas=2, numOfHosts=4), [1, 8]),
        (ray(minReplicas=3, numOfHosts=2), [1, 6]),
        (ray(replicas=9, maxReplicas=5), [1, 5]),
        (ray(replicas=2, suspend=True), [1, 0]),
        ({"rayClusterSpec": ray(replicas=1, numOfHosts=4)}, [1, 4]),
        ({"suspend": True, "rayClusterSpec": ray(replicas=1)}, [0, 0]),
        ({"replicas": 3, "parallelism": {"tensor": 2}, "template": SIZED}, [3]),
        ({"scaling": {"minReplicas": 2}, "template": SIZED}, [2]),
        ({"replicas": 3, "template": SIZED, "prefill": {"replicas": 2, "template": SIZED}}, [3, 2]),
        ({"replicas": 3, "template": SIZED, "router": {"scheduler": {"template": SIZED}}}, [3, 1]),
        ({"replicas": 2, "parallelism": {"pipeline": 3}, "worker": SIZED}, [6]),
        ({"parallelism": {"data": 32, "dataLocal": 8}, "template": SIZED, "worker": SIZED}, [1, 3]),
        ({"workerTemplate": T}, [1]),
        ({"containers": "none"}, []),
        ({"steps": [{"containerSet": T["spec"]}]}, []),
    ],
)
def test_templates_and_their_replicas_are_found_by_shape(spec, replicas):
    assert [each.replicas for each in workload(spec).templates] == replicas


@pytest.mark.parametrize(
    ("api_version", "kind", "spec", "hidden"),
    [
        ("trainer.kubeflow.org/v1alpha1", "TrainJob", {"runtimeRef": {"name": "torch"}}, True),
        ("example.com/v1", "Model", {"server": {"resources": {"limits": {"a.io/gpu": 1}}}}, True),
        ("example.com/v1", "Model", {"name": "llama", "gpuCount": 2}, True),
        ("helm.toolkit.fluxcd.io/v2", "HelmRelease", {"chart": {}}, True),
        (*LLM, {"model": {"uri": "hf://a/b"}}, True),
        (*LLM, {"template": SIZED, "baseRefs": [{"name": "big"}]}, True),
        (*LLM, {"template": SIZED}, False),
        ("scheduling.run.ai/v2", "Queue", {"resources": {"gpu": {"quota": 1}}}, False),
        ("example.com/v1", "Model", {"template": T}, False),
        ("example.com/v1", "Route", {"host": "example.com"}, False),
        ("gpuwarden.dev/v1", "Policy", {"rules": [{"defaults": {"limits": {}}}]}, False),
        ("apiextensions.k8s.io/v1", "CustomResourceDefinition", {"p": {"image": {}}}, False),
        ("v1", "PersistentVolumeClaim", {"resources": {"requests": {"storage": "1Gi"}}}, False),
    ],
)
def test_a_kind_that_makes_pods_without_a_template_is_noticed(api_version, kind, spec, hidden):
    assert workload(spec, api_version, kind).hides_pods == hidden


@pytest.mark.parametrize(
    ("api_version", "kind", "fields"),
    [
        ("kaito.sh/v1beta1", "Workspace", {"inference": {"preset": {"name": "phi"}}}),
        ("example.com/v1", "Server", {"resource": {"instanceType": "large"}}),
        ("template.openshift.io/v1", "Template", {"objects": [{"spec": {"template": T}}]}),
        ("v1", "Template", {"objects": [{"spec": {"template": T}}]}),
    ],
)
def test_pods_that_are_described_outside_spec_are_noticed(api_version, kind, fields):
    assert Workload.of(document(api_version, kind, "w", **fields)).hides_pods


def test_an_inlined_pod_spec_has_the_labels_beside_it():
    (only,) = workload({"labels": {"team": "a"}, "template": SIZED}, *LLM).templates
    assert only.metadata == {"labels": {"team": "a"}}


def test_a_runtime_that_other_workloads_start_from_has_no_pods_of_its_own():
    (only,) = workload(T["spec"], "serving.kserve.io/v1alpha1", "ServingRuntime").templates
    assert only.replicas == 0
