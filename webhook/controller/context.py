"""What the leader's runnables share during one unbroken spell of leading."""

from collections.abc import Callable
from typing import Protocol

import msgspec

from webhook.audit.log import AuditLog
from webhook.cluster.api import Api
from webhook.cluster.events import Events
from webhook.cluster.policies import PolicySource
from webhook.controller.pods import Pods
from webhook.metrics import QueueFigures


class LeaderContext(msgspec.Struct, frozen=True):
    api: Api
    namespace: str  # our own
    policies: PolicySource
    pods: Pods  # already listed
    audit: AuditLog
    events: Events
    leading: Callable[[], bool]  # ask before every write
    figures: list[QueueFigures] = []  # of the latest plan; replaced in place


class Runnable(Protocol):
    """Work that runs in a thread of its own for as long as the term lasts."""

    def start(self) -> object: ...

    def wake(self) -> None:
        """The pods or the policy have changed. Must return at once."""

    def stop(self) -> None: ...
