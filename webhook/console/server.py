"""Serves the console on gunicorn, on loopback only."""

import socket
from urllib.parse import urlsplit

from flask import Flask
from gunicorn.app.base import BaseApplication

from webhook.console.app import create_app, is_loopback
from webhook.console.options import ConsoleOptions
from webhook.errors import InputError


def listen(bind: str) -> socket.socket:
    """Bound here, so that a port in use is an error with a fix, and port 0 can be reported."""
    try:
        address = urlsplit(f"//{bind}")
        host, port = address.hostname, address.port
    except ValueError:
        host, port = None, None
    if not host or port is None:
        raise InputError(f"--bind {bind} is not HOST:PORT. Write one like 127.0.0.1:8480.")
    if not is_loopback(bind):
        raise InputError(
            f"--bind {bind} is not a loopback address. The console has no login and acts with your "
            f"kubeconfig. From another machine, use `ssh -L {port}:127.0.0.1:{port}`."
        )
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        return socket.create_server((host, port), family=family)
    except OSError as error:
        raise InputError(
            f"cannot listen on {bind}: {error.strerror}. Choose another port with --bind."
        ) from None


def url_of(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    return f"http://[{host}]:{port}/" if ":" in host else f"http://{host}:{port}/"


class ConsoleServer(BaseApplication):  # type: ignore[misc]
    """One worker with threads, so that every request shares one cache."""

    def __init__(self, listener: socket.socket, options: ConsoleOptions) -> None:
        self._descriptor, self._options = listener.detach(), options
        super().__init__()

    def load_config(self) -> None:
        self.cfg.set("bind", f"fd://{self._descriptor}")
        self.cfg.set("workers", 1)
        self.cfg.set("threads", 8)
        self.cfg.set("graceful_timeout", 1)
        self.cfg.set("loglevel", "warning")
        self.cfg.set("control_socket_disable", True)

    def load(self) -> Flask:
        return create_app(self._options)
