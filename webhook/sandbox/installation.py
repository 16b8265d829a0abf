"""gpuwarden on a local control plane: local processes, with only its ServiceAccount's RBAC."""

from collections.abc import Sequence
from itertools import count
from pathlib import Path
from typing import Self

from webhook.install import manifests
from webhook.install.certificates import issue
from webhook.install.registration import NAME
from webhook.kube.names import NAMESPACE
from webhook.sandbox.balancer import Balancer
from webhook.sandbox.control_plane import ControlPlane
from webhook.sandbox.process import LOOPBACK, free_port
from webhook.sandbox.replica import Replica


class Installation:
    """A context manager. It registers gpuwarden, and serves once a replica is added."""

    def __init__(self, plane: ControlPlane) -> None:
        self.plane = plane
        self.cert_dir = plane.directory / "certs"
        self.audit_dir = plane.directory / "audit"
        self.replicas: list[Replica] = []
        self._numbers = count(1)

    def __enter__(self) -> Self:
        identity = issue([LOOPBACK])
        identity.write(self.cert_dir)
        self.balancer = Balancer(LOOPBACK, free_port())
        self.documents = manifests.for_server_at(self.balancer.url, identity.authorities)
        self.plane.install([*self.documents, *manifests.permissions()])
        self.kubeconfig = self.plane.kubeconfig_of(NAMESPACE, NAME)
        return self

    def __exit__(self, *_: object) -> None:
        self.balancer.close()
        for replica in self.replicas:
            replica.kill()

    def add_replica(self, workers: int = 1, flags: Sequence[str | Path] = ()) -> Replica:
        """Returns when it is ready and takes its share of new connections."""
        replica = Replica(
            [
                f"--kubeconfig={self.kubeconfig}",
                f"--cert-dir={self.cert_dir}",
                f"--audit-dir={self.audit_dir}",
                f"--workers={workers}",
                *flags,
            ],
            self.plane.directory / f"gpuwarden-{next(self._numbers)}.log",
        )
        self.replicas.append(replica)
        replica.start()
        replica.wait_ready()
        self.balancer.ports.append(replica.port)
        return replica

    def remove_replica(self, replica: Replica) -> None:
        """In a cluster's order: out of the Service, then SIGTERM."""
        if replica.port in self.balancer.ports:
            self.balancer.ports.remove(replica.port)
        self.replicas.remove(replica)
        if replica.running:
            replica.terminate()
        replica.kill()
