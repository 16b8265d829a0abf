"""A ResourceClaim that several pods name counts once in each queue."""

from collections.abc import Mapping

from webhook.kube.resources import Resources


class CountedClaims(dict[str, int]):
    """Thousandths of a GPU that are counted already, by queue/namespace/name.

    A pod's own claims are given by namespace/name, and its request includes them.
    """

    def uncounted(self, queue: str, request: Resources, claims: Mapping[str, int]) -> Resources:
        """What the pod would add to its queue's usage."""
        counted = (min(gpus, self.get(f"{queue}/{name}", 0)) for name, gpus in claims.items())
        return request.less_gpus(sum(counted)) if claims else request

    def count(self, queue: str, request: Resources, claims: Mapping[str, int]) -> Resources:
        """Like `uncounted`, and notes its claims as counted."""
        added = self.uncounted(queue, request, claims)
        for name, gpus in claims.items():
            self[f"{queue}/{name}"] = max(gpus, self.get(f"{queue}/{name}", 0))
        return added
