"""Memory that one process writes and its siblings read. Make it before they are forked.

It has no file behind it: a write to a mapped file on a full disk kills the process with SIGBUS.
A page costs nothing until it is written.
"""

import mmap
import struct
import zlib
from collections.abc import Iterator

_BYTES = 16 * 2**20
_MAX_NUMBERS = 2**16
_HEADER = struct.Struct("II")  # length and checksum


class SharedNumbers:
    """Numbers by name. Names are only ever added, so a reader needs no lock."""

    def __init__(self) -> None:
        self.values = memoryview(mmap.mmap(-1, 8 * _MAX_NUMBERS)).cast("d")
        self._names = mmap.mmap(-1, _BYTES)  # one on each line, in the order of the values

    def index(self, name: bytes) -> int:
        """Where its value is. Once the memory is full, further names share an unlisted value."""
        names = self._listed()
        if name in names:
            return names.index(name)
        end = self._names.find(b"\0", 0)
        if len(names) == _MAX_NUMBERS - 1 or end + len(name) + 1 >= _BYTES:
            return _MAX_NUMBERS - 1
        self._names[end : end + len(name) + 1] = name + b"\n"
        return len(names)

    def items(self) -> Iterator[tuple[bytes, float]]:
        return zip(self._listed(), self.values, strict=False)

    def _listed(self) -> list[bytes]:
        return self._names[: self._names.find(b"\0", 0)].split(b"\n")[:-1]


class SharedBytes:
    """One value that is replaced whole. It reads as empty if it is too large."""

    def __init__(self) -> None:
        self._memory = mmap.mmap(-1, _HEADER.size + _BYTES)

    def write(self, value: bytes) -> None:
        value = value if len(value) <= _BYTES else b""
        stored = _HEADER.pack(len(value), zlib.crc32(value)) + value
        self._memory[: len(stored)] = stored

    def read(self) -> bytes:
        for _ in range(100):  # A wrong checksum means that we read during a write.
            length, checksum = _HEADER.unpack_from(self._memory)
            value = self._memory[_HEADER.size : _HEADER.size + length]
            if zlib.crc32(value) == checksum:
                return value
        return b""
