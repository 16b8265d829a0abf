"""Records about the policy itself: who changed a document, and which policy became active."""

import msgspec

from webhook.audit.record import Record
from webhook.kube.meta import Json
from webhook.policy.assembly import digest_of
from webhook.policy.entries import entry_of, key_of
from webhook.policy.policy_set import PolicySet
from webhook.policy.source import Document, DocumentError

_LONGEST_SPEC = 16 << 10
_MAX_NAMES = 50


def with_change(record: Record, old: Json | None, new: Json | None, policies: PolicySet) -> Record:
    """Adds the document's new spec, and the hash that the policy has with this one change."""
    name = "/".join(key_of(new or old or {}))
    specs = {key: spec for key, spec in policies.specs.items() if key != name}
    message = f"{name} was {'deleted' if new is None else 'changed' if old else 'created'}"
    message += f" under policy {policies.digest}."
    if new is not None:
        message += f"\nspec: {msgspec.json.encode(new.get('spec')).decode()[:_LONGEST_SPEC]}"
        try:
            entry = entry_of(Document(new, ""))
        except DocumentError:
            entry = None
        specs = specs | {name: entry.spec} if entry else dict(policies.specs)
    return msgspec.structs.replace(record, message=message, policy_hash=digest_of(specs))


def switch_record(old: PolicySet, new: PolicySet) -> Record:
    """Also covers what no review sees: an edited folder, or a change during an outage."""
    names = sorted(old.specs.keys() | new.specs.keys())
    changed = [name for name in names if old.specs.get(name) != new.specs.get(name)]
    more = f" and {len(changed) - _MAX_NAMES} more" if len(changed) > _MAX_NAMES else ""
    return Record(
        decision="submitted",
        about="policy",
        message=f"Policy {new.digest} is active in place of {old.digest}."
        f" They differ in {', '.join(changed[:_MAX_NAMES])}{more}.",
        policy_hash=new.digest,
    )
