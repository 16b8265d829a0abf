"""Whether a DeviceClass selects a device. Importing this loads the CEL library."""

from collections import defaultdict
from contextlib import suppress
from functools import lru_cache
from typing import Any

import msgspec

from webhook.kube.devices import DeviceClassSpec, SliceDevice
from webhook.kube.quantity import QuantityError, parse_quantity
from webhook.policy import cel


def selects(device_class: DeviceClassSpec, driver: str, device: SliceDevice) -> bool:
    expressions = (selector.cel.expression for selector in device_class.selectors)
    return all(_holds(each, driver, _variable(each, driver, device)) for each in expressions)


def _variable(expression: str, driver: str, device: SliceDevice) -> bytes:
    """CEL's `device`, with only what the expression mentions, so that like devices are equal."""
    attributes = {name: next(iter(each.values()), None) for name, each in device.attributes.items()}
    capacity = {}
    for name, each in device.capacity.items():
        with suppress(QuantityError):
            capacity[name] = float(parse_quantity(each.value))

    def by_domain(values: dict[str, Any]) -> dict[str, dict[str, Any]]:
        grouped: dict[str, dict[str, Any]] = defaultdict(dict, {driver: {}})
        for qualified_name, value in values.items():
            domain, _, name = qualified_name.rpartition("/")
            if name in expression:
                grouped[domain or driver][name] = value
        return grouped

    return msgspec.json.encode(
        {"driver": driver, "attributes": by_domain(attributes), "capacity": by_domain(capacity)}
    )


@lru_cache(maxsize=4096)
def _holds(expression: str, driver: str, variable: bytes) -> bool:
    condition = f"cel.bind(device, object, (\n{expression}\n))"
    try:
        cel.check_condition(condition)
    except cel.ExpressionError:
        # It uses a function that only Kubernetes has. Counting too few would hold pods for good.
        return driver in expression
    try:
        return cel.holds(condition, cel.activation({"object": msgspec.json.decode(variable)}))
    except cel.ExpressionError:
        return False
