"""JSON Patch operations, written directly: diffing two pods costs hundreds of times more.

The API server omits empty maps and lists, and refuses a pod whose patch does not apply. So each
function takes the current value as `present`.
"""

from collections.abc import Mapping, Sequence, Sized
from typing import Any

import msgspec

from webhook.kube.meta import Json


class Operation(msgspec.Struct, frozen=True, gc=False, omit_defaults=True):
    op: str
    path: str
    value: Any = None


def add(path: str, value: object) -> Operation:
    """Sets a member, present or not."""
    return Operation("add", path, value)


def remove(path: str, key: str) -> Operation:
    return Operation("remove", f"{path}/{_escaped(key)}")


def append(path: str, present: Sized, items: Sequence[object]) -> list[Operation]:
    if present or not items:
        return [add(f"{path}/-", item) for item in items]
    return [add(path, items)]


def put(path: str, present: Sized, entries: Mapping[str, object]) -> list[Operation]:
    if present or not entries:
        return [add(f"{path}/{_escaped(key)}", value) for key, value in entries.items()]
    return [add(path, entries)]


def applied(document: Json, operations: Sequence[Operation]) -> Json:
    """A patched copy, for where no API server does the patching."""
    import jsonpatch

    patched: Json = msgspec.json.decode(msgspec.json.encode(document))
    steps = msgspec.json.decode(msgspec.json.encode(operations))
    jsonpatch.apply_patch(patched, steps, in_place=True)
    return patched


def _escaped(key: str) -> str:
    return key.replace("~", "~0").replace("/", "~1")
