"""Dynamic resource allocation: the devices that a claim, or a template of claims, asks for."""

from collections.abc import Iterator, Mapping

from webhook.kube.meta import Metadata, View
from webhook.kube.pod import ClaimReference


class DeviceRequest(View, frozen=True):
    """One shape for every API version: v1beta1 has no `exactly` around the fields."""

    device_class_name: str = ""
    allocation_mode: str = ""
    count: int = 1
    exactly: "DeviceRequest | None" = None
    first_available: "tuple[DeviceRequest, ...]" = ()


class Devices(View, frozen=True):
    requests: tuple[DeviceRequest, ...] = ()


class ClaimSpec(View, frozen=True):
    devices: Devices = Devices()
    spec: "ClaimSpec | None" = None  # a template wraps its claims' spec


class Claim(View, frozen=True):
    """A ResourceClaim or a ResourceClaimTemplate."""

    metadata: Metadata = Metadata()
    spec: ClaimSpec = ClaimSpec()

    def gpus(self, weights: Mapping[str, int]) -> int | None:
        """The most it can be given, in thousandths. None if it asks for all GPUs of a node."""
        gpus = 0
        for request in (self.spec.spec or self.spec).devices.requests:
            choices = list(_gpu_choices(request, weights))
            if any(choice.allocation_mode == "All" for choice in choices):
                return None
            gpus += max(
                (max(c.count, 1) * weights[c.device_class_name] for c in choices), default=0
            )
        return gpus


def claim_source(reference: ClaimReference) -> tuple[str, str]:
    """The kind and name of the object that says what a pod's claim asks for."""
    if reference.resource_claim_name:
        return "ResourceClaim", reference.resource_claim_name
    return "ResourceClaimTemplate", reference.resource_claim_template_name


def _gpu_choices(request: DeviceRequest, weights: Mapping[str, int]) -> Iterator[DeviceRequest]:
    for choice in request.first_available or (request.exactly or request,):
        if weights.get(choice.device_class_name):
            yield choice
