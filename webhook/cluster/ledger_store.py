"""The ledger's home: one ConfigMap, written only by compare-and-swap."""

import logging
from collections.abc import Callable, Iterable
from http import HTTPStatus

import msgspec

from webhook import metrics
from webhook.cluster.api import TIMEOUT, Api, ApiError
from webhook.cluster.watch import Watch
from webhook.kube.meta import Metadata, View
from webhook.quota.ledger import Ledger, decode_ledger

log = logging.getLogger(__name__)

NAME = "gpuwarden-ledger"
KEY = "ledger.json"


class _ConfigMap(View, frozen=True):
    metadata: Metadata = Metadata()
    data: dict[str, str] = {}


class Stored(msgspec.Struct, frozen=True):
    """A missing or garbled ledger is None: unknown, which is not the same as empty."""

    ledger: Ledger | None = None
    resource_version: str = ""  # empty if there is no ConfigMap


class LedgerStore:
    def __init__(
        self, api: Api, namespace: str, on_change: Callable[[], object] = lambda: None
    ) -> None:
        # The newest copy that we know of. It may be behind, and then a write over it loses.
        self.known = Stored()
        self.last_readable: Ledger | None = None
        self._api, self._on_change = api, on_change
        self._collection = f"/api/v1/namespaces/{namespace}/configmaps"
        self.watch = Watch(
            api,
            self._collection,
            _ConfigMap,
            on_list=self._listed,
            on_change=self._changed,
            on_delete=self._deleted,
            params={"fieldSelector": f"metadata.name={NAME}"},
        )

    def read(self, timeout: float = TIMEOUT) -> Stored:
        """Live. A loss is `known` only from the watch, which first brings every write before it."""
        before = self.known
        found = self._api.find(f"{self._collection}/{NAME}", _ConfigMap, timeout=timeout)
        stored = _stored(found)
        if found and stored.ledger and (self.known is before or self._is_news(found)):
            self._remember(stored)
        return stored

    def write(self, ledger: Ledger, over: Stored, timeout: float = TIMEOUT) -> bool:
        """False if someone else wrote first."""
        body = {
            "metadata": {"name": NAME, "resourceVersion": over.resource_version},
            "data": {KEY: msgspec.json.encode(ledger).decode()},
        }
        write, path = self._api.create, self._collection
        if over.resource_version:
            write, path = self._api.replace, f"{path}/{NAME}"
        try:
            written = write(path, body, _ConfigMap, timeout=timeout, metadata_only=True)
        except ApiError as error:
            deleted = over.resource_version and error.status == HTTPStatus.NOT_FOUND
            if error.status != HTTPStatus.CONFLICT and not deleted:
                raise
            metrics.count_ledger_conflict()
            return False
        if self._is_news(written):
            self._remember(Stored(ledger, written.metadata.resource_version))
        return True

    def _listed(self, found: Iterable[_ConfigMap]) -> None:
        self._remember(_stored(next(iter(found), None)))
        self._on_change()

    def _changed(self, config_map: _ConfigMap) -> None:
        if self._is_news(config_map):
            self._remember(_stored(config_map))
        self._on_change()

    def _deleted(self, config_map: _ConfigMap) -> None:
        if self._is_news(config_map):
            self._remember(Stored())
        self._on_change()

    def _is_news(self, config_map: _ConfigMap) -> bool:
        """Our own write can overtake the watch. A wrong guess here only costs a retry."""
        new, old = config_map.metadata.resource_version, self.known.resource_version
        return (len(new), new) > (len(old), old)

    def _remember(self, stored: Stored) -> None:
        self.known = stored
        self.last_readable = stored.ledger or self.last_readable


def _stored(config_map: _ConfigMap | None) -> Stored:
    if config_map is None:
        return Stored()
    try:
        ledger = decode_ledger(config_map.data.get(KEY, ""))
    except (msgspec.DecodeError, RecursionError) as error:
        log.debug("the ledger is garbled: %s", error)
        ledger = None
    return Stored(ledger, config_map.metadata.resource_version)
