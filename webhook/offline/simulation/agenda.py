"""The simulated clock, and what is due on it."""

import heapq
from collections.abc import Callable
from itertools import count
from math import inf


class Agenda:
    def __init__(self) -> None:
        self.now = 0.0
        self._actions: list[tuple[float, int, Callable[[], object]]] = []
        self._serial = count()

    @property
    def next_time(self) -> float:
        return self._actions[0][0] if self._actions else inf

    def at(self, time: float, action: Callable[[], object]) -> None:
        heapq.heappush(self._actions, (time, next(self._serial), action))

    def do_what_is_due(self) -> None:
        while self._actions and self._actions[0][0] <= self.now:
            heapq.heappop(self._actions)[-1]()
