import pytest

from tests.cluster.builders import document, template
from webhook.kube.workloads import Workload

T = template(1)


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
        ("example.com/v1", "Model", {"template": T}, False),
        ("example.com/v1", "Route", {"host": "example.com"}, False),
        ("gpuwarden.dev/v1", "Policy", {"rules": [{"defaults": {"limits": {}}}]}, False),
        ("apiextensions.k8s.io/v1", "CustomResourceDefinition", {"p": {"image": {}}}, False),
        ("v1", "PersistentVolumeClaim", {"resources": {"requests": {"storage": "1Gi"}}}, False),
    ],
)
def test_a_kind_that_makes_pods_without_a_template_is_noticed(api_version, kind, spec, hidden):
    assert workload(spec, api_version, kind).hides_pods == hidden
