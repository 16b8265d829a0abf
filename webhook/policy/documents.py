"""The four kinds of document, as people write them.

These types are the one source of the CRDs, the JSON Schema and the reference.
"""

from typing import Annotated, Literal

import msgspec
from msgspec import Meta

from webhook.kube.quantity import Quantity

Mode = Literal["Enforce", "Warn", "Audit"]
Duration = Annotated[str, Meta(description="A duration such as 90s, 10m, 1h30m or 7d.")]


class Section(
    msgspec.Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True, rename="camel"
):
    pass


class Bounds(Section, frozen=True):
    quota: Quantity | None = None
    limit: Quantity | None = None


class GpuBounds(Bounds, frozen=True):
    over_quota_weight: Annotated[float, Meta(ge=0)] = 1


class QueueResources(Section, frozen=True):
    gpu: GpuBounds = GpuBounds()
    cpu: Bounds = Bounds()
    memory: Bounds = Bounds()


class QueueSpec(Section, frozen=True):
    parent_queue: str = ""
    namespaces: tuple[str, ...] = ()
    priority: int = 100
    resources: QueueResources = QueueResources()


class Expression(Section, frozen=True):
    key: str
    operator: Literal["In", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt"]
    values: tuple[str, ...] = ()


class Selector(Section, frozen=True):
    match_labels: dict[str, str] = {}
    match_expressions: tuple[Expression, ...] = ()


class Match(Section, frozen=True):
    gpu: bool | None = None
    queued: bool | None = None
    namespaces: tuple[str, ...] | None = None
    namespace_selector: Selector | None = None
    labels: dict[str, str] | None = None
    owner_kinds: tuple[str, ...] | None = None
    queues: tuple[str, ...] | None = None
    priority_classes: tuple[str, ...] | None = None
    expression: str | None = None


class Priority(Section, frozen=True):
    default: str = ""
    allowed: tuple[str, ...] | None = None
    forbidden: tuple[str, ...] = ()


class Toleration(Section, frozen=True):
    key: str = ""
    operator: Literal["Equal", "Exists"] | None = None
    value: str = ""
    effect: Literal["NoSchedule", "PreferNoSchedule", "NoExecute"] | None = None
    toleration_seconds: int | None = None


class PreferredExpression(Expression, frozen=True):
    weight: Annotated[int, Meta(ge=1, le=100)] = 50


class NodeAffinity(Section, frozen=True):
    required: tuple[Expression, ...] = ()
    preferred: tuple[PreferredExpression, ...] = ()


class Placement(Section, frozen=True):
    tolerations: tuple[Toleration, ...] = ()
    node_affinity: NodeAffinity = NodeAffinity()


class Sizes(Section, frozen=True):
    gpu: Quantity | None = None
    cpu: Quantity | None = None
    memory: Quantity | None = None


class Maximum(Section, frozen=True):
    per_pod: Sizes | None = None
    per_container: Sizes | None = None


class DefaultSizes(Section, frozen=True):
    cpu: Quantity | None = None
    memory: Quantity | None = None


class Defaults(Section, frozen=True):
    requests: DefaultSizes = DefaultSizes()
    limits: DefaultSizes = DefaultSizes()
    active_deadline_seconds: Annotated[int, Meta(ge=1)] | None = None


class Require(Section, frozen=True):
    expression: str
    message: str = ""


class DeviceVariables(Section, frozen=True):
    names: tuple[str, ...]
    harmless_values: tuple[str, ...] = ("", "none", "void")


Action = Priority | Placement | Maximum | Defaults | Require | DeviceVariables


class RuleSpec(Section, frozen=True):
    name: str
    mode: Mode | None = None
    match: Match = Match()
    exclude: Match | None = None
    priority: Priority | None = None
    placement: Placement | None = None
    maximum: Maximum | None = None
    defaults: Defaults | None = None
    require: Require | None = None
    device_variables: DeviceVariables | None = None

    @property
    def actions(self) -> list[Action]:
        """A valid rule has exactly one."""
        return [value for value in msgspec.structs.astuple(self) if isinstance(value, Action)]


class PolicySpec(Section, frozen=True):
    mode: Mode = "Enforce"
    rules: tuple[RuleSpec, ...] = ()


class ExceptionSpec(Section, frozen=True):
    rules: tuple[str, ...]
    reason: str
    expires: str
    match: Match = Match()


class Accelerator(Section, frozen=True):
    resource: str = ""
    device_class: str = ""
    gpus: Quantity = 1


class FairShare(Section, frozen=True):
    k_value: Annotated[float, Meta(ge=0)] = 1
    half_life: Duration = "24h"


class Reclaim(Section, frozen=True):
    enabled: bool = True
    min_runtime: Duration = "10m"
    max_grace_period: Duration = "5m"


class Capacity(Section, frozen=True):
    gpu: Quantity | None = None


class SettingsSpec(Section, frozen=True):
    mode: Literal["Enforce", "Warn"] = "Enforce"
    non_preemptible_from: int = 100
    accelerators: tuple[Accelerator, ...] | None = None
    fair_share: FairShare = FairShare()
    reclaim: Reclaim = Reclaim()
    capacity: Capacity = Capacity()
