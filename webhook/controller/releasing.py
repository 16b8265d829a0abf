"""Removes our gate from pods."""

import logging
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from http import HTTPStatus

import msgspec

from webhook.cluster.api import ApiError
from webhook.cluster.claims import claimed_now
from webhook.controller.context import LeaderContext
from webhook.kube.claims import claim_source
from webhook.kube.meta import Json
from webhook.kube.pod import WITHOUT_GATE, Pod
from webhook.kube.requests import pod_requests
from webhook.kube.resources import describe
from webhook.planner.records import PodRecord
from webhook.queues.plan import Hold, Reason, Release

log = logging.getLogger(__name__)

_AT_ONCE = 8
_MOST_PER_PLAN = 200  # The rest wait for a plan that is fresh.
_RETRY_SECONDS = 5


def pod_path(pod: PodRecord) -> str:
    return f"/api/v1/namespaces/{pod.namespace}/pods/{pod.name}"


def patch_pod(context: LeaderContext, pod: PodRecord, change: Json) -> None:
    """The uid keeps the change off a new pod of the same name."""
    path = pod_path(pod) + ("/status" if "status" in change else "")
    body = {"metadata": {"uid": pod.uid}, **change}
    context.api.patch(path, body, msgspec.Raw, kind="strategic", metadata_only=True)


class Releaser:
    def __init__(self, context: LeaderContext) -> None:
        self._context = context
        self._unseen: dict[str, Release] = {}  # sent, and the watch still shows the gate
        self._unsure: set[str] = set()  # of those, the ones that got no clear answer
        self._refused: dict[str, tuple[float, Hold]] = {}

    def amend(self, pods: dict[str, PodRecord]) -> dict[str, Hold]:
        """Shows our releases in the records, and returns the pods that cannot be released now.

        A release that may have happened counts as one, so that no limit is passed.
        """
        gated = {uid for uid in (*self._unseen, *self._refused) if uid in pods and pods[uid].gated}
        now = time.monotonic()
        self._unseen = {uid: each for uid, each in self._unseen.items() if uid in gated}
        self._unsure &= gated
        self._refused = {u: r for u, r in self._refused.items() if u in gated and r[0] > now}
        for uid, release in self._unseen.items():
            pods[uid] = msgspec.structs.replace(pods[uid], gated=False, nominated=release.node)
        return {uid: hold for uid, (_, hold) in self._refused.items()}

    def release(self, releases: Sequence[Release]) -> None:
        batch = [*(self._unseen[uid] for uid in self._unsure), *releases[:_MOST_PER_PLAN]]
        if batch:
            with ThreadPoolExecutor(_AT_ONCE, "release") as pool:
                list(pool.map(self._release, batch))

    def _release(self, release: Release) -> None:
        pod = release.pod
        if pod.claims_devices and pod.uid not in self._unsure and (why := self._outgrown(pod)):
            self._refuse(pod, why)
            return
        if release.node and self._context.leading():
            with suppress(ApiError):  # It is only a hint.
                patch_pod(self._context, pod, {"status": {"nominatedNodeName": release.node}})
        if not self._context.leading():
            return
        self._unseen[pod.uid] = release
        try:
            patch_pod(self._context, pod, WITHOUT_GATE)
        except ApiError as error:
            if error.status != HTTPStatus.NOT_FOUND:
                log.warning("cannot release pod %s: %s", pod.full_name, error)
            if not HTTPStatus.BAD_REQUEST <= error.status < HTTPStatus.INTERNAL_SERVER_ERROR:
                self._unsure.add(pod.uid)
                return
            if pod.uid in self._unsure:  # The earlier try may still have worked.
                return
            del self._unseen[pod.uid]
            self._refuse(pod, f"The API server refused to remove its gate: {error}")
        self._unsure.discard(pod.uid)

    def _refuse(self, pod: PodRecord, why: str) -> None:
        self._refused[pod.uid] = time.monotonic() + _RETRY_SECONDS, Hold(Reason.REFUSED, why)

    def _outgrown(self, record: PodRecord) -> str:
        """A claim or its template can be swapped for a larger one while the pod waits."""
        api, accelerators = self._context.api, self._context.policies.current.settings.accelerators
        try:
            pod = api.get(pod_path(record), Pod)
        except ApiError as error:
            return f"Its resource claims cannot be read: {error}"
        if (claimed := claimed_now(api, pod, accelerators.device_classes)) is None:
            names = " or ".join(f'{kind} "{name}"' for kind, name in map(claim_source, pod.claims))
            return f"{names} is missing, or now asks for every GPU of a node."
        gpus = accelerators.gpus(pod_requests(pod.spec)) + claimed
        if gpus <= record.request.gpu:
            return ""
        return (
            f"It was admitted with {describe('gpu', record.request.gpu)}, but its resource claims "
            f"have grown to {describe('gpu', gpus)}. Create the pod again."
        )
