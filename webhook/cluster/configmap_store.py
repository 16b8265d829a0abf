"""What the leader leaves in ConfigMaps: past usage for its successor, and figures for everyone."""

import logging
from collections.abc import Callable
from http import HTTPStatus
from typing import Generic, TypeVar

import msgspec

from webhook.cluster.api import Api, ApiError
from webhook.cluster.watch import Watch
from webhook.kube.meta import View
from webhook.kube.resources import decode_resources
from webhook.quota.history import History
from webhook.quota.status import ClusterDetail, ClusterStatus

T = TypeVar("T")
log = logging.getLogger(__name__)


class ConfigMap(View, frozen=True):
    data: dict[str, str] = {}


class ConfigMapStore(Generic[T]):
    """One value with one writer, so the last write wins. Missing or unreadable is None."""

    def __init__(self, api: Api, namespace: str, subject: str, into: type[T]) -> None:
        self._api, self._into = api, into
        self._name, self._key = f"gpuwarden-{subject}", f"{subject}.json"
        self._collection = f"/api/v1/namespaces/{namespace}/configmaps"

    def read(self) -> T | None:
        return self.opened(self._api.find(f"{self._collection}/{self._name}", ConfigMap))

    def write(self, value: T) -> None:
        text = msgspec.json.encode(value).decode()
        body = {"metadata": {"name": self._name}, "data": {self._key: text}}
        try:
            self._api.replace(f"{self._collection}/{self._name}", body, metadata_only=True)
        except ApiError as error:
            if error.status != HTTPStatus.NOT_FOUND:
                raise
            self._api.create(self._collection, body, metadata_only=True)

    def watch(self, on_value: Callable[[T | None], object]) -> Watch[ConfigMap]:
        return Watch(
            self._api,
            self._collection,
            ConfigMap,
            on_list=lambda found: on_value(self.opened(next(iter(found), None))),
            on_change=lambda found: on_value(self.opened(found)),
            on_delete=lambda _: on_value(None),
            params={"fieldSelector": f"metadata.name={self._name}"},
        )

    def opened(self, config_map: ConfigMap | None) -> T | None:
        if config_map is None:
            return None
        try:
            text = config_map.data.get(self._key, "")
            return msgspec.json.decode(text, type=self._into, dec_hook=decode_resources)
        except (msgspec.DecodeError, RecursionError) as error:
            log.warning("ignoring ConfigMap %s, which cannot be read: %s", self._name, error)
            return None


def usage_store(api: Api, namespace: str) -> ConfigMapStore[History]:
    return ConfigMapStore(api, namespace, "usage", History)


def status_store(api: Api, namespace: str) -> ConfigMapStore[ClusterStatus]:
    return ConfigMapStore(api, namespace, "status", ClusterStatus)


def detail_store(api: Api, namespace: str) -> ConfigMapStore[ClusterDetail]:
    return ConfigMapStore(api, namespace, "detail", ClusterDetail)
