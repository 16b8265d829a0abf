"""Queues that guarantee each namespace what it uses today."""

from collections import defaultdict
from collections.abc import Iterator, Mapping

import msgspec

from webhook.kube.meta import Json
from webhook.kube.names import API_VERSION
from webhook.kube.resources import MODEL, NOTHING, ONE_GPU, Resources, total
from webhook.live.starter.demand import Submitter
from webhook.policy import syntax
from webhook.policy.tree import DEFAULT_QUEUE


class SizedQueue(msgspec.Struct, frozen=True):
    name: str
    comment: str
    quota: Resources
    namespaces: tuple[str, ...] = ()
    parent: str = ""

    def document(self) -> Json:
        models = {
            key.removeprefix(MODEL): {"quota": _gpus(amount)}
            for key, amount in sorted(self.quota.items())
            if key.startswith(MODEL)
        }
        gpu = {"models": models} if models else {"quota": _gpus(self.quota.gpu)}
        spec = {"parentQueue": self.parent, "namespaces": list(self.namespaces)}
        return {
            "apiVersion": API_VERSION,
            "kind": "Queue",
            "metadata": {"name": self.name},
            "spec": {key: value for key, value in spec.items() if value}
            | {"resources": {"gpu": gpu}},
        }


def sized_queues(
    quotas: Mapping[Submitter, Resources], cluster: Resources, default_quota: int
) -> Iterator[SizedQueue]:
    """Queue `default` gets what is left of the cluster, up to `default_quota` thousandths."""
    # A namespace that a queue lists may not use `default`, so one that names only that stays there.
    in_default = {each.namespace for each in quotas if each.queue_label == DEFAULT_QUEUE}
    in_default -= {each.namespace for each in quotas if each.queue_label not in ("", DEFAULT_QUEUE)}
    label_users: dict[str, set[str]] = defaultdict(set)
    for each in quotas:
        if each.queue_label and not any(syntax.form("queue name", each.queue_label, ())):
            label_users[each.queue_label].add(each.namespace)
    shared = {
        label: users
        for label, users in sorted(label_users.items())
        if label != DEFAULT_QUEUE and users != {label}
    }
    by_label: dict[str, Resources] = defaultdict(Resources)
    by_namespace: dict[str, Resources] = defaultdict(Resources)
    for each, quota in quotas.items():
        if each.queue_label in shared:
            by_label[each.queue_label] += quota
        else:
            by_namespace[each.namespace] += quota

    spare = _spare(cluster, total(quotas.values()), default_quota)
    yield SizedQueue(
        DEFAULT_QUEUE,
        "For namespaces with no queue of their own. It is guaranteed GPUs that nobody uses today.",
        total([spare, *(by_namespace[namespace] for namespace in in_default)]),
    )
    taken = {DEFAULT_QUEUE, *shared}
    namespaces = sorted({each.namespace for each in quotas} - in_default)
    for namespace in namespaces:
        name = namespace
        if namespace in taken:
            name = _unused_name(f"{namespace[:50].rstrip('-')}-namespace", {*taken, *namespaces})
        taken.add(name)
        comment = f"Guaranteed the GPUs that namespace {namespace} uses today."
        yield SizedQueue(name, comment, by_namespace[namespace], (namespace,))
    if shared:
        parent = _unused_name("labelled", taken)
        users = tuple(sorted(set().union(*shared.values())))
        comment = "Lets these namespaces use the queues below, which their pods name by label."
        yield SizedQueue(parent, comment, total(by_label.values()), users)
        for label in shared:
            comment = "Guaranteed the GPUs of the pods that name it today."
            yield SizedQueue(label, comment, by_label[label], parent=parent)


def _spare(cluster: Resources, used: Resources, most: int) -> Resources:
    """Whole GPUs, model by model until there are `most`."""
    spare = NOTHING
    for key in [key for key in cluster if key.startswith(MODEL)] or ["gpu"]:
        unused = min(cluster[key] - used[key], cluster.gpu - used.gpu - spare.gpu, most - spare.gpu)
        gpus = max(0, unused - unused % ONE_GPU)
        spare += {"gpu": gpus, key: gpus}
    return spare


def _unused_name(wanted: str, taken: set[str]) -> str:
    names = (wanted, *(f"{wanted}-{number}" for number in range(2, len(taken) + 2)))
    return next(name for name in names if name not in taken)


def _gpus(thousandths: int) -> int | float:
    return thousandths / ONE_GPU if thousandths % ONE_GPU else thousandths // ONE_GPU
