"""A pod for each local replica, on a fake node whose kubelet serves the replica's log."""

import re
import ssl
import threading
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Self
from urllib.parse import parse_qsl, urlsplit

from webhook.audit.entry import format_time
from webhook.cluster.api import ApiError
from webhook.install.registration import NAME
from webhook.kube.meta import Json
from webhook.kube.names import NAMESPACE
from webhook.sandbox.installation import Installation
from webhook.sandbox.kubelet import node
from webhook.sandbox.process import LOOPBACK
from webhook.sandbox.replica import Replica

NODE = "system-1"
_PODS = f"/api/v1/namespaces/{NAMESPACE}/pods"
_LABELS = {"app.kubernetes.io/name": NAME, "app.kubernetes.io/component": "server"}
_RECORD_TIME = re.compile(rb'\{"version":\d+,"id":"\w+","time":"([^"]+)"')


class ReplicaPods:
    """A context manager. Within it, `kubectl logs` and `gpuwarden audit` work as on a cluster."""

    def __init__(self, installation: Installation) -> None:
        self._installation = installation
        self._replicas = {replica.log.stem: replica for replica in installation.replicas}

    def __enter__(self) -> Self:
        certificates = self._installation.cert_dir
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(certificates / "tls.crt", certificates / "tls.key")
        self._server = _LogServer(self._replicas)
        self._server.socket = context.wrap_socket(self._server.socket, server_side=True)
        threading.Thread(target=self._server.serve_forever, daemon=True).start()

        host = node(NODE, taints=[{"key": "CriticalAddonsOnly", "effect": "NoSchedule"}])
        host["status"] |= {
            "addresses": [{"type": "InternalIP", "address": LOOPBACK}],
            "daemonEndpoints": {"kubeletEndpoint": {"Port": self._server.server_port}},
        }
        api = self._installation.plane.api
        api.create("/api/v1/nodes", host)
        for name in self._replicas:
            api.create(_PODS, _pod(name))
            api.patch(f"{_PODS}/{name}/status", {"status": {"phase": "Running"}})
        return self

    def __exit__(self, *_: object) -> None:
        self._server.shutdown()
        self._server.server_close()
        for path in (*(f"{_PODS}/{name}" for name in self._replicas), f"/api/v1/nodes/{NODE}"):
            with suppress(ApiError):
                self._installation.plane.api.delete(path, {"gracePeriodSeconds": 0})


def _pod(name: str) -> Json:
    return {
        "metadata": {"name": name, "labels": _LABELS},
        "spec": {
            "nodeName": NODE,
            "serviceAccountName": NAME,
            "priorityClassName": "system-cluster-critical",
            "securityContext": {"runAsNonRoot": True, "seccompProfile": {"type": "RuntimeDefault"}},
            "containers": [
                {
                    "name": NAME,
                    "image": NAME,
                    "securityContext": {
                        "allowPrivilegeEscalation": False,
                        "capabilities": {"drop": ["ALL"]},
                    },
                }
            ],
        },
    }


class _LogServer(ThreadingHTTPServer):
    def __init__(self, replicas: dict[str, Replica]) -> None:
        super().__init__((LOOPBACK, 0), _LogHandler)
        self.replicas = replicas


class _LogHandler(BaseHTTPRequestHandler):
    """The kubelet's /containerLogs, with `timestamps` and `tailLines`. It does not follow."""

    server: _LogServer

    def do_GET(self) -> None:
        url = urlsplit(self.path)
        wanted = re.fullmatch(f"/containerLogs/{NAMESPACE}/([^/]+)/{NAME}", url.path)
        replica = self.server.replicas.get(wanted[1]) if wanted else None
        if replica is None:
            self.send_error(HTTPStatus.NOT_FOUND)
            return
        options = dict(parse_qsl(url.query))
        lines = replica.log.read_bytes().splitlines(keepends=True)
        if options.get("timestamps") == "true":
            lines = list(_with_timestamps(lines, replica.created))
        if options.get("tailLines", "").isdecimal():
            lines = lines[max(len(lines) - int(options["tailLines"]), 0) :]
        self.send_response(HTTPStatus.OK)
        self.end_headers()
        self.wfile.write(b"".join(lines))

    def log_message(self, *_: object) -> None:
        pass


def _with_timestamps(lines: list[bytes], started: float) -> Iterator[bytes]:
    """The file has no time for each line, so a line gets that of the last record up to it."""
    time = format_time(datetime.fromtimestamp(started, UTC)).encode()
    for line in lines:
        time = record[1] if (record := _RECORD_TIME.match(line)) else time
        yield b"%b %b" % (time, line)
