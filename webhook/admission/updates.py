"""Changes to a pod that is already admitted.

A pod is never judged again as a whole: it must be able to finish under tomorrow's rules.
"""

from collections.abc import Iterable, Iterator

from webhook.admission.decision import Decision, in_force
from webhook.admission.resolve import resolve
from webhook.admission.rules import broken_rules
from webhook.admission.subject import Subject
from webhook.admission.violation import Violation
from webhook.kube.amounts import NO_BOUND, RESOURCES, Amounts
from webhook.kube.names import CLAIMED_ANNOTATION, GATE, QUEUE_LABEL


def validate_update(new: Subject, old: Subject) -> Decision:
    """Refuses what would move a pod out of the count, and rules that it newly breaks."""
    for subject in (new, old):
        resolve(subject, stored=True)
        # It stays charged to the queue it was admitted to, whatever would be chosen today.
        stamp = old.pod.metadata.labels.get(QUEUE_LABEL)
        subject.queue = subject.policies.queues.get(stamp) if stamp else subject.queue
    found = [*_tampering(new, old), *_growth(new, old)]
    if new.object.get("spec") != old.object.get("spec"):
        found += _new_among(broken_rules(new), broken_rules(old))
    return Decision((new,), in_force(found, new.policies.settings.enforcing))


def _new_among(now: Iterable[Violation], before: Iterable[Violation]) -> list[Violation]:
    known = set(before)
    return [violation for violation in now if violation not in known]


def _tampering(new: Subject, old: Subject) -> Iterator[Violation]:
    after, before = new.pod.metadata, old.pod.metadata
    again = "Delete the pod and create it again"
    if after.labels.get(QUEUE_LABEL) != before.labels.get(QUEUE_LABEL):
        yield Violation("queue", f"the label {QUEUE_LABEL} of {new.title} is fixed.\n{again}.")
    if after.annotations.get(CLAIMED_ANNOTATION) != before.annotations.get(CLAIMED_ANNOTATION):
        message = f"the annotation {CLAIMED_ANNOTATION} of {new.title} is fixed.\n{again}."
        yield Violation("claim", message)
    if old.pod.spec.gated and not new.pod.spec.gated:
        yield Violation(
            "gate",
            f"only gpuwarden removes the scheduling gate {GATE} from {new.title}.\n"
            f"See what it waits for with `gpuwarden why -n {new.facts.namespace} {after.name}`.",
        )


def _growth(new: Subject, old: Subject) -> Iterator[Violation]:
    """A resize cannot wait at the gate, so it may not take more of what the queue bounds."""
    growth = Amounts(*(max(0, new.request[each] - old.request[each]) for each in RESOURCES))
    for level in new.queue.path_to_root() if new.queue else ():
        if growth.meets(level.limit) or growth.meets(NO_BOUND if new.preemptible else level.quota):
            yield Violation(
                "resize",
                f'{new.title} would grow in a resource that queue "{level.name}" bounds.\n'
                "Create the pod again at the new size, so that it is counted.",
            )
            return
