"""Dynamic resource allocation: the devices that drivers publish, and the classes they fall in."""

from collections.abc import Iterable
from typing import Any

from webhook.kube.accelerators import DEVICE_CLASS_RESOURCE, Accelerators
from webhook.kube.meta import Metadata, View
from webhook.kube.quantity import Quantity


class CelSelector(View, frozen=True):
    expression: str = ""


class DeviceSelector(View, frozen=True):
    cel: CelSelector = CelSelector()


class DeviceClassSpec(View, frozen=True):
    selectors: tuple[DeviceSelector, ...] = ()
    extended_resource_name: str = ""


class DeviceClass(View, frozen=True):
    metadata: Metadata = Metadata()
    spec: DeviceClassSpec = DeviceClassSpec()


class DeviceCapacity(View, frozen=True):
    value: Quantity = 0


class SliceDevice(View, frozen=True):
    """One shape for every API version: v1beta1 has `basic` around the fields."""

    attributes: dict[str, dict[str, Any]] = {}  # as in {"type": {"string": "gpu"}}
    capacity: dict[str, DeviceCapacity] = {}
    node_name: str = ""
    basic: "SliceDevice | None" = None


class Pool(View, frozen=True):
    name: str = ""
    generation: int = 0


class ResourceSliceSpec(View, frozen=True):
    driver: str = ""
    pool: Pool = Pool()
    node_name: str = ""
    devices: tuple[SliceDevice, ...] = ()


class ResourceSlice(View, frozen=True):
    metadata: Metadata = Metadata()
    spec: ResourceSliceSpec = ResourceSliceSpec()


def resources_of(
    classes: Iterable[tuple[str, DeviceClassSpec]], accelerators: Accelerators
) -> set[str]:
    """The resources that a device in these classes is listed under on its node.

    A GPU is listed by class only where no extended resource counts it, and then only once.
    """
    extended, by_class = set(), set()
    for name, spec in classes:
        by_class.add(DEVICE_CLASS_RESOURCE + name)
        if spec.extended_resource_name:
            extended.add(spec.extended_resource_name)
    gpu_classes = sorted(filter(accelerators.weight, by_class))
    resources = extended | by_class.difference(gpu_classes)
    if gpu_classes and not any(map(accelerators.weight, extended)):
        resources.add(max(gpu_classes, key=accelerators.weight))
    return resources
