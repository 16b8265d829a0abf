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


class Stored(msgspec.Struct, frozen=True):
    """One generation of a custom resource."""

    key: Key
    uid: str
    generation: int
    created: str
    entry: PolicyEntry | None  # None if it is invalid
    problem: str
    earlier: PolicyEntry | None  # from its status, for a process that started after it changed

    @classmethod
    def of(cls, resource: Json) -> "Stored":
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


class Standing(msgspec.Struct, frozen=True):
    stored: Stored
    in_force: PolicyEntry | None  # the stored version, an earlier one, or none
    reason: str = ""  # empty when it is the stored version
    problem: str = ""


def standings(resources: Iterable[Stored], before: dict[Key, Standing]) -> dict[Key, Standing]:
    """Which version of each resource is active, oldest resource first."""
    result = {}
    for stored in sorted(resources, key=lambda each: (each.created, each.key)):
        result[stored.key] = (
            Standing(stored, stored.entry)
            if stored.entry
            else Standing(stored, _earlier(stored, before), "Invalid", stored.problem)
        )
    # A queue whose parent is missing falls back on its earlier version, or else is left out.
    for may_fall_back in (True, False):
        for key, wrong in parent_problems(_in_force(result)).items():
            standing = result[key]
            earlier = _earlier(standing.stored, before) or standing.in_force
            fallback = earlier if may_fall_back else None
            problem = standing.problem or wrong.problem.cause
            result[key] = Standing(standing.stored, fallback, standing.reason or "Misfit", problem)
    return {key: _cleared(standing) for key, standing in result.items()}


def policy_of(standing: dict[Key, Standing]) -> PolicySet:
    return assemble(_in_force(standing))


def _cleared(standing: Standing) -> Standing:
    """A queue has no problem of its own if only its parent had to fall back."""
    entry, stored = standing.in_force, standing.stored
    as_written = entry and stored.entry and entry.spec == stored.entry.spec
    return Standing(stored, stored.entry) if as_written else standing


def _in_force(standing: dict[Key, Standing]) -> list[PolicyEntry]:
    return [each.in_force for each in standing.values() if each.in_force]


def _earlier(stored: Stored, before: dict[Key, Standing]) -> PolicyEntry | None:
    seen = before.get(stored.key)
    return (seen.in_force if seen and seen.stored.uid == stored.uid else None) or stored.earlier


def _last_valid(key: Key, resource: Json) -> PolicyEntry | None:
    kind, name = key
    with suppress(msgspec.DecodeError, DocumentError):
        spec = msgspec.json.decode((resource.get("status") or {}).get("lastValidSpec") or "")
        data = {"apiVersion": API_VERSION, "kind": kind, "metadata": {"name": name}, "spec": spec}
        return entry_of(Document(data, "/".join(key)))
    return None
