"""gunicorn's gevent worker, with certificates that renew and a stop that fails no call."""

import socket
import threading
import time
from functools import partial
from typing import Any

import gevent
from gevent.pool import Pool
from gevent.server import StreamServer
from gunicorn.workers.ggevent import GeventWorker

# A Service goes on sending connections for a moment after its pod is told to stop.
DRAIN_SECONDS = 2.0
_HANDSHAKE_SECONDS = 10


class Worker(GeventWorker):  # type: ignore[misc]
    # Set before the fork on the one process that runs the controller instead of serving.
    companion = False

    def init_process(self) -> None:
        self._busy = 0
        self._stopping = threading.Event()
        super().init_process()

    def load_wsgi(self) -> None:
        if not self.companion:
            super().load_wsgi()

    def handle_exit(self, *signal: object) -> None:
        super().handle_exit(*signal)
        gevent.spawn(self._stopping.set)  # A signal handler may not block.

    def run(self) -> None:
        if self.companion:
            self._accompany()
        else:
            self._serve()

    def _accompany(self) -> None:
        for listener in self.sockets:
            listener.close()
        task = gevent.spawn(self.app.companion, self._stopping)
        while not task.ready():
            self.notify()
            task.join(1)
        task.get()

    def _serve(self) -> None:
        pool = Pool(self.worker_connections)
        servers = [
            StreamServer(each, partial(self._connect, each), spawn=pool) for each in self.sockets
        ]
        for server in servers:
            server.max_accept = 1  # so that workers share a burst of connections
            server.start()
        while not self._stopping.wait(1):
            self.notify()
            self.app.tick()
        # The API server does not retry a call that meets a closing connection. While we drain,
        # every answer closes its own connection, so only long-idle ones are left at the end.
        time.sleep(DRAIN_SECONDS)
        for server in servers:
            server.close()
        pool.join(timeout=0.2)
        while self._busy:
            self.notify()
            time.sleep(0.05)

    def _connect(self, listener: socket.socket, client: socket.socket, address: object) -> None:
        client.settimeout(_HANDSHAKE_SECONDS)
        try:
            secured = self.app.tls.context().wrap_socket(client, server_side=True)
        except OSError as error:
            self.log.debug("TLS handshake with %s failed: %s", address, error)
            return
        self.handle(listener, secured, address)

    def handle_request(self, listener: object, request: Any, client: Any, address: object) -> None:
        self._busy += 1
        try:
            super().handle_request(listener, request, client, address)
        finally:
            self._busy -= 1
        # Let other connections in: one that always has a request ready would starve them.
        gevent.sleep(1e-6)
