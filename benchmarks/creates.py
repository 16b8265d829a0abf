"""Non-preemptible creates through the API server, against native ways of admitting them."""

import ssl
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing
from functools import partial
from http import HTTPStatus
from http.client import HTTPSConnection
from statistics import median
from typing import NamedTuple

import msgspec

from benchmarks.figures import BenchmarkError, Row, at_most, compared, interleaved
from benchmarks.native import ALLOW_ALL, RESOURCE_QUOTA, native_cluster
from benchmarks.processes import busy_seconds, wait_until_quiet
from benchmarks.stage import TEAMS, Cluster, new_stage
from benchmarks.workloads import inference_pod

AT_ONCE = 500
ONE_BY_ONE = 40


class Timing(NamedTuple):
    ms: float
    cpu_ms: float  # of the whole machine


def run() -> Iterator[Row]:
    with new_stage() as stage, stage.serving(), native_cluster() as native:
        stage.use_models_and_users()
        for cluster in (stage, native):
            cluster.add_nodes(8, gpus=64)
        places = (stage, TEAMS[0]), (native, ALLOW_ALL), (native, RESOURCE_QUOTA)

        ours, allowing, quota = interleaved(*(partial(_at_once, *each) for each in places))
        measure = f"{AT_ONCE} at once"
        yield compared(f"{measure}: ms", "ms", ours, "allow-all", allowing, at_most(1.5))
        yield compared(f"{measure}: CPU ms", "cpu_ms", ours, "allow-all", allowing)
        yield compared(f"{measure}: ms", "ms", ours, "ResourceQuota", quota)

        ours, allowing, quota = interleaved(*(partial(_one_by_one, *each) for each in places))
        measure = "one at a time"
        yield compared(f"{measure}: median ms", "ms", ours, "ResourceQuota", quota, at_most(2.5))
        yield compared(f"{measure}: CPU ms each", "cpu_ms", ours, "ResourceQuota", quota)
        yield compared(f"{measure}: median ms", "ms", ours, "allow-all", allowing)

        ours, quota = interleaved(*(partial(_one_by_one, *each, 0.1) for each in places[::2]))
        yield compared(f"{measure}, 0.1 s apart: median ms", "ms", ours, "ResourceQuota", quota)


class _Caller(HTTPSConnection):
    """Connected beforehand, so that no handshake is timed."""

    def __init__(self, cluster: Cluster, namespace: str) -> None:
        config = msgspec.json.decode(cluster.plane.kubeconfig.read_bytes())
        server = config["clusters"][0]["cluster"]
        context = ssl.create_default_context(cafile=server["certificate-authority"])
        super().__init__(server["server"].removeprefix("https://"), timeout=60, context=context)
        self._path = f"/api/v1/namespaces/{namespace}/pods"
        self._headers = {"Authorization": f"Bearer {config['users'][0]['user']['token']}"}
        self._headers["Content-Type"] = "application/json"
        self.connect()

    def submit(self, pod: bytes) -> None:
        self.request("POST", self._path, pod, self._headers)

    def wait_created(self) -> None:
        response = self.getresponse()
        body = response.read()
        if response.status != HTTPStatus.CREATED:
            raise BenchmarkError(f"a pod was not created: {body.decode()}")


def _at_once(cluster: Cluster, namespace: str) -> Timing:
    pods = [msgspec.json.encode(inference_pod(namespace, index)) for index in range(AT_ONCE)]
    with ExitStack() as stack:
        callers = [stack.enter_context(closing(_Caller(cluster, namespace))) for _ in pods]
        wait_until_quiet()
        started, busy = time.perf_counter(), busy_seconds()
        for caller, pod in zip(callers, pods, strict=True):
            caller.submit(pod)
        for caller in callers:
            caller.wait_created()
        timing = Timing((time.perf_counter() - started) * 1000, (busy_seconds() - busy) * 1000)
    cluster.delete_pods(namespace)
    return timing


def _one_by_one(cluster: Cluster, namespace: str, pause: float = 0) -> Timing:
    """With no pause, each create competes with the release and the binding of the last."""
    pods = [msgspec.json.encode(inference_pod(namespace, index)) for index in range(ONE_BY_ONE)]
    times = []
    with closing(_Caller(cluster, namespace)) as caller:
        wait_until_quiet()
        busy = busy_seconds()
        for pod in pods:
            started = time.perf_counter()
            caller.submit(pod)
            caller.wait_created()
            times.append(time.perf_counter() - started)
            time.sleep(pause)
        timing = Timing(median(times) * 1000, (busy_seconds() - busy) * 1000 / len(pods))
    cluster.delete_pods(namespace)
    return timing
