"""One likely mistake, and where it is."""

import msgspec

from webhook.policy.entries import PolicyEntry
from webhook.policy.source import FieldPath


class LintFinding(msgspec.Struct, frozen=True, order=True):
    file: str
    line: int
    check: str
    message: str

    @classmethod
    def at(cls, entry: PolicyEntry, path: FieldPath, check: str, message: str) -> "LintFinding":
        return cls(entry.document.file, entry.document.location(*path).line, check, message)

    def __str__(self) -> str:
        return f"{self.file}:{self.line}: {self.message} [{self.check}]"
