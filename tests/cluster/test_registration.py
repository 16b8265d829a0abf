"""Which requests the API server sends us, and what it does when nobody answers."""

import pytest

from tests.cluster.builders import container, deployment, job, pod, queue
from webhook.cluster.api import ApiError
from webhook.kube.names import CLAIMED_ANNOTATION, GATE, NAMESPACE, QUEUE_LABEL

UNANSWERED = "failed calling webhook"


@pytest.fixture
def outage(cluster):
    """Call it, and no replica answers until the test ends."""

    def begin():
        for replica in cluster.installation.replicas:
            replica.kill()

    return begin


def test_a_gpu_pod_is_queued_and_runs(cluster):
    cluster.add_node("gpu-1", gpus=4)
    cluster.apply(queue("lab", quota=1), pod("served", gpus=1, queue="lab", priority="inference"))
    assert cluster.wait_running("served")["spec"]["priority"] == 125
    assert "lab" in cluster.denial(pod("one-too-many", gpus=1, queue="lab", priority="inference"))
    assert [record["queue"] for record in cluster.records("denied")] == ["lab"]


def test_an_outage_stops_device_pods_and_nothing_else(cluster, outage):
    cluster.add_node("gpu-1", gpus=4)
    cluster.add_node("cpu-1")
    cluster.apply(job("finishing", gpus=1), pod("doomed", gpus=1))
    cluster.wait_for(lambda: len(cluster.running()) == 2)
    cluster.apply(pod("waiting", gpus=1, schedulingGates=[{"name": "example.com/other"}]))
    outage()

    claim = {"name": "gpu", "resourceClaimTemplateName": "one-gpu"}
    for refused in [
        pod("limit", gpus=1),
        pod("other-vendor", resources={"amd.com/gpu": 1}),
        pod("init", initContainers=[container("first", gpus=1)]),
        pod("second", containers=[container("a"), container("b", gpus=1)]),
    ]:
        assert UNANSWERED in cluster.denial(refused), refused["metadata"]
    if cluster.api.find("/apis/resource.k8s.io/v1"):  # Older servers drop the field.
        assert UNANSWERED in cluster.denial(pod("claim", resourceClaims=[claim]))

    cluster.apply(pod("bare"), pod("sized", cpu=1, memory="1Gi"), deployment("later", gpus=1))
    cluster.apply(queue("repair", quota=1))
    for exempt in ("kube-system", NAMESPACE):
        cluster.add_namespace(exempt)
        cluster.apply(pod("exempt", gpus=1, namespace=exempt), dry_run=True)
    cluster.api.patch(cluster.path("doomed"), {"metadata": {"labels": {"other": "label"}}})
    cluster.delete("doomed")
    cluster.finish(cluster.running("job-name=finishing")[0])
    cluster.kubectl("wait", "--for=condition=Complete", "job/finishing")
    cluster.wait_gone("doomed")

    for subresource, change in [
        ("", {"metadata": {"labels": {QUEUE_LABEL: "repair"}}}),
        ("", {"metadata": {"labels": None}}),
        ("/status", {"metadata": {"labels": {QUEUE_LABEL: "repair"}}}),
        ("", {"metadata": {"annotations": {CLAIMED_ANNOTATION: "0"}}}),
        ("", {"spec": {"schedulingGates": None}}),
    ]:
        with pytest.raises(ApiError, match=UNANSWERED):
            cluster.api.patch(cluster.path("waiting") + subresource, change)
    cluster.api.patch(cluster.path("waiting"), {"spec": {"schedulingGates": [{"name": GATE}]}})
