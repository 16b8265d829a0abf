"""The reviews that an API server would send about the invented pods."""

import base64
import ssl
import uuid
from collections.abc import Callable, Sequence
from itertools import cycle

import jsonpatch
import msgspec
import urllib3

from benchmarks.stage import GUESTS, Stage
from benchmarks.workloads import Workload, pod_of
from webhook.kube.meta import Json
from webhook.kube.names import PRIORITY_LABEL, QUEUE_LABEL
from webhook.policy.loading import load_folder

PODS = 1000
# How many submit pods at the same moment. gpuwarden reads each one's owners once a second.
WORKLOADS = 21

_SHIPPED = load_folder(None)
_PRIORITIES = {each.metadata.name: each.value for each in _SHIPPED.classes}
_SENDER = {
    "username": "system:serviceaccount:kube-system:job-controller",
    "groups": [
        "system:serviceaccounts",
        "system:serviceaccounts:kube-system",
        "system:authenticated",
    ],
}


class Traffic:
    """Pods as /mutate is shown them, and as /validate is once that has patched them."""

    def __init__(self, stage: Stage, url: str, workloads: Sequence[Workload]) -> None:
        self._stage, self._url, self._workloads = stage, url, workloads
        context = ssl.create_default_context(cafile=stage.installation.cert_dir / "ca.crt")
        self._connections = urllib3.PoolManager(ssl_context=context, timeout=10)

    def close(self) -> None:
        self._connections.clear()

    def new(self, count: int, *changes: Callable[[Json], object]) -> list[Json]:
        """Each pod is given the next of the changes, if there are any."""
        pods = [pod_of(each, index) for index, each in zip(range(count), cycle(self._workloads))]
        for pod, change in zip(pods, cycle(changes), strict=False):
            change(pod)
        return [_review(self._with_defaults(pod)) for pod in pods]

    def mutated(self, reviews: Sequence[Json]) -> list[Json]:
        pods = [patched(each, self.ask(f"{self._url}/mutate", each)) for each in reviews]
        for pod in pods:
            pod["metadata"]["uid"] = str(uuid.uuid4())
            pod["spec"].setdefault("preemptionPolicy", "PreemptLowerPriority")
            if "priority" not in pod["spec"]:
                pod["spec"]["priority"] = _PRIORITIES.get(
                    pod["spec"]["priorityClassName"], 2 * 10**9
                )
        return [_review(pod) for pod in pods]

    def ask(self, url: str, review: Json) -> Json:
        return self._connections.request("POST", url, json=review).json()["response"]

    def _with_defaults(self, pod: Json) -> Json:
        """The API server fills them in, on a dry run in a namespace that no webhook hears of."""
        namespace = pod["metadata"].pop("namespace")
        path = "/api/v1/namespaces/kube-system/pods"
        filled = self._stage.api.create(path, pod, params={"dryRun": "All"})
        filled["metadata"]["namespace"] = namespace
        del filled["metadata"]["uid"]
        return filled | {"status": {}}


def pod_in(review: Json) -> Json:
    return review["request"]["object"]


def patched(review: Json, response: Json) -> Json:
    operations = msgspec.json.decode(base64.b64decode(response.get("patch", "")) or b"[]")
    return jsonpatch.apply_patch(pod_in(review), operations)


def is_preemptible(review: Json) -> bool:
    return pod_in(review)["spec"]["priority"] < _SHIPPED.settings.non_preemptible_from


def too_many_gpus(pod: Json) -> None:
    _main(pod)["resources"]["limits"]["nvidia.com/gpu"] = "4"


def another_teams_queue(pod: Json) -> None:
    metadata = pod["metadata"]
    metadata["labels"][QUEUE_LABEL] = (
        "ads" if metadata["namespace"] in (GUESTS, "vision") else "vision"
    )


def uncounted_gpus(pod: Json) -> None:
    variables = [{"name": "NVIDIA_VISIBLE_DEVICES", "value": "all"}]
    pod["spec"]["containers"].append({"name": "tools", "image": "tools:1", "env": variables})


def _main(pod: Json) -> Json:
    return pod["spec"]["containers"][0]


def _labelled(key: str, value: str) -> Callable[[Json], object]:
    return lambda pod: pod["metadata"]["labels"].update({key: value})


def _specifying(**fields: object) -> Callable[[Json], object]:
    return lambda pod: pod["spec"].update(fields)


# Each gets any pod denied.
MISTAKES = (too_many_gpus, another_teams_queue, uncounted_gpus)
# These reach the branches that ordinary pods do not.
ODDITIES = (
    lambda pod: _main(pod).pop("resources"),
    lambda pod: _main(pod)["resources"]["limits"].update({"nvidia.com/gpu": "3M"}),
    lambda pod: pod["metadata"].pop("labels"),
    _labelled(QUEUE_LABEL, "no-such-queue"),
    _labelled(QUEUE_LABEL, "research"),
    _labelled(PRIORITY_LABEL, "no-such-class"),
    _specifying(priorityClassName="system-cluster-critical"),
    _specifying(priorityClassName="build"),
    _specifying(nodeName="gpu-1"),
    _specifying(schedulingGates=[{"name": "example.com/other"}]),
    _specifying(tolerations=[{"operator": "Exists"}]),
    _specifying(affinity={"podAffinity": {}}),
    _specifying(affinity={"nodeAffinity": {}}),
)


def _review(pod: Json) -> Json:
    kind = {"group": "", "version": "v1", "kind": "Pod"}
    resource = {"group": "", "version": "v1", "resource": "pods"}
    request = {
        "uid": str(uuid.uuid4()),
        "kind": kind,
        "resource": resource,
        "requestKind": kind,
        "requestResource": resource,
        "name": pod["metadata"]["name"],
        "namespace": pod["metadata"]["namespace"],
        "operation": "CREATE",
        "userInfo": _SENDER,
        "object": pod,
        "oldObject": None,
        "dryRun": False,
        "options": {"kind": "CreateOptions", "apiVersion": "meta.k8s.io/v1"},
    }
    return {"kind": "AdmissionReview", "apiVersion": "admission.k8s.io/v1", "request": request}
