"""Whole lines on stdout or stderr, which several processes share, with no wait for the reader."""

import atexit
import errno
import fcntl
import os
import select
import stat
import threading
import time
from collections import deque

from gevent.monkey import get_original

BACKLOG_BYTES = 8 * 2**20
_RETRY_SECONDS = 0.005
_EXIT_SECONDS = 5

_streams: dict[tuple[int, int], "SharedStream"] = {}
os.register_at_fork(after_in_child=_streams.clear)  # The parent writes its own backlog.


def stream_for(descriptor: int) -> "SharedStream":
    """When stdout and stderr are one pipe they are one stream, so that their lines do not mix."""
    status = os.fstat(descriptor)
    key = status.st_dev, status.st_ino
    return _streams.get(key) or _streams.setdefault(key, SharedStream(descriptor))


class SharedStream:
    """What the reader cannot take at once waits in a bounded backlog, which a thread writes.

    A pipe keeps only short writes whole, so a process holds a lock until its line is complete.
    """

    def __init__(self, descriptor: int) -> None:
        self._descriptor = os.dup(descriptor)
        self._is_file = stat.S_ISREG(os.fstat(descriptor).st_mode)
        # gevent's own poll costs more than the rest of a record.
        self._poll = get_original("select", "poll")()
        self._poll.register(self._descriptor, select.POLLOUT)
        self._lock = threading.RLock()
        self._backlog: deque[bytes] = deque()
        self._backlog_bytes = 0
        self._written = 0  # bytes of the backlog's first line
        self._error: OSError | None = None
        self._draining = False

    def write(self, line: bytes) -> None:
        """Returns at once. Raises OSError if the line is dropped."""
        with self._lock:
            if self._error:
                raise OSError(*self._error.args)
            if self._backlog_bytes > BACKLOG_BYTES:
                raise BlockingIOError(errno.EAGAIN, "it is not being read fast enough")
            self._backlog.append(line)
            self._backlog_bytes += len(line)
            if self._flush() or self._draining:
                return
            self._draining = True
        threading.Thread(target=self._drain, name="output", daemon=True).start()

    def _drain(self) -> None:
        while True:
            time.sleep(_RETRY_SECONDS)
            with self._lock:
                if self._flush():
                    self._draining = False
                    return

    def _flush(self) -> bool:
        """Writes what the reader can take now. Returns whether that was everything."""
        try:
            while self._backlog and self._write_first_line():
                self._backlog_bytes -= len(self._backlog.popleft())
            self._error = None
        except OSError as error:
            self._error = error
        return not self._backlog

    def _write_first_line(self) -> bool:
        line = self._backlog[0]
        if not self._lock_pipe(fcntl.LOCK_EX | fcntl.LOCK_NB):
            return False
        try:
            while self._written < len(line):
                if not self._poll.poll(0):
                    return False
                end = None if self._is_file else self._written + select.PIPE_BUF
                self._written += os.write(self._descriptor, line[self._written : end])
            self._written = 0
            return True
        finally:
            if not self._written:
                self._lock_pipe(fcntl.LOCK_UN)

    def _lock_pipe(self, operation: int) -> bool:
        """False if another process has the lock."""
        try:
            if not self._is_file:
                fcntl.lockf(self._descriptor, operation)
        except OSError as error:  # Any other error is from macOS, which does not lock pipes.
            return error.errno not in (errno.EAGAIN, errno.EACCES)
        return True

    @property
    def is_behind(self) -> bool:
        return bool(self._backlog) and not self._error


@atexit.register
def _wait_for_backlogs() -> None:
    deadline = time.monotonic() + _EXIT_SECONDS
    while any(each.is_behind for each in list(_streams.values())) and time.monotonic() < deadline:
        time.sleep(_RETRY_SECONDS)
