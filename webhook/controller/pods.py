"""The leader's picture of every live pod."""

import logging
import threading
import time
from collections.abc import Callable, Collection, Iterable

import msgspec

from webhook.admission.queue_choice import labelled_queue, usable_queue
from webhook.cluster.api import Api
from webhook.cluster.claims import claimed_now
from webhook.cluster.owners import Owners
from webhook.cluster.watch import Watch
from webhook.kube.names import CLAIMED_ANNOTATION, QUEUE_LABEL
from webhook.kube.pod import Pod
from webhook.kube.quantity import QuantityError
from webhook.kube.requests import pod_requests
from webhook.kube.resources import NOTHING, Resources
from webhook.planner.records import PodRecord, pod_record
from webhook.policy.policy_set import PolicySet

log = logging.getLogger(__name__)

# Longer than a reservation can outlive its pod.
_REMEMBER_SECONDS = 120


class Pods:
    """Counts by one set of accelerators and one bar for preemption. New ones need a new Pods."""

    def __init__(
        self, api: Api, policies: PolicySet, exempt: Collection[str], installed_at: str
    ) -> None:
        self.records: dict[str, PodRecord] = {}  # by uid, in order of arrival
        self.non_preemptible: dict[str, Resources] = {}  # by the pods' own queue
        self.listeners: list[Callable[[], object]] = []
        self.lock = threading.Lock()  # hold it to read the two dicts
        self._api, self._owners, self._policies = api, Owners(api), policies
        self._exempt, self._installed_at = exempt, installed_at
        # Pods that may have got in without a review, and the queue that their labels ask for.
        self._unvouched: dict[str, str] = {}
        self._allocated: dict[str, int] = {}  # GPUs in the resource claims of bound pods
        self._departed: dict[str, float] = {}
        self.watch = Watch(
            api,
            "/api/v1/pods",
            Pod,
            on_list=self._listed,
            on_change=self._changed,
            on_delete=lambda pod: self._put(pod.metadata.uid, None),
            params={"fieldSelector": "status.phase!=Succeeded,status.phase!=Failed"},
        )

    def has_seen(self, uid: str) -> bool:
        return uid in self.records or uid in self._departed

    def follow(self, policies: PolicySet) -> bool:
        """Takes up a new policy. False if pods would be measured differently under it."""
        new, old = policies.settings, self._policies.settings
        if (new.accelerators, new.non_preemptible_from) != (
            old.accelerators,
            old.non_preemptible_from,
        ):
            return False
        if policies is not self._policies:
            self._policies = policies
            self._requeue()
        return True

    def _requeue(self) -> None:
        for uid in list(self._unvouched):
            if record := self.records.get(uid):
                queue = self._would_be_in(uid, record.namespace, record.request)
                if queue != record.queue:
                    self._put(uid, msgspec.structs.replace(record, queue=queue))

    def _listed(self, pods: Iterable[Pod]) -> None:
        records = {pod.metadata.uid: self._record(pod) for pod in pods}
        with self.lock:
            for uid in self.records.keys() - records.keys():
                self._replace(uid, None)
            for uid, record in records.items():
                self._replace(uid, record)
        self._requeue()  # The policy may have changed between two pages.
        self._announce()

    def _changed(self, pod: Pod) -> None:
        self._put(pod.metadata.uid, self._record(pod))

    def _put(self, uid: str, record: PodRecord | None) -> None:
        # Most events are status changes that mean nothing to us.
        if record is None or record != self.records.get(uid):
            with self.lock:
                self._replace(uid, record)
            self._announce()

    def _replace(self, uid: str, record: PodRecord | None) -> None:
        old = self.records.get(uid)
        for counted, sign in ((old, -1), (record, 1)):
            if counted and counted.queue and not counted.preemptible:
                before = self.non_preemptible.get(counted.queue, NOTHING)
                self.non_preemptible[counted.queue] = before + counted.request * sign
        if record:
            self.records[uid] = record
            return
        self.records.pop(uid, None)
        self._unvouched.pop(uid, None)
        self._allocated.pop(uid, None)
        if old and old.queue and not old.preemptible:
            self._note_departure(uid)

    def _note_departure(self, uid: str) -> None:
        """A pod can come and go before we have looked at its reservation."""
        now = self._departed[uid] = time.monotonic()
        while self._departed[oldest := next(iter(self._departed))] < now - _REMEMBER_SECONDS:
            del self._departed[oldest]

    def _announce(self) -> None:
        for listener in self.listeners:
            listener()

    def _record(self, pod: Pod) -> PodRecord:
        settings, metadata = self._policies.settings, pod.metadata
        try:
            requests = pod_requests(pod.spec)
        except QuantityError as error:  # The API server stores 1e999, and no node has that much.
            log.warning("not counting pod %s/%s: %s", metadata.namespace, metadata.name, error)
            return self._record(_without_requests(pod))
        request = settings.accelerators.amounts(requests, self._claimed(pod))
        old = (metadata.creation_timestamp or "") < self._installed_at
        marked = QUEUE_LABEL in metadata.labels or CLAIMED_ANNOTATION in metadata.annotations
        return pod_record(
            pod,
            "" if metadata.namespace in self._exempt else self._queue(pod, request, old),
            request,
            preemptible=(pod.spec.priority or 0) < settings.non_preemptible_from,
            predates_install=request.gpu > 0 and (old or not marked) and not pod.spec.gated,
        )

    def _queue(self, pod: Pod, request: Resources, old: bool) -> str:
        """Other pods get in while we are down, so only a new GPU pod's label is beyond doubt."""
        metadata = pod.metadata
        stamp = metadata.labels.get(QUEUE_LABEL, "")
        if stamp and (pod.spec.gated or (request.gpu and not old)):
            self._unvouched.pop(metadata.uid, None)
            return stamp
        if stamp or not request.gpu:
            self._unvouched[metadata.uid] = labelled_queue((), metadata.labels)
        elif metadata.uid not in self._unvouched:
            owners, _ = self._owners.chain(metadata.namespace, metadata)
            self._unvouched[metadata.uid] = labelled_queue(owners, metadata.labels)
        return self._would_be_in(metadata.uid, metadata.namespace, request)

    def _would_be_in(self, uid: str, namespace: str, request: Resources) -> str:
        asked = self._unvouched.get(uid, "")
        queue = usable_queue(self._policies.queues, namespace, asked, request.gpu)
        return queue.name if queue else ""

    def _claimed(self, pod: Pod) -> int:
        """Claims can be swapped until the pod is bound, so then they are read once more."""
        if not pod.spec.resource_claims:
            return 0
        uid, stamp = pod.metadata.uid, pod.metadata.annotations.get(CLAIMED_ANNOTATION, "")
        stamped = stamp.isascii() and stamp.isdecimal() and len(stamp) < 20
        if stamped and not pod.spec.node_name:
            return int(stamp)
        gpus = self._allocated.get(uid)
        if gpus is None:
            weights = self._policies.settings.accelerators.device_classes
            gpus = claimed_now(self._api, pod, weights)
            if gpus is not None and pod.spec.node_name:
                self._allocated[uid] = gpus
        return max(gpus or 0, int(stamp) if stamped else 0)


def _without_requests(pod: Pod) -> Pod:
    replace = msgspec.structs.replace
    spec = replace(pod.spec, containers=(), init_containers=(), resources=None, overhead={})
    return replace(pod, spec=spec)
