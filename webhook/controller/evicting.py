"""Evicts pods through the Eviction API, all of a plan's victims or none, and records each."""

import logging
import time
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from http import HTTPStatus

from webhook import metrics
from webhook.audit.record import Record, Reference, Use
from webhook.cluster.api import ApiError
from webhook.cluster.owners import Owners
from webhook.controller.context import LeaderContext
from webhook.controller.disruption_budgets import beyond_budgets
from webhook.controller.own_writes import OwnWrites
from webhook.controller.pod_writes import patch_pod, pod_path
from webhook.kube.meta import Owner
from webhook.kube.names import GANG_EVICTION_CONDITION
from webhook.kube.pod import Condition, Pod
from webhook.kube.resources import ONE_GPU, UNBOUNDED
from webhook.planner.groups import PodGroup
from webhook.planner.plan import Eviction, Victim
from webhook.planner.records import PodRecord
from webhook.quota.usage import Usage

log = logging.getLogger(__name__)


class Evictor:
    """One eviction at a time, since a later one may count on what an earlier one frees."""

    def __init__(
        self, context: LeaderContext, writes: OwnWrites, on_cancel: Callable[[PodGroup], object]
    ) -> None:
        """`on_cancel` gets a group whose victims did not all go."""
        self._context, self._writes, self._on_cancel = context, writes, on_cancel
        self._owners = Owners(context.api)
        self._thread = ThreadPoolExecutor(1, "evict")
        self._waiting: deque[tuple[Eviction, Usage]] = deque()
        self._gone: set[str] = set()  # of the eviction at hand

    def evict(self, evictions: Sequence[Eviction], non_preemptible: Usage) -> None:
        """Returns at once. The usage is for the audit records."""
        deadline = time.time() + self._context.pods.policies.settings.max_grace_period + 1
        used = Usage(non_preemptible) if evictions else non_preemptible
        for eviction in evictions:
            for pod in _pods_of(eviction):
                self._writes.evicting(pod.uid, deadline)
            self._waiting.append((eviction, used))
            self._thread.submit(self._evict_next)

    def stop(self) -> None:
        self._thread.shutdown(cancel_futures=True)

    def _evict_next(self) -> None:
        if not self._waiting:
            return
        eviction, used = self._waiting.popleft()
        self._gone.clear()
        try:
            if self._evict(eviction, used):
                return
        except Exception as error:  # Its victims must not stay counted as evicted.
            log.warning("cannot evict: %r", error, exc_info=not isinstance(error, ApiError))
            self._writes.not_evicted(self._left_of(eviction), str(error))
        self._cancel(eviction)
        while self._waiting:  # They were planned on the belief that it would work.
            self._cancel(self._waiting.popleft()[0])

    def _cancel(self, eviction: Eviction) -> None:
        if eviction.beneficiary:
            self._on_cancel(eviction.beneficiary)
        self._writes.not_evicted(self._left_of(eviction))

    def _left_of(self, eviction: Eviction) -> list[str]:
        return [pod.uid for pod in _pods_of(eviction) if pod.uid not in self._gone]

    def _evict(self, eviction: Eviction, used: Usage) -> bool:
        records = _pods_of(eviction)
        pods = {record.uid: pod for record in records if (pod := self._read(record))}
        if len(pods) < len(records):  # One has gone by itself, so fewer may do.
            return False
        passed = all(self._send(each, pods[each.uid], dry_run=True) for each in records)
        if len(records) > 1 or not passed:
            refused = beyond_budgets(self._context.api, pods.values())
            for uid, why in refused.items():
                self._writes.not_evicted([uid], why)
            if refused or not passed:
                return False
        return all(self._evict_group(victim, pods, used) for victim in eviction.victims)

    def _evict_group(self, victim: Victim, pods: dict[str, Pod], used: Usage) -> bool:
        # A gang's last member is marked first, so that a new leader finishes what we begin.
        members = sorted(victim.group.released, key=lambda pod: pod.gang_eviction is not None)
        marks = len(members) > 1 and not members[-1].gang_eviction
        if marks:
            self._mark(members[-1], victim, "True")
        for member in members:
            pod = pods[member.uid]
            owners, _ = self._owners.chain(member.namespace, pod.metadata)
            if self._send(member, pod, dry_run=False):
                self._record(victim, member, pod, owners[0] if owners else None, used)
            elif member.uid not in self._gone:
                if marks and member is members[0]:
                    with suppress(ApiError):
                        self._mark(members[-1], victim, "False")
                return False
        return True

    def _mark(self, pod: PodRecord, victim: Victim, status: str) -> None:
        condition = Condition(GANG_EVICTION_CONDITION, status, victim.cause, victim.message)
        if self._context.leading():
            patch_pod(self._context.api, pod, {"status": {"conditions": [condition]}})

    def _read(self, record: PodRecord) -> Pod | None:
        pod = self._context.api.find(pod_path(record), Pod)
        if pod and pod.metadata.uid == record.uid and not pod.finished:
            return pod
        self._gone.add(record.uid)  # The watch is about to say so.
        return None

    def _send(self, record: PodRecord, pod: Pod, *, dry_run: bool) -> bool:
        longest = max(1, int(self._context.pods.policies.settings.max_grace_period))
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
            if error.status in (HTTPStatus.NOT_FOUND, HTTPStatus.CONFLICT) and not self._read(
                record
            ):
                return False
            # With no answer it may have happened, and then it must have its record.
            if dry_run or error.status or not self._is_going(record):
                self._writes.not_evicted([record.uid], error.message)
                return False
        if not dry_run:
            self._gone.add(record.uid)
        return True

    def _is_going(self, record: PodRecord) -> bool:
        pod = self._read(record)
        return pod is None or pod.metadata.deletion_timestamp is not None

    def _record(
        self, victim: Victim, evicted: PodRecord, pod: Pod, top: Owner | None, used: Usage
    ) -> None:
        context, itself = self._context, Reference("v1", "Pod", evicted.name, evicted.uid)
        record = Record(
            decision="evicted",
            about="pod",
            namespace=evicted.namespace,
            object=itself,
            workload=Reference(top.api_version, top.kind, top.name, top.uid) if top else itself,
            queue=evicted.queue,
            priority_class=pod.spec.priority_class_name,
            gpus=evicted.request.gpu / ONE_GPU,
            gpu_model=evicted.model,
            usage=tuple(
                Use(
                    level.name,
                    "gpu",
                    used[level.name].gpu / ONE_GPU,
                    level.quota.gpu / ONE_GPU if level.quota.gpu < UNBOUNDED else None,
                )
                for level in victim.group.queue.path_to_root()
            ),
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


def _pods_of(eviction: Eviction) -> list[PodRecord]:
    return [pod for victim in eviction.victims for pod in victim.group.released]
