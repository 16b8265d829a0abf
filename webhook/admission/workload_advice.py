"""Traps in a workload's own settings that only show later, at a rollout or an eviction."""

from collections.abc import Iterator, Sequence
from typing import Any

from webhook.admission.quota import level_name
from webhook.admission.subject import Subject
from webhook.kube.resources import NOTHING
from webhook.kube.workloads import Template, Workload
from webhook.quota.usage import Usage


def rollout_sticks(
    workload: Workload, subject: Subject, replaced: Sequence[Subject]
) -> Iterator[str]:
    """A rolling update that may take no old pod down first needs room for one more."""
    if workload.as_owner.group_kind != "apps/Deployment" or not subject.metered:
        return
    if not subject.replicas or not _surges_first(workload, subject.replicas):
        return
    assert subject.queue
    added = max(0, subject.replicas - sum(old.replicas for old in replaced))
    usage = subject.facts.usage
    used = Usage(usage.released if subject.preemptible else usage.non_preemptible)
    used.add(subject.queue, subject.request * added)
    for level in subject.queue.path_to_root():
        word, bound = ("limit", level.limit) if subject.preemptible else ("quota", level.quota)
        if subject.request.first_above(bound, used.get(level.name, NOTHING)):
            yield (
                f"a rolling update of {workload.title} will stick: the {word} of "
                f"{level_name(subject, level)} has no room for one more pod. Set "
                "strategy.rollingUpdate to {maxSurge: 0, maxUnavailable: 1}, or strategy.type "
                "to Recreate."
            )
            return


def eviction_fails_job(template: Template, subject: Subject) -> Iterator[str]:
    job = template.holder
    if not (subject.preemptible and subject.metered and str(job.get("backoffLimit")) == "0"):
        return
    rules = _member(job, "podFailurePolicy", "rules") or ()
    if not any(_ignores_disruption(rule) for rule in rules):
        yield (
            f"{subject.workload} is preemptible with backoffLimit 0, so it fails at its first "
            "eviction. Add podFailurePolicy: {rules: [{action: Ignore, onPodConditions: "
            "[{type: DisruptionTarget}]}]}."
        )


def _surges_first(deployment: Workload, replicas: int) -> bool:
    strategy = _member(deployment.document, "spec", "strategy")
    if _member(strategy, "type") == "Recreate":
        return False
    if str(_member(strategy, "rollingUpdate", "maxSurge")) in ("0", "0%"):
        return False
    unavailable = _member(strategy, "rollingUpdate", "maxUnavailable")
    text = "25%" if unavailable is None else str(unavailable)
    percent = text.removesuffix("%")
    if text.endswith("%") and percent.isdecimal():
        return int(percent[:9]) * replicas < 100  # the controller rounds down
    return text == "0"


def _ignores_disruption(rule: Any) -> bool:
    conditions = _member(rule, "onPodConditions") or ()
    return _member(rule, "action") == "Ignore" and any(
        _member(condition, "type") == "DisruptionTarget" for condition in conditions
    )


def _member(value: Any, *path: str) -> Any:
    for key in path:
        value = value.get(key) if isinstance(value, dict) else None
    return value
