"""Each attempt of a JobSet is a gang. A TrainJob runs as a JobSet."""

from collections.abc import Iterator, Mapping, Sequence

import msgspec

from webhook.kube.gangs.gang import Gang, Role, count_pods
from webhook.kube.gangs.job import JobSpec
from webhook.kube.meta import Json, Metadata, Object, View
from webhook.kube.workloads import Template, Workload

_ATTEMPT_LABEL = "jobset.sigs.k8s.io/restart-attempt"
_JOB_LABEL = "jobset.sigs.k8s.io/replicatedjob-name"
_EXCLUSIVE_ANNOTATION = "alpha.jobset.sigs.k8s.io/exclusive-topology"
_NODE_SELECTOR_ANNOTATION = "alpha.jobset.sigs.k8s.io/node-selector"


class _ReplicatedJob(View, frozen=True):
    name: str = ""
    replicas: int = 1
    depends_on: tuple[Json, ...] = ()
    template: Object = Object()


class _StartupPolicy(View, frozen=True):
    startup_policy_order: str = ""


class _JobSetSpec(View, frozen=True):
    replicated_jobs: tuple[_ReplicatedJob, ...] = ()
    startup_policy: _StartupPolicy = _StartupPolicy()

    @property
    def ordered(self) -> bool:
        """Whether a job is made only once another is ready or complete."""
        in_order = self.startup_policy.startup_policy_order == "InOrder"
        return in_order or any(job.depends_on for job in self.replicated_jobs)


def read(workload: Workload, members: Sequence[Template], pod: Metadata | None) -> Iterator[Gang]:
    spec = msgspec.convert(workload.document["spec"], _JobSetSpec, strict=False)
    jobs = [
        (job, template)
        for index, job in enumerate(spec.replicated_jobs)
        for template in members
        if template.path[1:3] == ("replicatedJobs", index)
    ]
    attempt = pod.labels.get(_ATTEMPT_LABEL, "") if pod else ""
    if not spec.ordered:
        yield _gang(workload, jobs, attempt)
        return
    for job, template in jobs:
        if pod is None or pod.labels.get(_JOB_LABEL) == job.name:
            yield _gang(workload, [(job, template)], f"{attempt}/{job.name}")


def _gang(workload: Workload, jobs: Sequence[tuple[_ReplicatedJob, Template]], key: str) -> Gang:
    roles = tuple(
        Role(template, job.replicas * JobSpec.of(template).pods) for job, template in jobs
    )
    staged = any(
        _followers_wait(workload.metadata.annotations | job.template.metadata.annotations)
        for job, template in jobs
        if JobSpec.of(template).pods > 1
    )
    return Gang(roles, count_pods(roles), staged, key)


def _followers_wait(annotations: Mapping[str, str]) -> bool:
    """JobSet's own webhook refuses a Job's other pods until the first is bound."""
    return _EXCLUSIVE_ANNOTATION in annotations and _NODE_SELECTOR_ANNOTATION not in annotations
