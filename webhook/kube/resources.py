"""What queues count, in exact integers: GPUs, CPU and memory, and GPUs by model and by user."""

from collections.abc import Iterable, Mapping
from typing import Any, Final, Literal

import msgspec

from webhook.kube.quantity import Quantity, format_bytes, format_thousandths, thousandths

Resource = Literal["gpu", "cpu", "memory"]
RESOURCES: Final[tuple[Resource, ...]] = ("gpu", "cpu", "memory")
# Prefixes of keys that count a pod's GPUs a second time, as in "model/h100" and "user/ada".
MODEL: Final = "model/"
USER: Final = "user/"

ONE_GPU: Final = 1000
UNBOUNDED: Final = 2**62


class Resources(dict[str, int]):
    """Thousandths of a GPU, thousandths of a CPU, and bytes of memory. A missing key is 0.

    Never changed once made. It is a dict because the planner's speed depends on its lookups.
    """

    __slots__ = ()

    @classmethod
    def of(cls, gpu: int = 0, cpu: int = 0, memory: int = 0) -> "Resources":
        return _without_zeros({"gpu": gpu, "cpu": cpu, "memory": memory})

    @property
    def gpu(self) -> int:
        return self.get("gpu", 0)

    @property
    def model(self) -> str:
        """The GPU model that a pod's request is counted under, or ""."""
        return next((key.removeprefix(MODEL) for key in self if key.startswith(MODEL)), "")

    def __missing__(self, key: str) -> int:
        return 0

    def __hash__(self) -> int:  # type: ignore[override]
        return hash(frozenset(self.items()))

    def __add__(self, other: Mapping[str, int], sign: int = 1) -> "Resources":
        result = Resources(self)
        for key, amount in other.items():
            if total := result.get(key, 0) + sign * amount:
                result[key] = total
            else:
                result.pop(key, None)
        return result

    def __sub__(self, other: Mapping[str, int]) -> "Resources":
        return self.__add__(other, -1)

    def __mul__(self, count: int) -> "Resources":
        return _without_zeros({key: amount * count for key, amount in self.items()})

    def on_model(self, model: str) -> "Resources":
        """With its GPUs counted under this model and no other. An empty name is no model."""
        rest = {key: amount for key, amount in self.items() if not key.startswith(MODEL)}
        return _without_zeros(rest | {MODEL + model: self.gpu} if model else rest)

    def less_gpus(self, gpus: int) -> "Resources":
        """With this many fewer GPUs, also for its model and its user."""
        return self - {key: gpus for key in self if key not in ("cpu", "memory")} if gpus else self

    def first_above(self, bounds: "Bounds", used: "Resources | None" = None) -> str | None:
        """The first key in which this request, on top of `used`, passes the bounds.

        A resource that is not asked for never does, even if `used` is past its bound already.
        """
        for key, amount in self.items():
            if amount + (used[key] if used else 0) > bounds[key] < UNBOUNDED:
                return key
        return None

    def is_bounded_by(self, bounds: "Bounds") -> bool:
        """Whether this request asks for anything that the bounds restrict."""
        return any(bounds[key] < UNBOUNDED for key in self)


class Bounds(Resources):
    """A quota or a limit. "model/*" and "user/*" bound each one that has no key of its own."""

    __slots__ = ()

    def __missing__(self, key: str) -> int:
        kind, slash, _ = key.partition("/")
        return self.get(f"{kind}/*", UNBOUNDED) if slash else 0


NOTHING: Final = Resources()
NO_BOUND: Final = Bounds(dict.fromkeys(RESOURCES, UNBOUNDED))


def _without_zeros(amounts: dict[str, int]) -> Resources:
    return Resources(amounts if all(amounts.values()) else {k: n for k, n in amounts.items() if n})


def total(requests: Iterable[Resources]) -> Resources:
    return sum(requests, NOTHING)


def decode_resources(kind: type[Resources], value: Any) -> Resources:
    """msgspec's `dec_hook` for stored formats."""
    return kind(msgspec.convert(value, dict[str, int]))


def amount_of(resource: Resource, quantity: Quantity) -> int:
    amount = thousandths(quantity)
    return -(-amount // 1000) if resource == "memory" else amount


def format_amount(resource: str, amount: int) -> str:
    """`2`, `0.5` or `16Gi`."""
    return format_bytes(amount) if resource == "memory" else format_thousandths(amount)


def unit(resource: str, amount: int) -> str:
    if resource == "memory":
        return "of memory"
    name = "CPU" if resource == "cpu" else "GPU"
    model = f"{resource.removeprefix(MODEL)} " if resource.startswith(MODEL) else ""
    return model + name + ("" if amount == 1000 else "s")


def describe(resource: str, amount: int) -> str:
    """`2 GPUs`, `8 h100 GPUs`, `0.5 CPUs` or `16Gi of memory`."""
    return f"{format_amount(resource, amount)} {unit(resource, amount)}"
