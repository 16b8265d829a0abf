"""What the planner answers."""

from collections.abc import Sequence
from enum import StrEnum

import msgspec

from webhook.planner.records import PodRecord
from webhook.queues.snapshot import Memory
from webhook.quota.status import ClusterStatus


class Reason(StrEnum):
    """Why a pod waits, as its condition and its Event name it."""

    NO_QUEUE = "QueueUnusable"
    QUOTA = "QuotaFull"
    LIMIT = "LimitReached"
    NO_NODE = "FitsNoNode"
    NO_ROOM = "NoRoom"
    SHIELD = "WouldPreemptProtectedPod"
    MAKING_ROOM = "MakingRoom"
    REFUSED = "ReleaseRefused"


class Hold(msgspec.Struct, frozen=True, gc=False):
    reason: Reason
    message: str


class Release(msgspec.Struct, frozen=True, gc=False):
    pod: PodRecord
    # The node for the scheduler to try first. Set only where its own choice could take room that
    # another pod needs.
    node: str = ""


class Cause(StrEnum):
    DISPLACED = "Displaced"  # by rule 5
    RECLAIMED = "Reclaimed"  # by rule 6


class Victim(msgspec.Struct, frozen=True):
    pod: PodRecord
    cause: Cause
    message: str


class Eviction(msgspec.Struct, frozen=True):
    """Together these victims make the pod fit, so evict all or none."""

    pod: PodRecord
    victims: Sequence[Victim]


class Plan(msgspec.Struct, frozen=True, kw_only=True):
    releases: Sequence[Release]
    evictions: Sequence[Eviction]
    # By uid: every pod that stays gated, and every released one for which there is no room yet.
    holds: dict[str, Hold]
    memory: Memory
    figures: ClusterStatus
