"""Which priority class a pod has."""

from collections.abc import Mapping

from webhook.admission.matching import mutating_rules
from webhook.admission.subject import Subject
from webhook.admission.violation import Violation
from webhook.kube.meta import Owner
from webhook.kube.names import PRIORITY_LABEL
from webhook.kube.priority import SYSTEM_VALUES
from webhook.policy.documents import Priority


def labelled_class(owners: tuple[Owner, ...], labels: Mapping[str, str]) -> str:
    for owner in owners:
        if name := owner.labels.get(PRIORITY_LABEL):
            return name
    return labels.get(PRIORITY_LABEL, "")


def choose_class(subject: Subject) -> None:
    """The owners' label, the pod's label, its spec, the policy's default, the cluster's."""
    classes, in_spec = subject.facts.classes, subject.pod.spec.priority_class_name
    # The API server fills in its global default before we see the pod.
    chosen = in_spec if in_spec != classes.global_default else ""
    name = (
        labelled_class(subject.facts.owners, subject.pod.metadata.labels)
        or chosen
        or _default(subject)
        or classes.global_default
    )
    subject.priority_class = name
    subject.priority = classes.values.get(name, 0)
    _check_exists(subject, name)


def adopt_class(subject: Subject) -> None:
    """Takes the class that the scheduler will act on, whatever /mutate made of it."""
    spec = subject.pod.spec
    wanted = labelled_class(subject.facts.owners, subject.pod.metadata.labels)
    if not wanted and spec.priority_class_name in ("", subject.facts.classes.global_default):
        wanted = _default(subject)
    if wanted != spec.priority_class_name:
        _check_exists(subject, wanted)
    subject.priority_class = spec.priority_class_name
    subject.priority = spec.priority or 0


def _default(subject: Subject) -> str:
    for rule in mutating_rules(subject, _sets_default):
        assert isinstance(rule.action, Priority)
        return rule.action.default
    return ""


def _sets_default(action: object) -> bool:
    return isinstance(action, Priority) and bool(action.default)


def _check_exists(subject: Subject, name: str) -> None:
    classes = subject.facts.classes
    if not name or name in classes.values:
        return
    asks = f'{subject.title} has priority class "{name}"'
    if not classes.complete:
        subject.warnings.append(
            f"{asks}, which these files do not define. It is taken to be preemptible; "
            "add its PriorityClass to be sure."
        )
    elif name == subject.pod.spec.priority_class_name:
        # Only a template gets here: the API server itself refuses such a pod.
        subject.warnings.append(f"{asks}, which does not exist. No pod starts until it does.")
    else:
        known = ", ".join(each for each in classes.values if each not in SYSTEM_VALUES)
        fix = f"Label it {PRIORITY_LABEL} with one of: {known}." if known else "Create the class."
        subject.problems.append(Violation("priority", f"{asks}, which does not exist.\n{fix}"))
