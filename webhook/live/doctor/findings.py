"""What a check reports."""

from typing import Literal

import msgspec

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
