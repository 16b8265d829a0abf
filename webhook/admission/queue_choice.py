"""Which queue a pod is in, and whether it may be."""

from collections.abc import Mapping

from webhook.admission.subject import Subject
from webhook.admission.violation import Violation
from webhook.kube.meta import Owner
from webhook.kube.names import KAI_QUEUE_LABEL, QUEUE_LABEL
from webhook.policy.tree import DEFAULT_QUEUE, Queue, QueueTree

_MOST_NAMES = 8


def labelled_queue(owners: tuple[Owner, ...], labels: Mapping[str, str]) -> str:
    """The queue that the top owner asks for, or else the pod."""
    return (owners and _label(owners[0].labels)) or _label(labels)


def unlabelled_queue(tree: QueueTree, namespace: str, gpus: int) -> Queue | None:
    """The queue that lists the namespace, or else for a GPU pod the one named `default`."""
    access = tree.access(namespace)
    if access.listed_by or not gpus:
        return access.default
    return tree.get(DEFAULT_QUEUE)


def usable_queue(tree: QueueTree, namespace: str, asked: str, gpus: int) -> Queue | None:
    """For a pod that exists already: its label is believed only if admission would allow it."""
    queue = tree.get(asked)
    if queue and queue.is_leaf and tree.access(namespace).allows(queue):
        return queue
    return unlabelled_queue(tree, namespace, gpus)


def choose_queue(subject: Subject) -> None:
    tree, facts, labels = subject.policies.queues, subject.facts, subject.pod.metadata.labels
    name = labelled_queue(facts.owners, labels)
    queue = tree.get(name) if name else unlabelled_queue(tree, facts.namespace, subject.request.gpu)
    subject.queued = bool(name or queue or subject.request.gpu)
    if problem := _problem(subject, name, queue):
        subject.problems.append(Violation("queue", f"{problem}\n{_fix(subject)}"))
        return
    subject.queue = queue
    if queue and labels.get(QUEUE_LABEL, queue.name) not in (queue.name, ""):
        message = (
            f'{subject.title} is labelled for queue "{labels[QUEUE_LABEL]}", but its '
            f'{facts.owners[0].kind} is labelled for "{queue.name}".\n'
            "Remove one of the two labels, or make them agree."
        )
        subject.problems.append(Violation("queue", message))


def _label(labels: Mapping[str, str]) -> str:
    return labels.get(QUEUE_LABEL) or labels.get(KAI_QUEUE_LABEL) or ""


def _problem(subject: Subject, name: str, queue: Queue | None) -> str:
    namespace = subject.facts.namespace
    if queue is None and name:
        return f'{subject.title} asks for queue "{name}", which does not exist.'
    if queue is None:
        return f"{subject.title} asks for GPUs, but has no queue." if subject.request.gpu else ""
    if not queue.is_leaf:
        return f'{subject.title} is in queue "{queue.name}", but only its children take pods.'
    if not subject.policies.queues.access(namespace).allows(queue):
        return (
            f'{subject.title} is in queue "{queue.name}", '
            f'which namespace "{namespace}" may not use.'
        )
    return ""


def _fix(subject: Subject) -> str:
    tree, namespace = subject.policies.queues, subject.facts.namespace
    access = tree.access(namespace)
    usable = [queue.name for queue in tree if queue.is_leaf and access.allows(queue)]
    if not usable:
        return f'Ask an administrator for a queue that lists namespace "{namespace}".'
    more = ", ..." if len(usable) > _MOST_NAMES else ""
    return f"Label it {QUEUE_LABEL} with one of: {', '.join(usable[:_MOST_NAMES])}{more}."
