"""Pods that have succeeded or failed and still exist. The leader's watch leaves them out."""

from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime

import msgspec

from webhook.cluster.api import Api
from webhook.kube.meta import View
from webhook.kube.pod import Pod


class _Terminated(View, frozen=True):
    finished_at: datetime | None = None


class _ContainerState(View, frozen=True):
    terminated: _Terminated = _Terminated()


class _FinishedContainer(View, frozen=True):
    state: _ContainerState = _ContainerState()


class _FinishedPodStatus(View, frozen=True):
    init_container_statuses: tuple[_FinishedContainer, ...] = ()
    container_statuses: tuple[_FinishedContainer, ...] = ()


class _FinishedPod(View, frozen=True):
    status: _FinishedPodStatus = _FinishedPodStatus()


def finished_since(api: Api, since: float) -> Iterator[tuple[Pod, float]]:
    """Each with the time at which its last container ended. One with no such time is left out."""
    for phase in ("Succeeded", "Failed"):
        only = {"fieldSelector": f"status.phase={phase}"}
        for raw in api.list("/api/v1/pods", msgspec.Raw, params=only):
            with suppress(msgspec.ValidationError):
                status = msgspec.json.decode(raw, type=_FinishedPod).status
                containers = (*status.init_container_statuses, *status.container_statuses)
                ends = filter(None, (each.state.terminated.finished_at for each in containers))
                if (end := max(map(datetime.timestamp, ends), default=0)) >= int(since):
                    yield msgspec.json.decode(raw, type=Pod), end
