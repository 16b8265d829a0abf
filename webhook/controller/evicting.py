"""Evicts pods through the Eviction API, and leaves a record of each."""

import time
from collections.abc import Mapping
from http import HTTPStatus

import msgspec

from webhook import metrics
from webhook.audit.record import Record, Reference
from webhook.cluster.api import ApiError
from webhook.cluster.owners import Owners
from webhook.controller.budgets import beyond_budgets
from webhook.controller.context import LeaderContext
from webhook.controller.releasing import pod_path
from webhook.kube.meta import Owner
from webhook.kube.pod import Pod
from webhook.kube.resources import ONE_GPU
from webhook.planner.records import PodRecord
from webhook.queues.plan import Eviction, Victim

_RETRY_SECONDS = 10
_GONE = (HTTPStatus.NOT_FOUND, HTTPStatus.CONFLICT)


class Evictor:
    def __init__(self, context: LeaderContext) -> None:
        self._context, self._owners = context, Owners(context.api)
        self._unseen: dict[str, float] = {}  # by when each is to be gone
        self._refused: dict[str, tuple[float, str]] = {}

    def amend(self, pods: dict[str, PodRecord]) -> dict[str, str]:
        """Shows our evictions in the records. Returns the pods that may not be evicted, and why."""
        self._unseen = {uid: by for uid, by in self._unseen.items() if uid in pods}
        for uid, deletion_deadline in self._unseen.items():
            pods[uid] = msgspec.structs.replace(pods[uid], deletion_deadline=deletion_deadline)
        now = time.monotonic()
        self._refused = {uid: each for uid, each in self._refused.items() if each[0] > now}
        return {uid: why for uid, (_, why) in self._refused.items()}

    def evict(self, eviction: Eviction) -> bool:
        """False if not all of the victims went, which makes the rest of the plan stale."""
        found = [(victim, self._read(victim.pod)) for victim in eviction.victims]
        victims = [(victim, pod) for victim, pod in found if pod]
        if len(victims) < len(found):
            return False
        passed = [self._send(victim.pod, pod, dry_run=True) for victim, pod in victims]
        if len(victims) > 1 or not all(passed):
            refused = beyond_budgets(self._context.api, (pod for _, pod in victims))
            self._refuse(refused)
            if refused or not all(passed):
                return False
        for victim, pod in victims:
            owners, _ = self._owners.chain(pod.metadata.namespace, pod.metadata)
            if not self._send(victim.pod, pod, dry_run=False):
                return False
            self._record(victim, pod, owners[0] if owners else None)
        return True

    def _read(self, record: PodRecord) -> Pod | None:
        pod = self._context.api.find(pod_path(record), Pod)
        if pod and pod.metadata.uid == record.uid and not pod.finished:
            return pod
        self._unseen[record.uid] = time.time()  # The watch is about to say so.
        return None

    def _send(self, record: PodRecord, pod: Pod, *, dry_run: bool) -> bool:
        longest = max(1, int(self._context.policies.current.settings.max_grace_period))
        wanted = pod.spec.termination_grace_period_seconds
        grace = longest if wanted is None else min(wanted, longest)
        body = {
            "apiVersion": "policy/v1",
            "kind": "Eviction",
            "metadata": {"name": record.name, "namespace": record.namespace},
            "deleteOptions": {"gracePeriodSeconds": grace, "preconditions": {"uid": record.uid}},
        }
        if not self._context.leading():
            return False
        try:
            self._context.api.create(
                f"{pod_path(record)}/eviction",
                body,
                params={"dryRun": "All"} if dry_run else None,
                retry_throttled=False,
            )
        except ApiError as error:
            if error.status in _GONE:
                self._refuse({record.uid: "it has just changed."})
                return False
            # With no answer it may have happened, and then it must have its record.
            if dry_run or error.status or not self._is_going(record):
                self._refuse({record.uid: error.message})
                return False
        if not dry_run:
            self._unseen[record.uid] = time.time() + grace
        return True

    def _is_going(self, record: PodRecord) -> bool:
        pod = self._read(record)
        return pod is None or pod.metadata.deletion_timestamp is not None

    def _refuse(self, reasons: Mapping[str, str]) -> None:
        until = time.monotonic() + _RETRY_SECONDS
        self._refused |= {uid: (until, why) for uid, why in reasons.items()}

    def _record(self, victim: Victim, pod: Pod, top: Owner | None) -> None:
        context, evicted = self._context, victim.pod
        itself = Reference("v1", "Pod", evicted.name, evicted.uid)
        record = Record(
            decision="evicted",
            about="pod",
            namespace=evicted.namespace,
            object=itself,
            workload=Reference(top.api_version, top.kind, top.name, top.uid) if top else itself,
            queue=evicted.queue,
            priority_class=pod.spec.priority_class_name,
            gpus=evicted.request.gpu / ONE_GPU,
            message=victim.message,
            policy_hash=context.policies.current.digest,
        )
        context.audit.write(record)
        metrics.count_eviction(evicted.queue, victim.cause.lower())
        message = f"{victim.message} [record {record.id}]"
        context.events.emit(evicted.namespace, itself, victim.cause, message)
        if top:  # The pod is about to go, and its owner is what people look at.
            about_pod = f"Pod {evicted.name}: {message}"
            context.events.emit(evicted.namespace, record.workload, victim.cause, about_pod)
