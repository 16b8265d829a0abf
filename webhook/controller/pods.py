"""The leader's picture of every live pod."""

import threading
import time
from collections.abc import Callable, Collection, Iterable

import msgspec

from webhook.admission.queue_choice import labelled_queue, unlabelled_queue
from webhook.cluster.api import Api
from webhook.cluster.claims import read_claims
from webhook.cluster.owners import Owners
from webhook.cluster.watch import Watch
from webhook.kube.amounts import NOTHING, Amounts
from webhook.kube.claims import claim_source
from webhook.kube.names import CLAIMED_ANNOTATION, QUEUE_LABEL
from webhook.kube.pod import Pod
from webhook.kube.requests import pod_requests
from webhook.policy.policy_set import PolicySet
from webhook.queues.snapshot import PodRecord, pod_record

# Longer than a reservation can outlive its pod.
_REMEMBER_SECONDS = 120


class Pods:
    """Counts by one set of accelerators and one bar for preemption. New ones need a new Pods."""

    def __init__(
        self, api: Api, policies: PolicySet, exempt: Collection[str], installed_at: str
    ) -> None:
        self.records: dict[str, PodRecord] = {}  # by uid, in order of arrival
        self.non_preemptible: dict[str, Amounts] = {}  # by the pods' own queue
        self.listeners: list[Callable[[], object]] = []
        self.lock = threading.Lock()  # hold it to read the two dicts
        self._api, self._owners, self._policies = api, Owners(api), policies
        self._exempt, self._installed_at = exempt, installed_at
        # Pods that admission never stamped, and the queue that their labels ask for, if any.
        self._unstamped: dict[str, str] = {}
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
            for uid in list(self._unstamped):
                record = self.records.get(uid)
                if (
                    record
                    and (queue := self._would_be_in(uid, record.namespace, record.request))
                    != record.queue
                ):
                    self._put(uid, msgspec.structs.replace(record, queue=queue))
        return True

    def _listed(self, pods: Iterable[Pod]) -> None:
        records = {pod.metadata.uid: self._record(pod) for pod in pods}
        with self.lock:
            for uid in self.records.keys() - records.keys():
                self._replace(uid, None)
            for uid, record in records.items():
                self._replace(uid, record)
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
        self._unstamped.pop(uid, None)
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
        request = settings.accelerators.amounts(pod_requests(pod.spec), self._claimed(pod))
        queue = stamp = metadata.labels.get(QUEUE_LABEL, "")
        if metadata.namespace in self._exempt:
            queue = ""
        elif not stamp:
            if metadata.uid not in self._unstamped:
                owners = self._owners.chain(metadata.namespace, metadata)[0] if request.gpu else ()
                self._unstamped[metadata.uid] = labelled_queue(owners, metadata.labels)
            queue = self._would_be_in(metadata.uid, metadata.namespace, request)
        unreviewed = not stamp or (metadata.creation_timestamp or "") < self._installed_at
        return pod_record(
            pod,
            queue,
            request,
            preemptible=(pod.spec.priority or 0) < settings.non_preemptible_from,
            predates_install=request.gpu > 0 and unreviewed and not pod.spec.gated,
        )

    def _would_be_in(self, uid: str, namespace: str, request: Amounts) -> str:
        tree = self._policies.queues
        queue = tree.get(self._unstamped.get(uid, ""))
        if not (queue and queue.is_leaf and tree.access(namespace).allows(queue)):
            queue = unlabelled_queue(tree, namespace, request.gpu)
        return queue.name if queue else ""

    def _claimed(self, pod: Pod) -> int:
        references = pod.spec.resource_claims
        if not references:
            return 0
        stamp = pod.metadata.annotations.get(CLAIMED_ANNOTATION, "")
        if stamp.isascii() and stamp.isdecimal() and len(stamp) < 20:
            return int(stamp)
        claims = read_claims(self._api, pod.metadata.namespace, references)
        weights = self._policies.settings.accelerators.device_classes
        found = (claims.get(claim_source(reference)) for reference in references)
        return sum(claim.gpus(weights) or 0 for claim in found if claim)
