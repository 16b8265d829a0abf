"""One thing that lint objects to."""

import msgspec

from webhook.policy.entries import Entry
from webhook.policy.source import FieldPath


class Finding(msgspec.Struct, frozen=True, order=True):
    file: str
    line: int
    check: str
    message: str

    @classmethod
    def at(cls, entry: Entry, path: FieldPath, check: str, message: str) -> "Finding":
        return cls(entry.document.file, entry.document.place(*path).line, check, message)

    def __str__(self) -> str:
        return f"{self.file}:{self.line}: {self.message} [{self.check}]"
