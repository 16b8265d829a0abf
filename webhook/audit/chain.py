"""The hash chain. A line's hash covers all that precedes it, which includes the previous hash."""

import hashlib
import hmac
from pathlib import Path

import msgspec

from webhook.audit.record import Record
from webhook.errors import InputError

_HASH_DIGITS = 32
_SHORTEST_KEY = 16
_LONGEST_KEY = 4096
_ENDING = b',"hash":"%b"}}'
_ENDING_BYTES = len(_ENDING % bytes(_HASH_DIGITS))


class Link(msgspec.Struct, frozen=True):
    """A line's place in its writer's chain."""

    writer: str
    seq: int
    keyed: bool
    prev: str
    hash: str


class Hasher:
    """The first 128 bits of SHA-256, or of HMAC-SHA-256 when there is a key."""

    def __init__(self, key: bytes | None) -> None:
        self._empty = hmac.new(key, digestmod="sha256") if key else hashlib.sha256()

    def hash(self, text: bytes) -> bytes:
        state = self._empty.copy()
        state.update(text)
        return state.hexdigest()[:_HASH_DIGITS].encode()

    def matches(self, line: bytes) -> bool:
        """Whether a line, without its line ending, is as it was written."""
        return line.endswith(_ENDING % self.hash(line[:-_ENDING_BYTES]))


class Chain:
    """Turns one writer's records into lines."""

    def __init__(self, writer: str, key: bytes | None) -> None:
        self.seq = 0
        self._previous = b""
        self._hasher = Hasher(key)
        self._encode = msgspec.json.Encoder().encode
        self._writer = self._encode(writer)
        self._keyed = self._encode(bool(key))

    def line(self, record: Record) -> bytes:
        fields = self._encode(record)[:-1]
        self.seq += 1
        link = (fields, self._writer, self.seq, self._keyed, self._previous)
        text = b'%b,"chain":{"writer":%b,"seq":%d,"keyed":%b,"prev":"%b"' % link
        self._previous = self._hasher.hash(text)
        return text + _ENDING % self._previous + b"\n"


def read_key(path: Path) -> bytes:
    """White space around the key is ignored, since editors and `echo` add some."""
    fix = "Make one with: openssl rand -hex 32"
    try:
        with path.open("rb") as file:
            key = file.read(_LONGEST_KEY + 1).removeprefix(b"\xef\xbb\xbf").strip()
    except OSError as error:
        raise InputError(f"cannot read the audit key {path}: {error.strerror}. {fix}") from None
    if not _SHORTEST_KEY <= len(key) <= _LONGEST_KEY:
        raise InputError(
            f"the audit key {path} must have {_SHORTEST_KEY} to {_LONGEST_KEY} bytes. {fix}"
        )
    return key
