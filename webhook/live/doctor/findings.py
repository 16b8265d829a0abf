"""What a check reports."""

from typing import Literal

import msgspec

INSTALL_AGAIN = "Apply the install again: `helm upgrade`, or `gpuwarden manifests`."


class DoctorFinding(msgspec.Struct, frozen=True):
    level: Literal["ok", "warning", "error"]
    message: str
    fix: str = ""
    check: str = ""


def ok(message: str) -> DoctorFinding:
    return DoctorFinding("ok", message)


def warning(message: str, fix: str) -> DoctorFinding:
    return DoctorFinding("warning", message, fix)


def error(message: str, fix: str) -> DoctorFinding:
    return DoctorFinding("error", message, fix)
