"""Turns a failure to read what the leader publishes into an error with the fix."""

from collections.abc import Iterator
from contextlib import contextmanager
from http import HTTPStatus

from webhook.errors import InputError


@contextmanager
def explain_api_errors(what: str) -> Iterator[None]:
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
