"""Takes a stream's jobs through the production admission rules."""

from math import inf

import msgspec

from webhook.admission.dry_run import dry_run_pod
from webhook.admission.facts import Facts
from webhook.kube.meta import Json, Owner
from webhook.kube.names import PRIORITY_LABEL, QUEUE_LABEL
from webhook.kube.priority import PriorityClasses
from webhook.offline.simulation.scenario import Setup, Stream, choices
from webhook.planner.records import PodRecord, pod_record
from webhook.policy.loading import load_folder


class Template(msgspec.Struct, frozen=True):
    """A pod as admission would store it, and when the policy's deadline would end it."""

    pod: PodRecord
    deadline: float


def templates(setup: Setup, now: float) -> list[list[Template]]:
    """For each stream, one for each of its sizes. A job that is always denied is a mistake."""
    classes = {each.metadata.name: each for each in load_folder(None).classes}
    classes |= {each.metadata.name: each for each in setup.policies.classes}
    known = PriorityClasses.of(classes.values())

    def admitted(index: int, stream: Stream, gpus: int) -> Template:
        group, _, kind = stream.owner_kind.rpartition("/")
        owners = (Owner(group, kind, stream.name),)
        facts = Facts(namespace=stream.namespace, classes=known, now=now, owners=owners)
        dry_run = dry_run_pod(_pod(stream, gpus), setup.policies, facts)
        subject = dry_run.subject
        if denials := dry_run.decision.denials:
            cause = " ".join(f"the policy denies it: {denials[0]}".split())
            raise setup.document.error(("spec", "jobs", index), cause)
        if subject.queue is None or not subject.request.gpu:
            cause = "is in no queue, or asks for nothing that counts as a GPU"
            raise setup.document.error(("spec", "jobs", index), cause)
        pod = pod_record(
            subject.pod, subject.queue.name, subject.request, preemptible=subject.preemptible
        )
        its_class = classes.get(subject.priority_class)
        preempts = not its_class or its_class.preemption_policy != "Never"
        return Template(
            msgspec.structs.replace(pod, priority=subject.priority, preempts=preempts),
            subject.pod.spec.active_deadline_seconds or inf,
        )

    return [
        [admitted(index, stream, gpus) for gpus in choices(stream.gpus)]
        for index, stream in enumerate(setup.scenario.jobs)
    ]


def _pod(stream: Stream, gpus: int) -> Json:
    chosen = {QUEUE_LABEL: stream.queue, PRIORITY_LABEL: stream.priority_class}
    sizes = {stream.resource: gpus, "cpu": stream.cpu, "memory": stream.memory}
    limits = {name: size for name, size in sizes.items() if size}
    container = {"name": "main", "image": stream.image, "resources": {"limits": limits}}
    labels = stream.labels | {key: value for key, value in chosen.items() if value}
    return {
        "metadata": {"name": stream.name, "labels": labels},
        "spec": {"containers": [container], "nodeSelector": stream.node_selector},
    }
