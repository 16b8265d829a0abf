"""Judges a workload when it is applied, so that its author sees what its pods will meet.

It reserves nothing and changes nothing. What can never pass is denied; the rest is advice.
"""

from collections.abc import Iterator, Sequence

import msgspec

from webhook.admission.decision import Decision, in_force
from webhook.admission.dry_run import DryRun, dry_run_pod
from webhook.admission.facts import Facts
from webhook.admission.quota import borrowing, level_name, over_quota, quota_in_use
from webhook.admission.subject import Subject
from webhook.admission.violation import Violation
from webhook.admission.workload_advice import eviction_fails_job, rollout_sticks
from webhook.kube.meta import Json
from webhook.kube.names import KAI_QUEUE_LABEL, PRIORITY_LABEL, QUEUE_LABEL
from webhook.kube.resources import Resources, describe
from webhook.kube.workloads import Template, Workload
from webhook.policy.policy_set import PolicySet
from webhook.quota.usage import Usage

# These never finish, so replicas that do not fit together now never will.
_LONG_RUNNING = ("Deployment", "ReplicaSet", "ReplicationController", "StatefulSet")


def asks_for_nothing_new(new: Workload, old: Workload) -> bool:
    """Such an update always passes, so that anything can be scaled down, labelled or deleted."""
    return len(new.templates) == len(old.templates) and all(
        (after.metadata, after.spec) == (before.metadata, before.spec)
        and after.replicas <= before.replicas
        for after, before in zip(new.templates, old.templates, strict=True)
    )


def is_relabelled(new: Workload, old: Workload) -> bool:
    """Whether its own labels now give its next pods another queue or class."""
    keys = QUEUE_LABEL, KAI_QUEUE_LABEL, PRIORITY_LABEL
    return any(new.metadata.labels.get(key) != old.metadata.labels.get(key) for key in keys)


def as_relabelling(decision: Decision, workload: Workload) -> Decision:
    """It passes, and its author hears now what would otherwise show when a pod is next replaced."""
    note = f"the pods of {workload.title} keep their queue and class until they are replaced."
    return Decision(
        decision.subjects, in_force(decision.violations, False), (*decision.advice, note)
    )


def dry_run_templates(workload: Workload, policies: PolicySet, facts: Facts) -> list[DryRun]:
    facts = msgspec.structs.replace(facts, owners=workload.pod_owners)
    return [
        dry_run_pod(
            _pod_of(each, workload),
            policies,
            facts,
            workload=workload.title,
            replicas=each.replicas,
        )
        for each in workload.templates
    ]


def judge_workload(
    workload: Workload, pods: Sequence[DryRun], replaced: Sequence[DryRun] = ()
) -> Decision:
    """`pods` are its rehearsed templates, and `replaced` those of the version it updates."""
    subjects = tuple(pod.subject for pod in pods)
    violations = [violation for pod in pods for violation in pod.decision.violations]
    advice = [text for pod in pods for text in pod.decision.advice]
    reserving = [pod.subject for pod in pods if pod.decision.reservation]
    for subject in reserving:
        violations += in_force(_never_fits(subject, workload), subject.policies.settings.enforcing)
    if any(violation.denies for violation in violations):
        advice = [doubt for subject in subjects for doubt in subject.warnings]
    else:
        before = [pod.subject for pod in replaced]
        advice += _shortfalls_now(reserving, before)
        for template, subject in zip(workload.templates, subjects, strict=True):
            advice += rollout_sticks(workload, subject, before)
            advice += eviction_fails_job(template, subject)
    if workload.hides_pods:
        advice.append(
            f"{workload.title} does not spell out its pods. They will be judged when created."
        )
    return Decision(subjects, tuple(dict.fromkeys(violations)), tuple(dict.fromkeys(advice)))


def _pod_of(template: Template, workload: Workload) -> Json:
    name = {"generateName": f"{workload.metadata.display_name.rstrip('-')}-"}
    given = {
        key: template.metadata[key] for key in ("labels", "annotations") if key in template.metadata
    }
    return {"metadata": name | given, "spec": template.spec}


def _never_fits(subject: Subject, workload: Workload) -> Iterator[Violation]:
    assert subject.queue
    together = subject.request * subject.replicas
    if shortfall := Usage().shortfall(subject.queue, subject.request):
        yield over_quota(subject, shortfall)
    elif workload.kind in _LONG_RUNNING and (
        shortfall := Usage().shortfall(subject.queue, together)
    ):
        resource, quota = shortfall.resource, shortfall.level.quota
        most = quota[resource] // subject.request[resource]
        yield Violation(
            "quota",
            f"{workload.title} asks for {describe(resource, together[resource])} in "
            f"{subject.replicas} replicas as {subject.priority_class} (non-preemptible), but "
            f"{level_name(subject, shortfall.level)} is guaranteed "
            f"{describe(resource, quota[resource])}.\n"
            f"Set replicas to {most}, or {borrowing(subject, resource)}.",
            source=shortfall.level.source,
        )


def _shortfalls_now(reserving: Sequence[Subject], replaced: Sequence[Subject]) -> Iterator[str]:
    if not reserving:
        return
    used = Usage(reserving[0].facts.usage.non_preemptible)
    for old in replaced:
        if old.queue and not old.preemptible:
            # Its pods may not all have been admitted.
            held, asked = used[old.queue.name], old.request * old.replicas
            used.subtract(
                old.queue, Resources({key: min(n, held[key]) for key, n in asked.items()})
            )
    for subject in reserving:
        assert subject.queue
        together = subject.request * subject.replicas
        if shortfall := used.shortfall(subject.queue, together):
            resource = shortfall.resource
            yield (
                f"quota: {subject.workload} needs {describe(resource, together[resource])} as "
                f"{subject.priority_class} (non-preemptible), but "
                f"{quota_in_use(subject, shortfall)}. Pods that do not fit are denied until "
                f"quota is free; or {borrowing(subject, resource)}."
            )
        used.add(subject.queue, together)
