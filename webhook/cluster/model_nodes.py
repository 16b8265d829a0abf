"""A worker's view of the nodes. They are watched only while GPU models are defined."""

import math
import threading
import time

from webhook.cluster.api import Api
from webhook.cluster.cache import Cache
from webhook.kube.node import Node
from webhook.policy.model_nodes import ModelNodes, SlimNode
from webhook.policy.settings import Settings

_NODES = "/api/v1/nodes"
# The largest fraction of time spent rebuilding the view, even if thousands of nodes keep changing.
_REBUILD_SHARE = 0.05


def list_model_nodes(api: Api, settings: Settings) -> ModelNodes | None:
    if not settings.gpu_models:
        return None
    return ModelNodes(settings, map(SlimNode.of, api.list(_NODES, Node)))


class ModelNodesWatch:
    def __init__(self, api: Api) -> None:
        self._api, self._lock = api, threading.Lock()
        self._cache: Cache[SlimNode] | None = None
        self._view: ModelNodes | None = None
        self._rebuild_at, self._earliest_rebuild = math.inf, 0.0

    def view(self, settings: Settings, timeout: float | None = 0) -> ModelNodes | None:
        """None if no models are defined, or the nodes are not listed in time."""
        view = self._view
        if view and view.settings is settings and time.monotonic() < self._rebuild_at:
            return view
        if not (settings.gpu_models or self._cache):
            return None
        cache = self._start_or_stop_watch(settings)
        if not (cache and cache.watch.synced.wait(timeout)):
            return None
        with self._lock:
            started = time.process_time()
            self._view = ModelNodes(settings, cache.records.copy().values())
            cost = time.process_time() - started
            self._earliest_rebuild = time.monotonic() + cost / _REBUILD_SHARE
            self._rebuild_at = math.inf
            return self._view

    def _start_or_stop_watch(self, settings: Settings) -> Cache[SlimNode] | None:
        with self._lock:
            cache = self._cache
            if settings.gpu_models and cache is None:
                self._cache = Cache(self._api, _NODES, Node, SlimNode.of, self._changed)
                self._cache.watch.start()
            if settings.gpu_models:
                return self._cache
            self._cache = self._view = None
        if cache:
            cache.watch.stop()
        return None

    def _changed(self, _: set[str]) -> None:
        with self._lock:
            self._rebuild_at = self._earliest_rebuild
