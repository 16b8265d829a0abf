"""Policy from custom resources, which arrive one by one and in any order.

A resource that is invalid, or whose parent is missing, is ignored, and no other is. If an earlier
version of it was active, that version stays, so that a typo never turns a rule off.
"""

from collections.abc import Iterable
from contextlib import suppress

import msgspec

from webhook.kube.meta import Json
from webhook.kube.names import API_VERSION
from webhook.policy.assembly import assemble, parent_problems
from webhook.policy.entries import Key, PolicyEntry, entry_of, key_of
from webhook.policy.policy_set import PolicySet
from webhook.policy.source import Document, DocumentError


class StoredResource(msgspec.Struct, frozen=True):
    """One generation of a custom resource."""

    key: Key
    uid: str
    generation: int
    created: str
    entry: PolicyEntry | None  # None if it is invalid
    problem: str
    earlier: PolicyEntry | None  # from its status, for a process that started after it changed

    @classmethod
    def of(cls, resource: Json) -> "StoredResource":
        key, metadata = key_of(resource), resource["metadata"]
        written = resource | {"metadata": {"name": key[1]}, "status": None}
        try:
            entry, problem = entry_of(Document(written, "/".join(key))), ""
        except DocumentError as error:
            entry, problem = None, "; ".join(f"{p.field}: {p.cause}" for p in error.problems[:10])
        return cls(
            key=key,
            uid=metadata.get("uid", ""),
            generation=metadata.get("generation", 0),
            created=metadata.get("creationTimestamp", ""),
            entry=entry,
            problem=problem,
            earlier=_last_valid(key, resource) if problem or key[0] == "Queue" else None,
        )


class ResourceState(msgspec.Struct, frozen=True):
    stored: StoredResource
    active: PolicyEntry | None  # the stored version, an earlier one, or none
    reason: str = ""  # empty when it is the stored version
    problem: str = ""


def resource_states(
    resources: Iterable[StoredResource], before: dict[Key, ResourceState]
) -> dict[Key, ResourceState]:
    """Which version of each resource is active, oldest resource first."""
    result = {}
    for stored in sorted(resources, key=lambda each: (each.created, each.key)):
        result[stored.key] = (
            ResourceState(stored, stored.entry)
            if stored.entry
            else ResourceState(stored, _earlier(stored, before), "Invalid", stored.problem)
        )
    # A queue whose parent is missing falls back on its earlier version, or else is left out.
    for may_fall_back in (True, False):
        for key, wrong in parent_problems(_active(result)).items():
            state = result[key]
            earlier = _earlier(state.stored, before) or state.active
            fallback = earlier if may_fall_back else None
            problem = state.problem or wrong.problem.cause
            result[key] = ResourceState(state.stored, fallback, state.reason or "Misfit", problem)
    return {key: _without_inherited_problem(state) for key, state in result.items()}


def policy_of(states: dict[Key, ResourceState]) -> PolicySet:
    return assemble(_active(states))


def _without_inherited_problem(state: ResourceState) -> ResourceState:
    """A queue has no problem of its own if only its parent had to fall back."""
    entry, stored = state.active, state.stored
    as_written = entry and stored.entry and entry.spec == stored.entry.spec
    return ResourceState(stored, stored.entry) if as_written else state


def _active(states: dict[Key, ResourceState]) -> list[PolicyEntry]:
    return [each.active for each in states.values() if each.active]


def _earlier(stored: StoredResource, before: dict[Key, ResourceState]) -> PolicyEntry | None:
    seen = before.get(stored.key)
    return (seen.active if seen and seen.stored.uid == stored.uid else None) or stored.earlier


def _last_valid(key: Key, resource: Json) -> PolicyEntry | None:
    kind, name = key
    with suppress(msgspec.DecodeError, DocumentError):
        spec = msgspec.json.decode((resource.get("status") or {}).get("lastValidSpec") or "")
        data = {"apiVersion": API_VERSION, "kind": kind, "metadata": {"name": name}, "spec": spec}
        return entry_of(Document(data, "/".join(key)))
    return None
