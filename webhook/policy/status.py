"""What the leader reports on each of our custom resources."""

from typing import Annotated, Literal

from webhook.policy.documents import Section, doc

IN_FORCE = "InForce"


class ResourceCondition(Section, frozen=True):
    type: Annotated[str, doc("InForce: whether the document applies as it is now written.")]
    status: Literal["True", "False"]
    reason: str
    message: str
    last_transition_time: str
    observed_generation: int


class ResourceStatus(Section, frozen=True):
    """Written by gpuwarden."""

    conditions: tuple[ResourceCondition, ...] = ()
    last_valid_spec: Annotated[
        str, doc("The last valid spec, as JSON. It stays active if an invalid edit is stored.")
    ] = ""


class ModelStatus(Section, frozen=True):
    name: Annotated[str, doc("The GPU model.")]
    quota: Annotated[str, doc("The active quota of it.")]
    limit: Annotated[str, doc("The active limit of it.")]
    used: Annotated[str, doc("Held by bound pods.")]


class QueueStatus(ResourceStatus, frozen=True):
    """Written by gpuwarden. Amounts are in GPUs, and include the queue's descendants."""

    quota: Annotated[str, doc("The active quota.")] = ""
    limit: Annotated[str, doc("The active limit.")] = ""
    used: Annotated[str, doc("Held by released pods.")] = ""
    waiting: Annotated[int | None, doc("How many pods wait at the gate.")] = None
    models: Annotated[tuple[ModelStatus, ...], doc("The same by GPU model.")] = ()
