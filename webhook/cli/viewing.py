"""The error of the commands that read what the leader publishes."""

from collections.abc import Iterator
from contextlib import contextmanager
from http import HTTPStatus

from webhook.errors import InputError


@contextmanager
def viewing(what: str) -> Iterator[None]:
    from webhook.cluster.api import ApiError

    try:
        yield
    except ApiError as error:
        message = f"cannot read {what}: {error}"
        if error.status == HTTPStatus.FORBIDDEN:
            message += (
                "\nAsk an administrator for the role gpuwarden-viewer. `gpuwarden why` explains "
                "your own workloads without it."
            )
        raise InputError(message) from error
