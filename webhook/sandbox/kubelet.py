"""Fake nodes, and a fake kubelet that reports the status of their pods."""

from collections.abc import Iterable, Mapping, Sequence
from datetime import UTC, datetime
from http import HTTPStatus
from ipaddress import IPv4Network
from itertools import count

from webhook.cluster.api import Api, ApiError
from webhook.cluster.watch import Watch
from webhook.kube.meta import Json
from webhook.kube.names import GROUP

# A deleted pod stays Terminating for as long as it has this annotation.
SLOW_TO_STOP = f"sandbox.{GROUP}/slow-to-stop"
# Reserved for testing (RFC 2544), so a client that dials a pod reaches no real host.
_POD_NETWORK = IPv4Network("198.18.0.0/15")


def node(
    name: str,
    gpus: int = 0,
    *,
    cpu: int | str = 64,
    memory: str = "512Gi",
    resources: Mapping[str, int | str] | None = None,
    labels: Mapping[str, str] | None = None,
    taints: Sequence[Json] | None = None,
) -> Json:
    """A ready node. Unless told otherwise, one with GPUs is labelled and tainted hardware=gpu."""
    capacity = {"cpu": cpu, "memory": memory, "pods": 500, "ephemeral-storage": "1Ti"}
    capacity |= {"nvidia.com/gpu": gpus} if gpus else {}
    amounts = {key: str(value) for key, value in {**capacity, **(resources or {})}.items()}
    if labels is None:
        labels = {"hardware": "gpu"} if gpus else {}
    if taints is None:
        taints = [{"key": "hardware", "value": "gpu", "effect": "NoSchedule"}] if gpus else []
    return {
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {
            "name": name,
            "labels": {"kubernetes.io/hostname": name, "kubernetes.io/os": "linux", **labels},
        },
        "spec": {"taints": list(taints)},
        "status": {
            "capacity": amounts,
            "allocatable": amounts,
            "conditions": [{"type": "Ready", "status": "True", "reason": "KubeletReady"}],
        },
    }


class Kubelet:
    """Marks bound pods as running and completes their deletion. No container is started."""

    def __init__(self, api: Api) -> None:
        self._api = api
        self._pod_numbers = count(1)
        self._watch: Watch[Json] = Watch(
            api,
            "/api/v1/pods",
            dict,
            on_list=self._sync_all,
            on_change=self._sync,
            on_delete=lambda _: None,
            params={"fieldSelector": "spec.nodeName!="},
        )

    def start(self) -> None:
        self._watch.start()

    def stop(self) -> None:
        self._watch.stop()

    def finish(self, pod: Json, phase: str = "Succeeded") -> None:
        """Reports that the pod's containers have exited."""
        exit_code = 0 if phase == "Succeeded" else 1
        reason = "Error" if exit_code else "Completed"
        terminated = {"exitCode": exit_code, "reason": reason, "finishedAt": _now()}
        self._report(pod, phase, {"terminated": terminated})

    def _sync_all(self, pods: Iterable[Json]) -> None:
        for pod in pods:
            self._sync(pod)

    def _sync(self, pod: Json) -> None:
        metadata, phase = pod["metadata"], pod["status"]["phase"]
        try:
            if "deletionTimestamp" not in metadata:
                if phase == "Pending":
                    self._report(pod, "Running", {"running": {"startedAt": _now()}})
            elif SLOW_TO_STOP in metadata.get("annotations", {}):
                return
            elif phase in ("Pending", "Running"):
                self.finish(pod, "Failed")
            elif metadata.get("deletionGracePeriodSeconds"):
                options = {"gracePeriodSeconds": 0, "preconditions": {"uid": metadata["uid"]}}
                self._api.delete(_path(pod), options)
        except ApiError as error:  # The pod has changed, so the watch will deliver it again.
            if error.status not in (HTTPStatus.NOT_FOUND, HTTPStatus.CONFLICT):
                raise

    def _report(self, pod: Json, phase: str, state: Json) -> None:
        ready = phase == "Running"
        address = pod["status"].get("podIP") or self._next_address()
        status = {
            "phase": phase,
            "podIP": address,
            "podIPs": [{"ip": address}],
            "startTime": pod["status"].get("startTime", _now()),
            "conditions": [
                {"type": kind, "status": str(ready), "lastTransitionTime": _now()}
                for kind in ("ContainersReady", "Ready")
            ],
            "containerStatuses": [
                {"name": each["name"], "image": each["image"], "ready": ready, "state": state}
                for each in pod["spec"]["containers"]
            ],
        }
        unchanged = {"resourceVersion": pod["metadata"]["resourceVersion"]}
        patch = {"metadata": unchanged, "status": status}
        self._api.patch(f"{_path(pod)}/status", patch, kind="strategic")

    def _next_address(self) -> str:
        return str(_POD_NETWORK[next(self._pod_numbers) % _POD_NETWORK.num_addresses])


def _path(pod: Json) -> str:
    return f"/api/v1/namespaces/{pod['metadata']['namespace']}/pods/{pod['metadata']['name']}"


def _now() -> str:
    return datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
