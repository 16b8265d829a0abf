"""Request bodies, read within bounds of size, time and memory."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from http import HTTPStatus
from wsgiref.types import WSGIEnvironment

import gevent

# The API server takes objects of up to 3 MiB, and an update's review holds two.
LARGEST = 7 * 2**20
# For all the reviews that one worker holds at once. Small ones are bounded by its connections.
MEMORY = 4 * LARGEST
SMALL = 64 * 2**10


class RefusedError(Exception):
    def __init__(self, status: HTTPStatus, message: str) -> None:
        super().__init__(message)
        self.status = status


class Bodies:
    def __init__(self) -> None:
        self._held = 0

    @contextmanager
    def read(self, environ: WSGIEnvironment, deadline: float) -> Iterator[bytes]:
        # A chunked body has no stated length, so it is taken to be the largest.
        chunked = "HTTP_TRANSFER_ENCODING" in environ
        length = LARGEST if chunked else int(environ.get("CONTENT_LENGTH") or 0)
        _check_size(length)
        charge = length if length > SMALL else 0
        if self._held + charge > MEMORY:
            raise RefusedError(HTTPStatus.TOO_MANY_REQUESTS, "too many large reviews at once")
        self._held += charge
        try:
            body = _read(environ, length + chunked, deadline)
            _check_size(len(body))
            yield body
        finally:
            self._held -= charge


def _read(environ: WSGIEnvironment, size: int, deadline: float) -> bytes:
    read: Callable[[int], bytes] = environ["wsgi.input"].read
    if environ.get("gpuwarden.has_body"):  # It usually comes with the head, and needs no timer.
        return read(size)
    late = RefusedError(HTTPStatus.REQUEST_TIMEOUT, "the review did not arrive in time")
    with gevent.Timeout(deadline - time.monotonic(), late):
        return read(size)


def _check_size(length: int) -> None:
    if length > LARGEST:
        message = f"a review may be at most {LARGEST // 2**20} MiB"
        raise RefusedError(HTTPStatus.REQUEST_ENTITY_TOO_LARGE, message)
