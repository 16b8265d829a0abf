"""An empty cluster in memory, to which manifests are applied one after another."""

from collections.abc import Iterable, Iterator

import msgspec

from webhook.admission.decision import Decision
from webhook.admission.dry_run import DryRun, dry_run_pod
from webhook.admission.facts import Facts, RecentUsage
from webhook.admission.quota import check_quota
from webhook.admission.subject import Subject
from webhook.admission.workloads import dry_run_templates, validate_workload
from webhook.kube.claims import Claim
from webhook.kube.meta import Object
from webhook.kube.names import EXEMPT_NAMESPACES, NAMESPACE
from webhook.kube.pod import Pod
from webhook.kube.priority import PriorityClass, PriorityClasses
from webhook.kube.resources import Resources
from webhook.kube.review import User
from webhook.kube.workloads import Workload, presumed_owners
from webhook.policy.decoding import decode
from webhook.policy.policy_set import PolicySet
from webhook.policy.source import Document, did_you_mean, quoted
from webhook.quota.usage import Usage

_BUILT_IN_WORKLOADS = {
    "Pod",
    "ReplicationController",
    *(f"apps/{kind}" for kind in ("DaemonSet", "Deployment", "ReplicaSet", "StatefulSet")),
    *(f"batch/{kind}" for kind in ("CronJob", "Job")),
}

Key = tuple[str, str, str]  # kind, namespace, name


class Applied(msgspec.Struct, frozen=True):
    document: Document
    workload: Workload
    namespace: str
    pods: list[DryRun]  # one per template
    decision: Decision
    exempt: bool = False


class PretendCluster:
    def __init__(
        self, policies: PolicySet, classes: Iterable[PriorityClass], now: float, namespace: str
    ) -> None:
        """`classes` are those that an install brings. `namespace` is for whatever names none."""
        self.policies, self.now, self.user = policies, now, User()
        self._namespace = namespace
        self._classes = [*classes, *policies.classes]
        self._namespace_labels: dict[str, dict[str, str]] = {}
        self._claims: dict[str, dict[tuple[str, str], Claim]] = {}
        self._non_preemptible = Usage()
        self._released = Usage()
        self._running: dict[Key, list[tuple[Subject, Resources]]] = {}

    def learn(self, document: Document) -> None:
        """Takes note of a class, a namespace or a claim. Anything else is passed over."""
        kind = document.data.get("kind")
        if kind == "PriorityClass":
            self._classes.append(decode(document, PriorityClass))
        elif kind == "Namespace":
            metadata = decode(document, Object).metadata
            self._namespace_labels[metadata.name] = metadata.labels
        elif kind in ("ResourceClaim", "ResourceClaimTemplate"):
            claim = decode(document, Claim)
            claims = self._claims.setdefault(claim.metadata.namespace or self._namespace, {})
            claims[kind, claim.metadata.name] = claim

    def apply(self, document: Document) -> Applied | None:
        """None for a document that makes no pods."""
        workload = _workload(document)
        if not workload.templates and not workload.hides_pods:
            return None
        namespace = workload.metadata.namespace or self._namespace
        # A generateName makes a new object each time; a name replaces the one before.
        key = workload.kind, namespace, workload.metadata.name or f"/{len(self._running)}"
        before = self.finish(key)
        pods, decision = self._judge(document, workload, self._facts(namespace))
        if namespace in (*EXEMPT_NAMESPACES, NAMESPACE):
            return Applied(document, workload, namespace, pods, Decision(), exempt=True)
        self._start(key, decision.subjects if decision.allowed else before)
        return Applied(document, workload, namespace, pods, decision)

    def finish(self, key: Key) -> list[Subject]:
        """Ends a workload's pods, and returns what they were."""
        ended = self._running.get(key, [])
        self._running[key] = []
        for subject, request in ended:
            assert subject.queue
            for use in self._uses(subject):
                use.subtract(subject.queue, request)
        return [subject for subject, _ in ended]

    def _judge(
        self, document: Document, workload: Workload, facts: Facts
    ) -> tuple[list[DryRun], Decision]:
        try:
            if not workload.is_pod:
                pods = dry_run_templates(workload, self.policies, facts)
                return pods, validate_workload(workload, pods)
            if owner := workload.metadata.owner:
                facts = msgspec.structs.replace(facts, owners=presumed_owners(owner))
            pod = dry_run_pod(workload.document, self.policies, facts)
            return [pod], check_quota(pod.decision)
        except msgspec.ValidationError as error:
            for template in workload.templates:  # These say where, and what to write.
                if template.path[-1] == "spec":
                    decode(document, Pod, *template.path[:-1])
            raise document.error(("spec",), f"a pod template cannot be read: {error}") from None

    def _facts(self, namespace: str) -> Facts:
        labels = self._namespace_labels.get(namespace, {})
        return Facts(
            namespace=namespace,
            namespace_labels=labels | {"kubernetes.io/metadata.name": namespace},
            classes=PriorityClasses.offline(self._classes),
            now=self.now,
            user=self.user,
            claims=self._claims.get(namespace, {}),
            usage=RecentUsage(Usage(self._non_preemptible), Usage(self._released)),
        )

    def _start(self, key: Key, subjects: Iterable[Subject]) -> None:
        for subject in subjects:
            if subject.queue:
                request = subject.request * self._admitted_replicas(subject)
                self._running[key].append((subject, request))
                for use in self._uses(subject):
                    use.add(subject.queue, request)

    def _admitted_replicas(self, subject: Subject) -> int:
        assert subject.queue
        count, used = subject.replicas, self._non_preemptible
        if self.policies.settings.enforcing and not subject.preemptible:
            while short := used.shortfall(subject.queue, subject.request * count):
                left = short.level.quota[short.resource] - short.used[short.resource]
                count = max(0, left // subject.request[short.resource])
        return count

    def _uses(self, subject: Subject) -> Iterator[Usage]:
        yield self._released
        if not subject.preemptible:
            yield self._non_preemptible


def _workload(document: Document) -> Workload:
    for field in ("apiVersion", "kind"):
        if not document.data.get(field):
            raise document.error((), f"has no {field}, so it is not a Kubernetes manifest")
    try:
        workload = Workload.of(document.data)
    except msgspec.ValidationError as error:
        decode(document, Object)
        raise document.error(("metadata",), str(error)) from None
    own = workload.as_owner
    if own.group_kind in _BUILT_IN_WORKLOADS:
        _check_shape(document, workload)
    elif workload.templates and own.group in ("", "apps", "batch"):
        hint = did_you_mean(own.group_kind, sorted(_BUILT_IN_WORKLOADS))
        raise document.error(("kind",), f"{workload.api_version} has no {quoted(own.kind)}{hint}")
    return workload


def _check_shape(document: Document, workload: Workload) -> None:
    """Mistakes that the API server would refuse, and that would skew our answer."""
    if not workload.metadata.display_name:
        raise document.error(("metadata",), "a name or a generateName is required")
    if not workload.templates:
        cause = f"{workload.title} has no list of containers; check its spelling and indentation"
        raise document.error(("spec",), cause)
    for template in workload.templates:
        for field in ("replicas", "parallelism", "completions"):
            if not str(count := template.holder.get(field, 0)).isdecimal():
                cause = f"expected a whole number, but found {quoted(count)}"
                raise document.error((*template.path[:-2], field), cause)
