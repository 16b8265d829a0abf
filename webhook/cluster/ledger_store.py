"""The ledger's ConfigMap, which is written only by compare-and-swap."""

import logging
from collections.abc import Callable, Iterable
from http import HTTPStatus

import msgspec

from webhook import metrics
from webhook.cluster.api import TIMEOUT, Api, ApiError
from webhook.cluster.configmap_store import ConfigMap, compare_and_swap, configmaps_path
from webhook.cluster.versions import unknown_version, unknown_version_message
from webhook.cluster.watch import Watch
from webhook.kube.meta import Metadata
from webhook.quota.ledger import Ledger, decode_ledger, encode_ledger

log = logging.getLogger(__name__)

NAME = "gpuwarden-ledger"
KEY = "ledger.json"


class StoredLedger(msgspec.Struct, frozen=True):
    """A ledger that is missing or cannot be read is None, which is not the same as empty."""

    ledger: Ledger | None = None
    resource_version: str = ""  # empty if there is no ConfigMap
    unknown_version: str = ""  # set if a later release wrote it

    @property
    def problem(self) -> str:
        """Why there is no ledger."""
        if self.unknown_version:
            return unknown_version_message(NAME, self.unknown_version)
        return "the ledger is missing or unreadable, and no leader has rebuilt it yet"


class LedgerStore:
    def __init__(
        self, api: Api, namespace: str, on_change: Callable[[], object] = lambda: None
    ) -> None:
        # The newest copy that we have seen. If it is stale, a write over it conflicts.
        self.known = StoredLedger()
        self.last_readable: Ledger | None = None
        self._api, self._on_change = api, on_change
        self._collection = configmaps_path(namespace)
        self.watch = Watch(
            api,
            self._collection,
            ConfigMap,
            on_list=self._listed,
            on_change=self._changed,
            on_delete=self._deleted,
            params={"fieldSelector": f"metadata.name={NAME}"},
        )

    def read(self, timeout: float = TIMEOUT) -> StoredLedger:
        """An uncached read. Only the watch marks the ledger as lost, after any earlier writes."""
        before = self.known
        stored = _stored(self._api.find(f"{self._collection}/{NAME}", ConfigMap, timeout=timeout))
        if stored.ledger and (self.known is before or self._is_newer(stored.resource_version)):
            self._remember(stored)
        return stored

    def write(self, ledger: Ledger, over: StoredLedger, timeout: float = TIMEOUT) -> bool:
        """False if someone else wrote first."""
        assert not over.unknown_version
        metadata = Metadata(name=NAME, resource_version=over.resource_version)
        body = ConfigMap({KEY: encode_ledger(ledger).decode()}, metadata)
        try:
            written = compare_and_swap(self._api, self._collection, body, timeout)
        except ApiError as error:
            deleted = over.resource_version and error.status == HTTPStatus.NOT_FOUND
            if error.status != HTTPStatus.CONFLICT and not deleted:
                raise
            metrics.count_ledger_conflict()
            return False
        if self._is_newer(written):
            self._remember(StoredLedger(ledger, written))
        return True

    def _listed(self, found: Iterable[ConfigMap]) -> None:
        self._remember(_stored(next(iter(found), None)))
        self._on_change()

    def _changed(self, config_map: ConfigMap) -> None:
        if self._is_newer(config_map.metadata.resource_version):
            self._remember(_stored(config_map))
        self._on_change()

    def _deleted(self, config_map: ConfigMap) -> None:
        if self._is_newer(config_map.metadata.resource_version):
            self._remember(StoredLedger())
        self._on_change()

    def _is_newer(self, new: str) -> bool:
        """Our own write can be ahead of the watch. A wrong answer only costs a retry."""
        old = self.known.resource_version
        return (len(new), new) > (len(old), old)

    def _remember(self, stored: StoredLedger) -> None:
        if stored.unknown_version not in ("", self.known.unknown_version):
            log.warning("%s", stored.problem)
        self.known = stored
        self.last_readable = stored.ledger or self.last_readable


def _stored(config_map: ConfigMap | None) -> StoredLedger:
    if config_map is None:
        return StoredLedger()
    text, resource_version = config_map.data.get(KEY, ""), config_map.metadata.resource_version
    try:
        return StoredLedger(decode_ledger(text), resource_version)
    except (msgspec.DecodeError, RecursionError) as error:
        log.debug("the ledger cannot be read: %s", error)
        return StoredLedger(None, resource_version, unknown_version(text, Ledger))
