"""Distinguishes stored state that a later release wrote from state that is damaged.

Damaged state is replaced. State of an unknown version never is: a newer replica relies on it.
"""

from typing import Any, get_args, get_type_hints

import msgspec


class _Versioned(msgspec.Struct, frozen=True):
    version: Any = None


def unknown_version(text: str, into: type) -> str:
    """The JSON document's `version` if the type's `version: Literal[...]` lacks it, or else ""."""
    try:
        version = msgspec.json.decode(text, type=_Versioned).version
    except (msgspec.DecodeError, RecursionError):
        return ""
    known = version is None or version in get_args(get_type_hints(into)["version"])
    return "" if known else f"{version!r:.40}"


def unknown_version_message(config_map: str, version: str) -> str:
    return (
        f"ConfigMap {config_map} has version {version}, which this release does not know and will "
        "not overwrite. Finish the upgrade, or after a rollback delete that ConfigMap"
    )
