"""Works out what a pod asks for, which queue it is in and which class it has."""

from webhook.admission.class_choice import adopt_class, choose_class
from webhook.admission.queue_choice import choose_queue
from webhook.admission.subject import Subject
from webhook.admission.violation import Violation
from webhook.kube.claims import claim_source
from webhook.kube.quantity import QuantityError
from webhook.kube.requests import pod_requests


def resolve(subject: Subject, *, stored: bool) -> Subject:
    """With `stored`, the pod is past mutation, and the priority that it carries is the truth."""
    _measure(subject)
    if subject.facts.owners_problem and subject.request.gpu:
        message = f"{subject.title} may get its queue or class from an owner that we cannot read: "
        subject.problems.append(Violation("owners", message + subject.facts.owners_problem))
    choose_queue(subject)
    if stored and subject.pod.spec.priority is not None:
        adopt_class(subject)
    else:
        choose_class(subject)
    return subject


def _measure(subject: Subject) -> None:
    for reference in subject.pod.spec.resource_claims:
        subject.claims[reference.name] = _claimed_gpus(subject, *claim_source(reference))
    try:
        requests = pod_requests(subject.pod.spec)
    except QuantityError as error:
        subject.problems.append(Violation("resources", f"{subject.title}: {error}."))
        subject.unmeasurable, requests = True, {}
    subject.request = subject.policies.settings.accelerators.amounts(requests, subject.claimed)


def _claimed_gpus(subject: Subject, kind: str, name: str) -> int:
    claim = subject.facts.claims.get((kind, name))
    uses = f'{subject.title} uses {kind} "{name}"'
    if claim is None:
        message = f"{uses}, which cannot be read, so its GPUs cannot be counted.\nCreate it first."
        # A workload may well be applied before its claims. Its pods are judged again.
        if subject.workload:
            subject.warnings.append(message)
        else:
            subject.problems.append(Violation("claim", message))
        return 0
    gpus = claim.gpus(subject.policies.settings.accelerators.device_classes)
    if gpus is None:
        message = f"{uses}, which takes all GPUs of a node, so they cannot be counted.\n"
        subject.problems.append(Violation("claim", f"{message}Give it an exact count."))
    return gpus or 0
