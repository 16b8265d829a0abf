"""Grants and budgets on the simulated clock, which counts seconds from the start of the run."""

from collections.abc import Iterator
from math import inf

from webhook.accounting.meter import ALL_MODELS, gpus_above
from webhook.kube.resources import MODEL, ONE_GPU
from webhook.policy.tree import Queue, QueueTree
from webhook.quota.budgets import Spending
from webhook.quota.periods import HOUR, ONE_DAY, day_of, start_of
from webhook.quota.usage import Usage

_PAST_ROUNDING = 0.001  # Each change is looked at this much after it is due.


class Calendar:
    def __init__(self, queues: QueueTree, start: float) -> None:
        """`start` is when the run begins, in seconds since the epoch."""
        self.queues = queues.at(start)
        self._start = self._now = start
        self._spending = Spending()
        self._has_budgets = any(queue.budget for queue in queues)

    def budgets_used(self) -> dict[str, float]:
        if not self._has_budgets:
            return {}
        return self._spending.budgets_used(self.queues, day_of(self._now))

    def next_change(self, bound: Usage) -> float:
        """When a grant begins or ends, a budget is spent, or a period may end."""
        times, used = [self.queues.next_change(self._now)], self.budgets_used()
        times.append(start_of(day_of(self._now) + ONE_DAY) if used else inf)
        for queue, gpus in self._borrowing(bound):
            if queue.budget and (left := queue.budget.gpu_hours - used[queue.name]) > 0:
                times.append(self._now + left * HOUR / gpus)
        return min(times) - self._start + _PAST_ROUNDING

    def advance(self, until: float, bound: Usage) -> None:
        """No further than `next_change`."""
        day, seconds = day_of(self._now), self._start + until - self._now
        self._spending.add((day, q.name, gpus * seconds) for q, gpus in self._borrowing(bound))
        self._now = self._start + until
        self.queues = self.queues.at(self._now)

    def _borrowing(self, bound: Usage) -> Iterator[tuple[Queue, float]]:
        """Each queue with a budget that is above its quota, and by how many GPUs."""
        for queue in self.queues if self._has_budgets else ():
            used = bound[queue.name]
            by_model = {k.removeprefix(MODEL): n for k, n in used.items() if k.startswith(MODEL)}
            above = gpus_above(queue.quota, by_model or {"": used.gpu})[ALL_MODELS]
            if queue.budget and above:
                yield queue, above / ONE_GPU
