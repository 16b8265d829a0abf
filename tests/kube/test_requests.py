import json
from fractions import Fraction

import msgspec
import pytest

from tests.cluster.builders import container
from webhook.kube.accelerators import BUILT_IN
from webhook.kube.claims import Claim
from webhook.kube.pod import PodSpec, PodStatus
from webhook.kube.requests import pod_requests


def gpus(**spec):
    return BUILT_IN.gpus(pod_requests(msgspec.convert(spec, PodSpec))) / 1000


def sidecar(count):
    return container(gpus=count, restartPolicy="Always")


@pytest.mark.parametrize(
    ("init", "main", "expected"),
    [
        ([], [1, 2], 3),
        ([container(gpus=4)], [1, 2], 4),
        ([sidecar(4)], [1, 2], 7),
        ([sidecar(1), container(gpus=4)], [1], 5),
        ([container(gpus=4), sidecar(1)], [1], 4),
        ([], [-1, 2], 2),
    ],
)
def test_init_containers_take_turns_and_sidecars_stay(init, main, expected):
    assert gpus(initContainers=init, containers=[container(gpus=n) for n in main]) == expected


@pytest.mark.parametrize(
    ("resource", "expected"),
    [
        ("nvidia.com/gpu.shared", 1),
        ("amd.com/gpu", 1),
        ("gpu.intel.com/xe", 1),
        ("nvidia.com/mig-1g.5gb", 0.142),
        ("nvidia.com/mig-3g.40gb", 0.428),
        ("nvidia.com/mig-7g.80gb", 1),
        ("deviceclass.resource.kubernetes.io/gpu.nvidia.com", 1),
        ("nvidia.com/gpumem", 0),
        ("gpu.intel.com/millicores", 0),
    ],
)
def test_each_accelerator_has_its_weight(resource, expected):
    assert gpus(containers=[container(resources={resource: 1})]) == expected


def test_kubernetes_own_vectors_pass(field):
    cases = json.loads((field / "vectors" / "pod_requests.json").read_text())["cases"]
    # We take a lone limit for the request, as the API server does before it calls that function.
    comparable = [case for case in cases if not case.get("limit_without_request")]
    assert len(comparable) > 20
    for case in comparable:
        expected = {name: Fraction(each) * 1000 for name, each in case["expected_decimal"].items()}
        assert pod_requests(msgspec.convert(case["spec"], PodSpec)) == expected, case["name"]


GPU = {"deviceClassName": "gpu.nvidia.com"}


@pytest.mark.parametrize(
    ("requests", "expected"),
    [
        ([{"exactly": GPU}], 1000),
        ([GPU | {"count": 2}, {"exactly": GPU | {"count": 3}}], 5000),
        ([{"firstAvailable": [GPU, GPU | {"count": 4}, {"deviceClassName": "nic"}]}], 4000),
        ([{"exactly": {"deviceClassName": "nic", "allocationMode": "All"}}], 0),
        ([{"exactly": GPU | {"allocationMode": "All"}}], None),
    ],
)
def test_a_claim_counts_as_the_most_that_it_can_be_given(requests, expected):
    spec = {"devices": {"requests": requests}}
    for claim in ({"spec": spec}, {"spec": {"spec": spec}}):
        assert msgspec.convert(claim, Claim).gpus(BUILT_IN.device_classes) == expected


@pytest.mark.parametrize(
    ("status", "cpu"),
    [
        ({"containerStatuses": [{"name": "main", "resources": {"requests": {"cpu": "5"}}}]}, 6),
        ({"containerStatuses": [{"name": "main", "resources": {"requests": {"cpu": "1"}}}]}, 3),
        ({"initContainerStatuses": [{"name": "side", "resources": {"requests": {"cpu": "4"}}}]}, 6),
        (
            {
                "containerStatuses": [
                    {"name": "main", "resources": {}, "allocatedResources": {"cpu": "7"}}
                ]
            },
            8,
        ),
        ({"containerStatuses": [{"name": "main", "resources": {"requests": {"cpu": "1e200"}}}]}, 3),
        (
            {
                "containerStatuses": [
                    {"name": "main", "resources": {"requests": {"nvidia.com/gpu": "8"}}}
                ]
            },
            3,
        ),
    ],
)
def test_a_resized_container_counts_for_the_larger_of_its_spec_and_its_status(status, cpu):
    main = {"name": "main", "resources": {"requests": {"cpu": "2"}}}
    side = {"name": "side", "restartPolicy": "Always", "resources": {"requests": {"cpu": "1"}}}
    resized = msgspec.convert({"containers": [main], "initContainers": [side]}, PodSpec)
    assert pod_requests(resized, msgspec.convert(status, PodStatus)) == {"cpu": cpu * 1000}
