"""Decoding the items of a collection, so that one unreadable object does not hide the others."""

import logging
from collections.abc import Iterable, Iterator
from typing import Generic, TypeVar

import msgspec

from webhook.kube.meta import View

T = TypeVar("T")
log = logging.getLogger(__name__)


class ObjectIdentity(View, frozen=True):
    """What can be read of any object."""

    name: str = ""
    namespace: str = ""
    resource_version: str = ""

    @property
    def key(self) -> str:
        return f"{self.namespace}/{self.name}" if self.namespace else self.name


class _IdentifiedObject(View, frozen=True):
    metadata: ObjectIdentity = ObjectIdentity()


_decode_object = msgspec.json.Decoder(_IdentifiedObject).decode


def identity_of(item: msgspec.Raw) -> ObjectIdentity:
    return _decode_object(item).metadata


class ItemDecoder(Generic[T]):
    """An item that does not fit the type is skipped, logged once, and noted in `skipped`."""

    def __init__(self, path: str, into: type[T], skipped: dict[str, str] | None = None) -> None:
        self.skipped = {} if skipped is None else skipped  # the cause, by a name like nodes/gpu-1
        self._resource = path.rpartition("/")[2]
        self._decoder = msgspec.json.Decoder(into)

    def decode(self, item: msgspec.Raw) -> T | None:
        try:
            decoded = self._decoder.decode(item)
        except msgspec.ValidationError as error:
            if (name := self._name(item)) not in self.skipped:
                log.warning("skipping %r, which cannot be read: %s", name, error)
            self.skipped[name] = str(error)
            return None
        self.forget(item)
        return decoded

    def decode_all(self, items: Iterable[msgspec.Raw]) -> Iterator[T]:
        return (decoded for decoded in map(self.decode, items) if decoded is not None)

    def was_skipped(self, item: msgspec.Raw) -> bool:
        return bool(self.skipped) and self._name(item) in self.skipped

    def forget(self, item: msgspec.Raw) -> None:
        if self.skipped:
            self.skipped.pop(self._name(item), None)

    def _name(self, item: msgspec.Raw) -> str:
        return f"{self._resource}/{identity_of(item).key}"
