"""Why one pod is where it is."""

from typing import Literal

import msgspec

from webhook.cluster.api import Api
from webhook.errors import InputError
from webhook.kube.meta import View
from webhook.kube.names import GATE, QUEUE_LABEL, RELEASED_CONDITION
from webhook.kube.pod import Condition, Pod
from webhook.queues.plan import Cause

State = Literal["Waiting", "Pending", "Running", "Terminating", "Finished", "Evicted", "Denied"]
_ENDINGS = (*Cause, "Preempted")  # the last is the scheduler's
_DENIALS = ("AdmissionDenied", "FailedCreate")  # the last is a controller's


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

    @property
    def time(self) -> str:
        """To the second, like a pod's age."""
        return f"{(self.last_timestamp or self.event_time or '')[:19]}Z"


def explain(api: Api, namespace: str, name: str) -> Explanation:
    """`name` is a pod's or a workload's, perhaps after its kind as in `job/tune`."""
    kind, _, name = name.rpartition("/")
    if kind.lower() in ("", "po", "pod", "pods"):
        pod = api.find(api.resource_path("v1", "Pod", namespace, name), Pod)
        if found := _of_pod(api, namespace, name, pod):
            return found
    if found := _of_workload(api, namespace, name):
        return found
    raise InputError(
        f'namespace "{namespace}" has no pod "{name}", no pod of such a workload, and no Event '
        "of either. Check -n; for a denial or an eviction long ago, see `gpuwarden audit list`."
    )


def _of_workload(api: Api, namespace: str, name: str) -> Explanation | None:
    """A pod of it that waits; or else its last denial; or else any pod of it."""
    pods = [
        pod
        for pod in api.list(api.resource_path("v1", "Pod", namespace), Pod)
        # A ReplicaSet, or a CronJob's Job, has its owner's name and a suffix.
        if (owner := pod.metadata.owner) and name in (owner.name, owner.name.rpartition("-")[0])
    ]
    pod = min(pods, key=lambda each: (each.finished, bool(each.spec.node_name)), default=None)
    if pod is None or pod.finished or pod.spec.node_name:
        denial = _last_event(api, namespace, f"involvedObject.name={_escaped(name)}", _DENIALS)
        newest = max((each.metadata.creation_timestamp or "" for each in pods), default="")
        if denial and denial.time >= newest:
            return Explanation(
                namespace=namespace, name=name, state="Denied", message=denial.message
            )
    return _of_pod(api, namespace, pod.metadata.name, pod) if pod else None


def _of_pod(api: Api, namespace: str, name: str, pod: Pod | None) -> Explanation | None:
    """A pod that is gone may still have the Event of its eviction."""
    state: State
    ending = None
    if pod is None or pod.finished or pod.metadata.deletion_timestamp:
        which = f"uid={pod.metadata.uid}" if pod else f"name={_escaped(name)}"
        about = f"involvedObject.kind=Pod,involvedObject.{which}"
        ending = _last_event(api, namespace, about, _ENDINGS)
    if ending:
        state, reason, message = "Evicted", ending.reason, ending.message
    elif pod:
        state, reason, message = _state_of(pod)
    else:
        return None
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


def _last_event(api: Api, namespace: str, about: str, reasons: tuple[str, ...]) -> _Event | None:
    path = api.resource_path("v1", "Event", namespace)
    events = api.list(path, _Event, params={"fieldSelector": about})
    wanted = (event for event in events if event.reason in reasons)
    return max(wanted, key=lambda each: each.time, default=None)


def _escaped(value: str) -> str:
    return "".join(f"\\{char}" if char in "\\,=" else char for char in value)


def _condition(pod: Pod, kind: str) -> Condition:
    return next((each for each in pod.status.conditions if each.type == kind), Condition())
