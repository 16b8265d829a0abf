"""From a document to a msgspec type, with every mistake reported, not only the first."""

from contextlib import suppress
from typing import Any, TypeVar

import msgspec

from webhook.policy.source import Document

T = TypeVar("T")


def decode(document: Document, into: type[T], *path: str | int) -> T:
    """The document, or the field at `path`, as that type. Raises DocumentError.

    A null is an absent field, as in Kubernetes, and a number or boolean may be in quotes.
    """
    value: Any = document.data
    for step in path:
        value = value.get(step) if isinstance(value, dict) else value[step]
    value = {} if value is None else value
    with suppress(msgspec.ValidationError):
        return msgspec.convert(value, into)
    from webhook.policy.type_errors import coerce  # A valid document never needs it.

    try:
        return msgspec.convert(coerce(document, value, into, path), into)
    except msgspec.ValidationError as error:
        raise document.error(path, str(error)) from None
