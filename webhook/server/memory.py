"""The backend of `serve --offline`: all that it knows, it learned from reviews."""

import time
from collections.abc import Callable, Sequence

from webhook.admission.documents import Occupancy
from webhook.admission.facts import Facts, RecentUsage
from webhook.kube.meta import Owner
from webhook.kube.pod import Pod
from webhook.kube.priority import PriorityClass, PriorityClasses
from webhook.kube.workloads import Workload, presumed_owners
from webhook.policy.policy_set import PolicySet
from webhook.quota.ledger import Ledger, Reservation, reserve
from webhook.quota.usage import Shortfall
from webhook.server.backend import Call

_MOST_WORKLOADS = 10_000


class MemoryBackend:
    def __init__(self, current: Callable[[], PolicySet], classes: Sequence[PriorityClass]) -> None:
        """`classes` are those that an install would bring. The policy folder's own win."""
        self._current, self._classes = current, classes
        self._ledger = Ledger(version=1, epoch=0, settled={}, pending={})
        self._chains: dict[str, tuple[Owner, ...]] = {}

    def policies(self, deadline: float) -> PolicySet:
        return self._current()

    def unready(self) -> str:
        return ""

    def is_us(self, username: str) -> bool:
        return False

    def facts(self, call: Call, pods: Sequence[Pod]) -> Facts:
        namespace = call.request.namespace or "default"
        return Facts(
            namespace=namespace,
            namespace_labels={"kubernetes.io/metadata.name": namespace},
            classes=PriorityClasses.offline(self._classes, call.policies.classes),
            now=time.time(),
            user=call.request.user_info,
            owners=self._owners(pods[0]) if pods else (),
            usage=RecentUsage(self._ledger.use(call.policies.queues)),
            gates=False,
        )

    def reserve(self, call: Call, uid: str, reservation: Reservation) -> Shortfall | None:
        wanted = [(uid, reservation, bool(call.request.dry_run))]
        self._ledger, (shortfall,) = reserve(self._ledger, call.policies.queues, wanted)
        return shortfall

    def occupancy(self, call: Call) -> Occupancy:
        return self

    def has_queue(self, name: str) -> bool:
        return self._current().queues.get(name) is not None

    def live_pod(self, queues: Sequence[str]) -> str:
        held = (each for each in self._ledger.pending_pods.values() if each.queue in queues)
        return next((f"{each.namespace}/{each.name}" for each in held), "")

    def workload_admitted(self, workload: Workload) -> None:
        if len(self._chains) >= _MOST_WORKLOADS:
            del self._chains[next(iter(self._chains))]
        if workload.metadata.uid:
            self._chains[workload.metadata.uid] = workload.pod_owners

    def pod_deleted(self, uid: str) -> None:
        self._ledger = self._ledger.settled_to({}, dropped={uid}).settled_gangs({})

    def _owners(self, pod: Pod) -> tuple[Owner, ...]:
        reference = pod.metadata.owner
        if reference is None:
            return ()
        return self._chains.get(reference.uid) or presumed_owners(reference)
