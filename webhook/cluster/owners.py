"""The chain of owners above a pod."""

import threading
import time
from contextlib import suppress
from http import HTTPStatus

import msgspec

from webhook.cluster.api import TIMEOUT, Api, ApiError
from webhook.kube.meta import Metadata, Object, Owner, OwnerReference

LONGEST_CHAIN = 10
# A controller creates pods in bursts, and each is reviewed twice. Labels can change, so not long.
_FRESH_SECONDS = 1.0
# An owner that is still in use by then is read again in the background, so that no review waits.
_RENEW_SECONDS = 0.75
# Stands for an owner that our RBAC does not cover, so that this answer is cached too.
_FORBIDDEN = Metadata()


class _CachedRead:
    """One read of one owner, shared by everyone who asks while it is fresh."""

    def __init__(self, now: float) -> None:
        self.renew_at, self.stale_at = now + _RENEW_SECONDS, now + _FRESH_SECONDS
        self.lock = threading.Lock()
        self.done = False
        self.metadata: Metadata | None = None


class Owners:
    """Reads owners live. A watch would often be behind, as a pod follows its owner at once."""

    def __init__(self, api: Api) -> None:
        self._api = api
        self._cache: dict[tuple[str, OwnerReference], _CachedRead] = {}
        self._sweep_at = 0.0

    def chain(
        self, namespace: str, metadata: Metadata, deadline: float | None = None
    ) -> tuple[tuple[Owner, ...], str]:
        """The owners, top first, and the error if a read failed. A forged owner is left out.

        The chain ends at an owner that cannot be read, which is not `verified`.
        """
        deadline = deadline or time.monotonic() + TIMEOUT
        chain: tuple[Owner, ...] = ()
        reference = metadata.owner
        while reference and len(chain) < LONGEST_CHAIN:
            try:
                found = self._metadata(namespace, reference, deadline)
            except ApiError as error:
                return (_unverified(reference), *chain), error.message
            if found is _FORBIDDEN:
                return (_unverified(reference), *chain), ""
            if found is None or found.uid != reference.uid:
                break
            chain = (reference.as_owner(found.labels), *chain)
            reference = found.owner
        return chain, ""

    def _metadata(
        self, namespace: str, reference: OwnerReference, deadline: float
    ) -> Metadata | None:
        key, now = (namespace, reference), time.monotonic()
        if now >= self._sweep_at:
            self._sweep_at = now + _FRESH_SECONDS
            self._cache = {k: r for k, r in self._cache.copy().items() if now < r.stale_at}
        reading = self._cache.get(key)
        if reading is None or now >= reading.stale_at:
            reading = self._cache[key] = _CachedRead(now)
        elif reading.done:
            if now >= reading.renew_at:
                reading.renew_at = reading.stale_at
                threading.Thread(target=self._renew, args=key, daemon=True).start()
            return reading.metadata
        if not reading.lock.acquire(timeout=max(0, deadline - now)):
            raise ApiError(0, "Timeout", "the API server is slow to answer")
        try:
            if not reading.done:
                reading.metadata, reading.done = self._read(namespace, reference, deadline), True
            return reading.metadata
        finally:
            reading.lock.release()

    def _renew(self, namespace: str, reference: OwnerReference) -> None:
        reading = _CachedRead(time.monotonic())
        with suppress(ApiError):  # The next review then reads it, and reports the cause.
            reading.metadata, reading.done = (
                self._read(namespace, reference, reading.stale_at),
                True,
            )
            self._cache[namespace, reference] = reading

    def _read(self, namespace: str, reference: OwnerReference, deadline: float) -> Metadata | None:
        kind = reference.api_version, reference.kind
        try:
            path = self._api.resource_path(
                *kind, namespace, reference.name, timeout=deadline - time.monotonic()
            )
            return self._api.get(
                path, Object, metadata_only=True, timeout=deadline - time.monotonic()
            ).metadata
        except ApiError as error:
            if error.status == HTTPStatus.NOT_FOUND:
                return None
            if error.status == HTTPStatus.FORBIDDEN:
                return _FORBIDDEN
            raise


def _unverified(reference: OwnerReference) -> Owner:
    return msgspec.structs.replace(reference.as_owner(), verified=False)
