"""Disruption budgets, read to learn what a dry run cannot show.

Each dry run is judged alone, so two victims can both pass a budget that has room for one.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping

from webhook.cluster.api import Api
from webhook.kube.meta import Metadata, Object, View
from webhook.kube.pod import Pod
from webhook.kube.selectors import LabelSelector


class _Spec(View, frozen=True):
    selector: LabelSelector | None = None


class _Status(View, frozen=True):
    disruptions_allowed: int = 0


class _Budget(View, frozen=True):
    metadata: Metadata = Metadata()
    spec: _Spec = _Spec()
    status: _Status = _Status()

    def covers(self, labels: Mapping[str, str]) -> bool:
        return self.spec.selector is not None and self.spec.selector.selects(labels)


def beyond_budgets(api: Api, victims: Iterable[Pod]) -> dict[str, str]:
    """If these pods cannot all go: every pod that their budgets would not spare, and why."""
    by_namespace: dict[str, list[Metadata]] = defaultdict(list)
    for victim in victims:
        # Budgets do not hold back a pod that has not started or is already going.
        if victim.status.phase != "Pending" and not victim.metadata.deletion_timestamp:
            by_namespace[victim.metadata.namespace].append(victim.metadata)
    refused: dict[str, str] = {}
    for namespace, pods in by_namespace.items():
        path = f"/apis/policy/v1/namespaces/{namespace}/poddisruptionbudgets"
        for budget in api.list(path, _Budget):
            covered = [pod.uid for pod in pods if budget.covers(pod.labels)]
            allowed = budget.status.disruptions_allowed
            if len(covered) <= allowed:
                continue
            if not allowed:  # Learn of them all now, not one plan at a time.
                everyone = api.list(
                    f"/api/v1/namespaces/{namespace}/pods",
                    Object,
                    metadata_only=True,
                    params={"fieldSelector": "status.phase=Running"},
                )
                covered += [o.metadata.uid for o in everyone if budget.covers(o.metadata.labels)]
            why = f'PodDisruptionBudget "{budget.metadata.name}" allows {allowed} disruptions now.'
            refused |= dict.fromkeys(covered[allowed:], why)
    return refused
