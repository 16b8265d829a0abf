"""`maximum`: the most that one pod, or one container, may ask for."""

from collections.abc import Iterator

from webhook.admission.subject import Subject
from webhook.kube.pod import Container
from webhook.kube.requests import container_limits, container_requests
from webhook.kube.resources import RESOURCES, Resources, amount_of, describe
from webhook.policy.documents import Maximum, Sizes


def check(action: Maximum, subject: Subject) -> Iterator[str]:
    if action.per_pod:
        yield from _excesses(action.per_pod, subject.request, subject.title, "pod")
    if action.per_container:
        spec = subject.pod.spec
        for container in (*spec.init_containers, *spec.containers):
            title = f'container "{container.name}" of {subject.title}'
            size = _size(container, subject)
            yield from _excesses(action.per_container, size, title, "container")


def _size(container: Container, subject: Subject) -> Resources:
    """A container may grow to its limit, so that counts too, as it does in a LimitRange."""
    requests, limits = container_requests(container), container_limits(container)
    most = {name: max(amount, limits.get(name, 0)) for name, amount in requests.items()}
    return subject.policies.settings.accelerators.amounts(most, subject.claimed_by(container))


def _excesses(maximum: Sizes, asked: Resources, title: str, scope: str) -> Iterator[str]:
    for resource in RESOURCES:
        quantity = getattr(maximum, resource)
        if quantity is not None and asked[resource] > (most := amount_of(resource, quantity)):
            fix = f"Ask for at most {describe(resource, most)}" if most else "Ask for none"
            yield (
                f"{title} asks for {describe(resource, asked[resource])}, but the maximum is "
                f"{describe(resource, most)} a {scope}.\n{fix}, or ask for an exception."
            )
