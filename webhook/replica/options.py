"""The flags of `gpuwarden serve`."""

from pathlib import Path
from typing import Literal

import msgspec


class ReplicaOptions(msgspec.Struct, frozen=True, kw_only=True):
    bind: str
    workers: int
    cert_dir: Path
    cert_secret: str | None
    client_ca: Path | None
    kubeconfig: Path | None
    policies: Path | None
    audit_dir: Path | None
    audit_key_file: Path | None
    audit_retention_days: int
    namespace: str
    exempt_namespaces: tuple[str, ...]
    initial_mode: Literal["Enforce", "Warn"]
    offline: bool
