"""Test cases for what was fitted to the cluster."""

from collections.abc import Iterator, Sequence

from webhook.kube.meta import Json
from webhook.kube.names import API_VERSION
from webhook.kube.resources import ONE_GPU
from webhook.live.starter.queues import SizedQueue
from webhook.policy.cluster_fit import MAXIMUM_RULE, ClusterFit
from webhook.policy.entries import TEST_KIND
from webhook.policy.policy_set import SHIPPED_POLICY
from webhook.policy.tree import DEFAULT_QUEUE

_UNLISTED_NAMESPACE = "any-other-namespace"


def fitted_cases(fit: ClusterFit, queues: Sequence[SizedQueue]) -> Iterator[Json]:
    placed = {"tolerations": fit.placement()["tolerations"]}
    yield _case("gpu-pods-tolerate-the-gpu-taints", _step(1, {"patch": {"spec": placed}}))
    yield _case(
        "a-pod-has-a-maximum",
        _step(fit.maximum, {}),
        _step(fit.maximum + 1, {"denied": [f"{SHIPPED_POLICY}/{MAXIMUM_RULE}"]}),
    )
    parents = {queue.parent for queue in queues}
    for queue in queues:
        if queue.name not in parents and not queue.parent:
            yield _quota_case(queue, fit.maximum)


def _quota_case(queue: SizedQueue, maximum: int) -> Json:
    namespace = _UNLISTED_NAMESPACE if queue.name == DEFAULT_QUEUE else queue.namespaces[0]
    container = {"name": "main", "image": "app", "resources": {"limits": {"nvidia.com/gpu": 1}}}
    too_large = {
        "apiVersion": "apps/v1",
        "kind": "Deployment",
        "metadata": {"name": "above-the-quota", "namespace": namespace},
        "spec": {
            "replicas": queue.quota.gpu // ONE_GPU + 1,
            "template": {"spec": {"containers": [container]}},
        },
    }
    return _case(
        f"queue-{queue.name}-bounds-services-and-lends-to-training",
        {"apply": too_large, "expect": {"denied": ["quota"]}},
        _step(maximum, {"queue": queue.name, "priorityClass": "train"}, namespace),
    )


def _step(gpus: int, expect: Json, namespace: str = _UNLISTED_NAMESPACE) -> Json:
    return {"pod": {"namespace": namespace, "gpus": gpus}} | ({"expect": expect} if expect else {})


def _case(name: str, *steps: Json) -> Json:
    spec = {"steps": steps}
    return {"apiVersion": API_VERSION, "kind": TEST_KIND, "metadata": {"name": name}, "spec": spec}
