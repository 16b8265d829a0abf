"""The three resources that queues meter, in exact integers."""

from collections.abc import Iterable
from typing import Final, Literal

import msgspec

from webhook.kube.quantity import Quantity, format_bytes, format_thousandths, thousandths

Resource = Literal["gpu", "cpu", "memory"]
RESOURCES: Final[tuple[Resource, ...]] = ("gpu", "cpu", "memory")

ONE_GPU: Final = 1000
UNBOUNDED: Final = 2**62


class Amounts(msgspec.Struct, frozen=True, gc=False, omit_defaults=True):
    """Thousandths of a GPU, thousandths of a CPU, and bytes of memory."""

    gpu: int = 0
    cpu: int = 0
    memory: int = 0

    def __getitem__(self, resource: Resource) -> int:
        amount: int = getattr(self, resource)
        return amount

    def __bool__(self) -> bool:
        return bool(self.gpu or self.cpu or self.memory)

    def __add__(self, other: "Amounts") -> "Amounts":
        return Amounts(self.gpu + other.gpu, self.cpu + other.cpu, self.memory + other.memory)

    def __sub__(self, other: "Amounts") -> "Amounts":
        return Amounts(self.gpu - other.gpu, self.cpu - other.cpu, self.memory - other.memory)

    def __mul__(self, count: int) -> "Amounts":
        return Amounts(self.gpu * count, self.cpu * count, self.memory * count)

    def first_above(self, bound: "Amounts", used: "Amounts | None" = None) -> Resource | None:
        """The first resource in which this request, on top of `used`, passes the bound.

        A resource that is not asked for never does, even if `used` is past the bound already.
        """
        total = self if used is None else self + used
        if self.gpu and bound.gpu < total.gpu and bound.gpu < UNBOUNDED:
            return "gpu"
        if self.cpu and bound.cpu < total.cpu and bound.cpu < UNBOUNDED:
            return "cpu"
        if self.memory and bound.memory < total.memory and bound.memory < UNBOUNDED:
            return "memory"
        return None

    def meets(self, bound: "Amounts") -> bool:
        """Whether this request asks for anything that the bound restricts."""
        return any(self[resource] and bound[resource] < UNBOUNDED for resource in RESOURCES)


NOTHING: Final = Amounts()
NO_BOUND: Final = Amounts(UNBOUNDED, UNBOUNDED, UNBOUNDED)


def total(amounts: Iterable[Amounts]) -> Amounts:
    return sum(amounts, NOTHING)


def amount_of(resource: Resource, quantity: Quantity) -> int:
    amount = thousandths(quantity)
    return -(-amount // 1000) if resource == "memory" else amount


def format_amount(resource: Resource, amount: int) -> str:
    """`2`, `0.5` or `16Gi`."""
    return format_bytes(amount) if resource == "memory" else format_thousandths(amount)


def unit(resource: Resource, amount: int) -> str:
    if resource == "memory":
        return "of memory"
    return resource.upper() + ("" if amount == 1000 else "s")


def describe(resource: Resource, amount: int) -> str:
    """`2 GPUs`, `0.5 CPUs` or `16Gi of memory`."""
    return f"{format_amount(resource, amount)} {unit(resource, amount)}"
