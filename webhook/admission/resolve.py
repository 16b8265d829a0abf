"""Works out what a pod asks for, and its queue, class, gang and GPU model.

Each answer comes from a function in a file of its own, which notes what is wrong in `Problems`.
"""

from msgspec.structs import astuple, replace

from webhook.admission.class_choice import choose_class
from webhook.admission.gang_choice import choose_gang
from webhook.admission.measure import measure
from webhook.admission.model_choice import with_candidates, with_model
from webhook.admission.queue_choice import PodHistory, choose_queue, labelled_queue, names_its_queue
from webhook.admission.subject import PodInput, Subject
from webhook.admission.violation import Problems


def resolve(given: PodInput, *, mutated: bool = False, history: PodHistory = "new") -> Subject:
    """Once the pod is `mutated`, the priority that it carries is final."""
    problems = Problems()
    subject = _resolve_alone(given, problems, mutated, history)
    _check_owners(subject, problems)
    subject = replace(
        subject,
        gang=choose_gang(subject, problems, _resolve_template) if history == "new" else None,
        problems=tuple(problems.violations),
        warnings=tuple(problems.warnings),
    )
    return with_model(subject)


def _resolve_template(given: PodInput) -> Subject:
    return _resolve_alone(given, Problems(), mutated=False, history="new")


def _resolve_alone(
    given: PodInput, problems: Problems, mutated: bool, history: PodHistory
) -> Subject:
    """All that does not depend on the other pods of its gang."""
    labels = given.pod.metadata.labels
    request, claims, unmeasurable = measure(given, problems)
    queue = given.policies.queues.get(choose_queue(given, request.gpu, problems, history))
    counted = queue is not None and (request.gpu > 0 or queue.bounds(request))
    # Rules give the default class, and they match on all of this.
    classless = Subject(
        *astuple(given),
        request=request,
        claims=claims,
        unmeasurable=unmeasurable,
        queue=queue,
        queued=bool(queue or request.gpu or labelled_queue(given.facts.owners, labels)),
        counted=counted,
        metered=counted or request.gpu > 0 or names_its_queue(given),
    )
    priority_class, priority = choose_class(classless, problems, mutated=mutated)
    subject = replace(classless, priority_class=priority_class, priority=priority)
    return with_candidates(subject, problems, mutated=mutated)


def _check_owners(subject: Subject, problems: Problems) -> None:
    """A failed read may succeed next time. A missing permission would refuse the pod for ever."""
    if not subject.metered or not subject.facts.owners or (top := subject.facts.owners[0]).verified:
        return
    owner = f'{top.kind} "{top.name}"'
    if not subject.facts.owners_error:
        problems.warn(
            f"gpuwarden lacks `get` on {top.group_kind}, so the labels and owners of {owner} do "
            "not count. Ask an administrator to add the resource to the chart's ownerResources."
        )
    elif subject.request.gpu:
        problems.deny(
            "owners",
            f"{subject.title} may get its queue or class from {owner}, which cannot be read: "
            f"{subject.facts.owners_error}.\nTry again.",
        )
