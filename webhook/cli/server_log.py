"""How `gpuwarden serve` logs: one line for each message, on a stderr that never blocks."""

import io
import logging
import sys
from contextlib import suppress

from webhook.audit.stream import stream_for
from webhook.cli.terminal import one_line

_STDERR = 2


class _Stderr(io.TextIOBase):
    def write(self, text: str) -> int:
        with suppress(OSError):  # There is nowhere left to report it.
            stream_for(_STDERR).write(text.encode(errors="backslashreplace"))
        return len(text)

    def fileno(self) -> int:
        return _STDERR


class _OneLine(logging.Formatter):
    def formatMessage(self, record: logging.LogRecord) -> str:  # noqa: N802
        """Users' text must not be able to start a log line of its own."""
        return one_line(super().formatMessage(record))


def log_to_stderr() -> None:
    sys.stderr = _Stderr()  # gunicorn, gevent and warnings write there too.
    handler = logging.StreamHandler()
    handler.setFormatter(_OneLine("%(asctime)s %(levelname)s %(process)d %(name)s: %(message)s"))
    logging.basicConfig(level=logging.INFO, handlers=[handler])
