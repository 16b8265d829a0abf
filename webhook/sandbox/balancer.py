"""What kube-proxy does for a Service: each new connection goes to the next live replica."""

import itertools
import socket
import threading
from contextlib import suppress

from webhook.sandbox.process import LOOPBACK


class Balancer:
    """Change `ports` at any time; open connections stay where they are."""

    def __init__(self, host: str, port: int) -> None:
        self.ports: list[int] = []
        self.url = f"https://{host}:{port}"
        self._turns = itertools.count()
        self._listener = socket.create_server((host, port), backlog=1024)
        threading.Thread(target=self._accept, name="balancer", daemon=True).start()

    def close(self) -> None:
        with suppress(OSError):
            self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()

    def _accept(self) -> None:
        with suppress(OSError):
            while True:
                caller, _ = self._listener.accept()
                threading.Thread(target=self._connect, args=[caller], daemon=True).start()

    def _connect(self, caller: socket.socket) -> None:
        ports, turn = list(self.ports), next(self._turns)
        with caller:
            for offset in range(len(ports)):
                with socket.socket() as replica:
                    if replica.connect_ex((LOOPBACK, ports[(turn + offset) % len(ports)])) == 0:
                        back = threading.Thread(target=_relay, args=[replica, caller], daemon=True)
                        back.start()
                        _relay(caller, replica)
                        back.join()
                        return


def _relay(source: socket.socket, target: socket.socket) -> None:
    with suppress(OSError):
        target.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        while data := source.recv(1 << 16):
            target.sendall(data)
    with suppress(OSError):
        target.shutdown(socket.SHUT_WR)
