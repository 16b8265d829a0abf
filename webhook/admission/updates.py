"""Changes to a pod that is already admitted.

A pod is never judged again as a whole: it must be able to finish under tomorrow's rules.
"""

from collections.abc import Iterator

from webhook.admission.decision import Decision, in_force
from webhook.admission.queue_choice import labelled_queue, usable_queue
from webhook.admission.resolve import resolve
from webhook.admission.rules import broken_rules
from webhook.admission.subject import Subject
from webhook.admission.violation import Violation
from webhook.kube.meta import Metadata
from webhook.kube.names import CLAIMED_ANNOTATION, GATE, QUEUE_LABEL
from webhook.kube.pod import PodSpec
from webhook.kube.requests import container_limits, container_requests
from webhook.kube.resources import NO_BOUND, RESOURCES, Resources
from webhook.policy.tree import Queue

_AGAIN = "Delete the pod and create it again."


def validate_update(new: Subject, old: Subject) -> Decision:
    """Refuses what would move a pod out of the count, and rules that it newly breaks."""
    resolve(new, stored=True)
    resolve(old, stored=True)
    new.queue = old.queue = _charged_queue(old)
    found = [*_relabelling(new, old), *_tampering(new, old), *_growth(new, old)]
    if new.object.get("spec") != old.object.get("spec"):
        found += _newly_broken(new, old)
    return Decision((new,), in_force(found, new.policies.settings.enforcing))


def validate_binding(binding: Metadata, enforcing: bool) -> Decision:
    """The API server copies a binding's labels and annotations to the pod, with no review."""
    found = [
        Violation("binding", f'the binding of pod "{binding.name}" sets {key}.\nLeave that out.')
        for key in (QUEUE_LABEL, CLAIMED_ANNOTATION)
        if key in binding.labels or key in binding.annotations
    ]
    return Decision(violations=in_force(found, enforcing))


def _charged_queue(subject: Subject) -> Queue | None:
    """A GPU pod stays in the queue that it was admitted to, whatever would be chosen today."""
    tree, facts, labels = subject.policies.queues, subject.facts, subject.pod.metadata.labels
    stamp = labels.get(QUEUE_LABEL, "")
    if subject.request.gpu and (queue := tree.get(stamp)):
        return queue
    asked = stamp or labelled_queue(facts.owners, labels)
    return usable_queue(tree, facts.namespace, asked, subject.request.gpu)


def _relabelling(new: Subject, old: Subject) -> Iterator[Violation]:
    after, before = (each.pod.metadata.labels.get(QUEUE_LABEL) for each in (new, old))
    if after == before or old.pod.finished:
        return
    if old.queue and after == old.queue.name:  # It only spells out where the pod is counted.
        return
    destination = _charged_queue(new)
    if old.request.gpu or old.metered or (destination and destination.bounds(new.request)):
        yield Violation("queue", f"the label {QUEUE_LABEL} of {new.title} is fixed.\n{_AGAIN}")


def _tampering(new: Subject, old: Subject) -> Iterator[Violation]:
    after, before = new.pod.metadata, old.pod.metadata
    if after.annotations.get(CLAIMED_ANNOTATION) != before.annotations.get(CLAIMED_ANNOTATION):
        message = f"the annotation {CLAIMED_ANNOTATION} of {new.title} is fixed.\n{_AGAIN}"
        yield Violation("claim", message)
    if old.pod.spec.gated and not new.pod.spec.gated:
        yield Violation(
            "gate",
            f"only gpuwarden removes the scheduling gate {GATE} from {new.title}.\n"
            f"See what it waits for with `gpuwarden why -n {new.facts.namespace} {after.name}`.",
        )
    # The registration never sends us the reports of nodes and of the control plane.
    if new.pod.finished != old.pod.finished and new.facts.gates and old.metered:
        yield Violation(
            "phase",
            f"only its node or the control plane may say whether {new.title} has ended, since "
            "that decides whether its queue is charged.\nTo end it, delete it.",
        )


def _growth(new: Subject, old: Subject) -> Iterator[Violation]:
    """A resize cannot wait at the gate, so it may not take more of what the queue bounds."""
    growth = Resources.of(*(max(0, new.request[each] - old.request[each]) for each in RESOURCES))
    for level in new.queue.path_to_root() if new.queue else ():
        if growth.meets(level.limit) or growth.meets(NO_BOUND if new.preemptible else level.quota):
            yield Violation(
                "resize",
                f'{new.title} would grow in a resource that queue "{level.name}" bounds.\n'
                "Create the pod again at the new size, so that it is counted.",
            )
            return


def _newly_broken(new: Subject, old: Subject) -> list[Violation]:
    if new.unmeasurable or old.unmeasurable:
        return [each for each in new.problems if each not in old.problems]
    before = set(broken_rules(old))
    # A pod that is above a maximum may come part of the way down.
    settled = {each.rule for each in before} if _only_shrinks(new.pod.spec, old.pod.spec) else ()
    return [each for each in broken_rules(new) if each not in before and each.rule not in settled]


def _only_shrinks(new: PodSpec, old: PodSpec) -> bool:
    after, before = _sizes(new), _sizes(old)
    return (
        after != before
        and after.keys() == before.keys()
        and all(amount <= before[key] for key, amount in after.items())
        and new.resources == old.resources
    )


def _sizes(spec: PodSpec) -> dict[tuple[str, object, str], int]:
    return {
        (container.name, measure, name): amount
        for container in (*spec.init_containers, *spec.containers)
        for measure in (container_requests, container_limits)
        for name, amount in measure(container).items()
    }
