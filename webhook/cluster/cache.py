"""A large collection, of which only a small record of each object is kept."""

from collections.abc import Callable, Iterable, Mapping
from typing import Generic, Protocol, TypeVar

from webhook.cluster.api import Api
from webhook.cluster.watch import Watch
from webhook.kube.meta import Metadata


class HasMetadata(Protocol):
    @property
    def metadata(self) -> Metadata: ...


T = TypeVar("T", bound=HasMetadata)
R = TypeVar("R")


class Cache(Generic[R]):
    """`records` is by name, or by namespace/name. An object whose record is None is left out.

    The watch's thread changes it in place: other threads may look a key up, or take a copy.
    `on_change` gets the keys whose records differ, so most events cause no call.
    """

    def __init__(
        self,
        api: Api,
        path: str,
        into: type[T],
        record_of: Callable[[T], R | None],
        on_change: Callable[[set[str]], object],
        *,
        optional: bool = False,
    ) -> None:
        self.records: dict[str, R] = {}
        self.listed = False  # An optional collection may never be.
        self._on_change = on_change

        def on_list(items: Iterable[T]) -> None:
            found = {_key(item): record_of(item) for item in items}
            self._update(dict.fromkeys(self.records) | found)

        self.watch = Watch(
            api,
            path,
            into,
            on_list=on_list,
            on_change=lambda item: self._update({_key(item): record_of(item)}),
            on_delete=lambda item: self._update({_key(item): None}),
            optional=optional,
        )

    def _update(self, records: Mapping[str, R | None]) -> None:
        changed = {key for key, record in records.items() if record != self.records.get(key)}
        for key, record in records.items():
            if record is None:
                self.records.pop(key, None)
            elif key in changed:
                self.records[key] = record
        first_list, self.listed = not self.listed, True
        if changed or first_list:
            self._on_change(changed)


def _key(item: HasMetadata) -> str:
    metadata = item.metadata
    return f"{metadata.namespace}/{metadata.name}" if metadata.namespace else metadata.name
