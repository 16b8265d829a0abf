"""The node affinity of a new pod's bound volumes, which may rule out some GPU models."""

import time
from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache

from webhook.cluster.api import Api, ApiError
from webhook.kube.affinity import NodeSelectorTerm
from webhook.kube.volumes import PersistentVolume, PersistentVolumeClaim

_FRESH_SECONDS = 5
_TIMEOUT = 1.0


def volume_affinities(
    api: Api, namespace: str, pvc_names: Sequence[str]
) -> tuple[tuple[NodeSelectorTerm, ...], ...]:
    """A PVC that is not bound, or is not read in time, is taken to fit any node."""
    now = time.monotonic()
    in_time = (name for name in pvc_names if time.monotonic() < now + _TIMEOUT)
    found = (_read(api, namespace, name, now // _FRESH_SECONDS) for name in in_time)
    return tuple(dict.fromkeys(terms for terms in found if terms))


@lru_cache(maxsize=1024)
def _read(api: Api, namespace: str, pvc_name: str, _period: float) -> tuple[NodeSelectorTerm, ...]:
    with suppress(ApiError):
        path = api.resource_path("v1", "PersistentVolumeClaim", namespace, pvc_name)
        if volume := api.get(path, PersistentVolumeClaim, timeout=_TIMEOUT).spec.volume_name:
            path = api.resource_path("v1", "PersistentVolume", name=volume)
            return api.get(path, PersistentVolume, timeout=_TIMEOUT).terms
    return ()
