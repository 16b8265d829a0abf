"""A proxy on loopback in front of the test's own API server."""

import asyncio
import base64
import json
import re
import ssl
import threading
from contextlib import suppress
from urllib.parse import urlsplit

from webhook.sandbox.process import LOOPBACK

_REQUEST = re.compile(rb"(GET|PUT|POST|PATCH|DELETE) /")


class Proxy:
    """A context manager. It tunnels CONNECT, and passes plain HTTP on after `delay` seconds."""

    def __init__(self, plane, delay=0):
        self.delay = delay
        self.logins = []  # of each tunnel
        self._port = urlsplit(plane.api.host).port
        cluster = json.loads(plane.kubeconfig.read_text())["clusters"][0]["cluster"]
        self._tls = ssl.create_default_context(cafile=cluster["certificate-authority"])
        self._tls.verify_flags &= ~ssl.VERIFY_X509_STRICT
        self._listening = threading.Event()
        self._thread = threading.Thread(target=lambda: asyncio.run(self._serve()))

    def __enter__(self):
        self._thread.start()
        self._listening.wait()
        return self

    def __exit__(self, *_):
        self._loop.call_soon_threadsafe(self._stopped.set)
        self._thread.join()

    async def _serve(self):
        self._loop, self._stopped = asyncio.get_running_loop(), asyncio.Event()
        server = await asyncio.start_server(self._connect, LOOPBACK, 0)
        self.address = f"{LOOPBACK}:{server.sockets[0].getsockname()[1]}"
        self._listening.set()
        await self._stopped.wait()
        server.close()

    async def _connect(self, caller, to_caller):
        writers = [to_caller]
        try:
            with suppress(OSError, asyncio.IncompleteReadError, asyncio.CancelledError):
                head = await caller.readuntil(b"\r\n\r\n")
                tunnel = head.startswith(b"CONNECT")
                tls = None if tunnel else self._tls
                server, to_server = await asyncio.open_connection(LOOPBACK, self._port, ssl=tls)
                writers.append(to_server)
                if tunnel:
                    self.logins += map(base64.b64decode, re.findall(rb"Basic (\S+)", head))
                    to_caller.write(b"HTTP/1.1 200 OK\r\n\r\n")
                await asyncio.gather(
                    self._relay(caller, to_server, b"" if tunnel else head),
                    self._relay(server, to_caller),
                )
        finally:
            for writer in writers:
                writer.transport.abort()

    async def _relay(self, source, target, data=b""):
        while data := data or await source.read(1 << 16):
            if _REQUEST.match(data):
                await asyncio.sleep(self.delay)
            target.write(data)
            data = b""
        target.close()


def edited_kubeconfig(original, path, *, user=None, **cluster):
    """A copy with another user, or with these fields of its cluster."""
    config = json.loads(original.read_text())
    config["users"][0]["user"] = user or config["users"][0]["user"]
    config["clusters"][0]["cluster"] |= {key.replace("_", "-"): cluster[key] for key in cluster}
    path.write_text(json.dumps(config))
    return path
