"""Past usage: GPU time that counts for half as much with each half-life that passes."""

from collections.abc import Mapping
from math import log
from typing import Literal

import msgspec

from webhook.kube.resources import ONE_GPU

_FORGOTTEN = 1e-3  # GPU-seconds below which an idle queue's entry is dropped


class History(msgspec.Struct, frozen=True, kw_only=True, rename="camel"):
    """Decayed GPU-seconds: those that the cluster had, and those that each queue used."""

    version: Literal[1]
    at: float
    capacity: float = 0
    used: dict[str, float] = {}

    def advanced(
        self, now: float, running: Mapping[str, int], capacity: int, half_life: float
    ) -> "History":
        """The history at `now`, if these thousandths of a GPU were in use since `at`."""
        elapsed = max(0.0, now - self.at)
        kept = 0.5 ** (elapsed / half_life) if half_life else 0.0
        # The exact integral, so that the result does not depend on how often it is taken.
        seconds = (1 - kept) * half_life / log(2) / ONE_GPU
        used = {name: past * kept for name, past in self.used.items() if past > _FORGOTTEN}
        for name, gpus in running.items():
            if gpus:
                used[name] = used.get(name, 0) + gpus * seconds
        capacity_time = self.capacity * kept + capacity * seconds
        return History(version=1, at=now, capacity=capacity_time, used=used)

    def fractions(self) -> dict[str, float]:
        """Each queue's part of the GPU time that the cluster had."""
        if self.capacity <= 0:
            return {}
        return {name: min(1.0, used / self.capacity) for name, used in self.used.items()}
