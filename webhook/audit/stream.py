"""Whole lines on a stream that several processes share, and that may have no reader."""

import errno
import fcntl
import os
import select

from gevent.monkey import get_original

_TIMEOUT_MILLISECONDS = 500


class SharedStream:
    """A pipe keeps only short writes whole, so writers take turns under a lock.

    A reader that stalls is waited for once. After that, lines are refused at once until it is
    back: a stuck log collector must not stop admission.
    """

    def __init__(self, descriptor: int) -> None:
        self._descriptor = descriptor
        # gevent's own poll costs more than the rest of a record.
        self._poll = get_original("select", "poll")()
        self._poll.register(descriptor, select.POLLOUT)
        self._stalled = False
        self._mid_line = False
        try:
            fcntl.lockf(descriptor, fcntl.LOCK_UN)
            self._lockable = True
        except OSError:  # macOS does not lock pipes.
            self._lockable = False

    def write(self, line: bytes) -> None:
        self._lock(fcntl.LOCK_EX)
        try:
            rest = b"\n" + line if self._mid_line else line
            while rest:
                self._stalled = not self._poll.poll(0 if self._stalled else _TIMEOUT_MILLISECONDS)
                if self._stalled:
                    raise BlockingIOError(errno.EAGAIN, "nothing is reading it")
                rest = rest[os.write(self._descriptor, rest[: select.PIPE_BUF]) :]
                self._mid_line = bool(rest)
        finally:
            self._lock(fcntl.LOCK_UN)

    def _lock(self, operation: int) -> None:
        if self._lockable:
            fcntl.lockf(self._descriptor, operation)
