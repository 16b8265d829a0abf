"""A pod as the rules see it."""

from functools import cached_property

import msgspec

from webhook.admission.facts import Facts
from webhook.admission.violation import Violation
from webhook.kube.meta import Json
from webhook.kube.pod import Container, Pod
from webhook.kube.resources import NOTHING
from webhook.policy.policy_set import PolicySet
from webhook.policy.tree import Queue


class Subject:
    """`resolve` fills in the request, the queue and the class, in that order. Rules only read."""

    def __init__(
        self,
        pod: Pod,
        source: Json | msgspec.Raw,
        policies: PolicySet,
        facts: Facts,
        *,
        workload: str = "",
        replicas: int = 1,
    ) -> None:
        self.pod = pod
        self.source = source
        self.policies = policies
        self.facts = facts
        # Set when the pod stands for a template: `Job "tune"`, and how many run at once.
        self.workload = workload
        self.replicas = replicas
        self.request = NOTHING
        self.claims: dict[str, int] = {}  # thousandths of a GPU, by the claim's name in the pod
        self.unmeasurable = False  # a quantity is malformed, so no rule can be run
        self.queue: Queue | None = None
        self.queued = False  # also when it needs a queue and is refused one
        self.priority_class = ""
        self.priority = 0
        # What the built-in checks found on the way.
        self.problems: list[Violation] = []
        self.warnings: list[str] = []
        # What CEL sees, by the class and request that it was made for.
        self.activations: dict[object, object] = {}

    @cached_property
    def object(self) -> Json:
        """The whole pod. Decoded on demand, since most rules need only `pod`."""
        if isinstance(self.source, dict):
            return self.source
        return msgspec.json.decode(self.source, type=Json)

    @property
    def title(self) -> str:
        """How messages name it."""
        if self.workload:
            return f"a pod of {self.workload}"
        return f'pod "{self.pod.metadata.display_name}"'

    @property
    def claimed(self) -> int:
        """The part of `request.gpu` that comes from resource claims."""
        return sum(self.claims.values())

    def claimed_by(self, container: Container) -> int:
        uses = container.resources.claims if container.resources else ()
        return sum(self.claims.get(name, 0) for name in {use.name for use in uses})

    @property
    def preemptible(self) -> bool:
        return self.priority < self.policies.settings.non_preemptible_from

    @property
    def metered(self) -> bool:
        """Whether it asks for a GPU, or for something else that its queue bounds."""
        return self.queue is not None and (self.request.gpu > 0 or self.queue.bounds(self.request))

    @property
    def needs_gate(self) -> bool:
        return self.facts.gates and self.policies.settings.enforcing and self.metered
