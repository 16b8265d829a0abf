"""One policy document, validated: its kind, its name and a spec that the engine can trust."""

from typing import Any

import msgspec

from webhook.kube.meta import Metadata
from webhook.kube.names import API_VERSION
from webhook.kube.priority import PriorityClass
from webhook.policy.decoding import decode
from webhook.policy.documents import SPECS, Section, Spec
from webhook.policy.kai import KAI_API_VERSION, KaiQueueSpec
from webhook.policy.source import Document, DocumentError, did_you_mean, quoted
from webhook.policy.validation import field_errors

TEST_KIND = "Test"

Key = tuple[str, str]  # kind and name


class PolicyEntry(msgspec.Struct, frozen=True):
    kind: str
    name: str
    spec: Spec | PriorityClass
    document: Document

    @property
    def key(self) -> Key:
        return self.kind, self.name


class _CustomResource(Section, frozen=True):
    api_version: str
    kind: str
    metadata: Metadata
    spec: Any = None
    status: Any = None


def key_of(data: dict[str, Any]) -> Key:
    """A document's kind and name, even if the rest of it is invalid."""
    metadata = data.get("metadata")
    name = metadata.get("name") if isinstance(metadata, dict) else None
    return str(data.get("kind") or ""), str(name or "")


def entry_of(document: Document) -> PolicyEntry | None:
    """None for what else a policy folder may hold: test cases, and other projects' kinds."""
    kind, name = key_of(document.data)
    version = str(document.data.get("apiVersion") or "")
    if kind == "PriorityClass":
        return PolicyEntry(kind, name, _priority_class(document), document)
    if not kind or not version:
        missing = "apiVersion" if kind else "kind"
        hint = f'; write "apiVersion: {API_VERSION}"' if kind in SPECS else ""
        raise document.error((), f'"{missing}" is required{hint}')
    if (version, kind) != (KAI_API_VERSION, "Queue"):
        if kind == TEST_KIND or (kind not in SPECS and "gpuwarden" not in version):
            return None
        if kind not in SPECS:
            hint = did_you_mean(kind, SPECS) or f"; the kinds are {', '.join(SPECS)}"
            raise document.error(("kind",), f"unknown kind {quoted(kind)}{hint}")
        if version != API_VERSION:
            raise document.error(("apiVersion",), f"must be {API_VERSION}, not {quoted(version)}")
    return PolicyEntry(kind, name, _checked_spec(document, kind, name), document)


def _checked_spec(document: Document, kind: str, name: str) -> Spec:
    # The reader lets other projects' kinds have duplicate keys, but here they are policy.
    problems = document.duplicate_keys() if document.data["apiVersion"] != API_VERSION else []
    try:
        decode(document, _CustomResource)
    except DocumentError as error:
        problems += error.problems
    try:
        if document.data["apiVersion"] == KAI_API_VERSION:
            spec: Spec = decode(document, KaiQueueSpec, "spec").as_ours()
        else:
            spec = decode(document, SPECS[kind], "spec")
    except DocumentError as error:
        raise DocumentError(problems + error.problems) from None
    problems += [document.problem(path, cause) for path, cause in field_errors(name, spec)]
    if problems:
        raise DocumentError(problems)
    return spec


def _priority_class(document: Document) -> PriorityClass:
    if duplicates := document.duplicate_keys():
        raise DocumentError(duplicates)
    priority_class = decode(document, PriorityClass)
    if not priority_class.metadata.name or "value" not in document.data:
        raise document.error((), "a PriorityClass needs metadata.name and value")
    return priority_class
