"""Why one pod is where it is."""

from typing import Literal

import msgspec

from webhook.cluster.api import Api
from webhook.errors import InputError
from webhook.kube.meta import View
from webhook.kube.names import GATE, QUEUE_LABEL
from webhook.kube.pod import Condition, Pod
from webhook.queues.plan import Cause
from webhook.queues.snapshot import RELEASED_CONDITION

State = Literal["Waiting", "Pending", "Running", "Terminating", "Finished", "Evicted"]
_ENDINGS = (*Cause, "Preempted")  # the last is the scheduler's


class Explanation(msgspec.Struct, frozen=True, kw_only=True, rename="camel"):
    namespace: str
    name: str
    state: State
    reason: str = ""
    message: str
    scheduler: str = ""  # what the native scheduler says of it
    queue: str = ""
    priority_class: str = ""
    node: str = ""


class _Event(View, frozen=True):
    reason: str = ""
    message: str = ""
    last_timestamp: str | None = None
    event_time: str | None = None


def explain(api: Api, namespace: str, name: str) -> Explanation:
    pod = api.find(api.resource_path("v1", "Pod", namespace, name), Pod)
    state: State
    ending = None
    if pod is None or pod.finished or pod.metadata.deletion_timestamp:
        ending = _ending(api, namespace, name, pod.metadata.uid if pod else "")
    if ending:
        state, reason, message = "Evicted", ending.reason, ending.message
    elif pod:
        state, reason, message = _state_of(pod)
    else:
        raise InputError(
            f'namespace "{namespace}" has no pod "{name}", and no Event of its eviction. '
            "Check -n; for a pod that was denied or evicted long ago, see `gpuwarden audit list`."
        )
    pod = pod or Pod()
    scheduled = _condition(pod, "PodScheduled")
    return Explanation(
        namespace=namespace,
        name=name,
        state=state,
        reason=reason,
        message=message,
        scheduler=scheduled.message if state == "Pending" else "",
        queue=pod.metadata.labels.get(QUEUE_LABEL, ""),
        priority_class=pod.spec.priority_class_name,
        node=pod.spec.node_name,
    )


def _state_of(pod: Pod) -> tuple[State, str, str]:
    ours = _condition(pod, RELEASED_CONDITION)
    others = ", ".join(gate.name for gate in pod.spec.scheduling_gates if gate.name != GATE)
    also = f" It also waits for others to remove their gates: {others}." if others else ""
    if pod.finished:
        return "Finished", pod.status.phase, "It no longer counts against any queue."
    if pod.metadata.deletion_timestamp:
        return "Terminating", "", "It was deleted, and counts until it has gone."
    if pod.spec.node_name:
        return "Running", "", f"It has its place on node {pod.spec.node_name}."
    if pod.spec.gated:
        unseen = "The controller has not looked at it yet. If this lasts, run `gpuwarden doctor`."
        return "Waiting", ours.reason, (ours.message or unseen) + also
    if others:
        return (
            "Waiting",
            "OtherGates",
            f"gpuwarden is not holding it, but these gates are: {others}.",
        )
    note = "" if ours.reason == "Released" else ours.message
    return "Pending", ours.reason, f"gpuwarden is not holding it. {note}".strip()


def _ending(api: Api, namespace: str, name: str, uid: str) -> _Event | None:
    about = f"involvedObject.uid={uid}" if uid else f"involvedObject.name={_escaped(name)}"
    events = api.list(
        api.resource_path("v1", "Event", namespace),
        _Event,
        params={"fieldSelector": f"involvedObject.kind=Pod,{about}"},
    )
    endings = (event for event in events if event.reason in _ENDINGS)
    return max(endings, key=lambda each: each.last_timestamp or each.event_time or "", default=None)


def _escaped(value: str) -> str:
    return "".join(f"\\{char}" if char in "\\,=" else char for char in value)


def _condition(pod: Pod, kind: str) -> Condition:
    return next((each for each in pod.status.conditions if each.type == kind), Condition())
