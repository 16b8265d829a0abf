"""What a check is given, and what it answers."""

from collections.abc import Iterable
from functools import cached_property
from pathlib import Path
from typing import Literal

import msgspec

from webhook.cluster.api import Api, Json
from webhook.cluster.policies import collection
from webhook.install.registration import NAME, REGISTRATIONS
from webhook.kube.names import EXEMPT_NAMESPACES
from webhook.kube.node import Node
from webhook.kube.quantity import thousandths
from webhook.kube.resources import total
from webhook.policy.documents import PLURALS
from webhook.policy.entries import Key
from webhook.policy.loading import load_folder
from webhook.policy.policy_set import PolicySet
from webhook.policy.stored import Standing, Stored, policy_of, standings

INSTALL_AGAIN = "Apply the install again: `helm upgrade`, or `gpuwarden manifests`."


class Finding(msgspec.Struct, frozen=True):
    level: Literal["ok", "warning", "error"]
    message: str
    fix: str = ""
    check: str = ""


def ok(message: str) -> Finding:
    return Finding("ok", message)


def warning(message: str, fix: str) -> Finding:
    return Finding("warning", message, fix)


def error(message: str, fix: str) -> Finding:
    return Finding("error", message, fix)


class DoctorContext:
    """What several checks read, each part fetched once."""

    def __init__(self, api: Api, namespace: str, folder: Path | None) -> None:
        self.api, self.namespace = api, namespace
        self._folder = load_folder(folder) if folder else None

    @cached_property
    def registrations(self) -> dict[str, Json | None]:
        return {path: self.api.find(f"{path}/{NAME}") for path in REGISTRATIONS}

    @property
    def webhooks(self) -> list[Json]:
        present = filter(None, self.registrations.values())
        return [webhook for each in present for webhook in each.get("webhooks", ())]

    @cached_property
    def exempt(self) -> set[str]:
        """The namespaces that every webhook leaves out by name."""
        each = [
            {
                name
                for rule in webhook.get("namespaceSelector", {}).get("matchExpressions", ())
                if (rule["key"], rule["operator"]) == ("kubernetes.io/metadata.name", "NotIn")
                for name in rule["values"]
            }
            for webhook in self.webhooks
        ]
        return set.intersection(*each) if each else {*EXEMPT_NAMESPACES, self.namespace}

    @cached_property
    def deployment(self) -> Json | None:
        return self.api.find(f"/apis/apps/v1/namespaces/{self.namespace}/deployments/{NAME}")

    @cached_property
    def standings(self) -> dict[Key, Standing]:
        if self._folder:
            return {}
        listed = [item for kind in PLURALS for item in self.api.list(collection(kind))]
        return standings(map(Stored.of, listed), {})

    @cached_property
    def policies(self) -> PolicySet:
        return self._folder or policy_of(self.standings)

    @cached_property
    def gpu_nodes(self) -> list[Node]:
        return [node for node in self.api.list("/api/v1/nodes", Node) if self.gpus([node])]

    def gpus(self, nodes: Iterable[Node]) -> int:
        """In thousandths."""
        amounts = self.policies.settings.accelerators.amounts
        allocatable = (node.status.allocatable.items() for node in nodes)
        return total(amounts({k: thousandths(v) for k, v in each}) for each in allocatable).gpu
