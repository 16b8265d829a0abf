"""Shares each read between the requests of all open pages."""

import threading
import time
from collections.abc import Callable, Hashable
from typing import Generic, TypeVar

T = TypeVar("T")


class ExpiringCache(Generic[T]):
    """Holds a value for each key, for a time. A failed read is not remembered."""

    def __init__(self, seconds: float, most_keys: int = 1) -> None:
        self._seconds, self._most_keys = seconds, most_keys
        self._lock = threading.Lock()
        self._values: dict[Hashable, tuple[float, T]] = {}

    def get(self, read: Callable[[], T], key: Hashable = None) -> T:
        with self._lock:
            if key not in self._values or self._values[key][0] <= time.monotonic():
                self._values.pop(key, None)
                value = read()
                self._values[key] = time.monotonic() + self._seconds, value
                if len(self._values) > self._most_keys:
                    del self._values[next(iter(self._values))]
            return self._values[key][1]
