"""Leader election on a Lease.

Clocks of different machines are never compared: a follower takes over when the Lease has not
changed for its duration by the follower's own clock, and the leader gives up well before that.
"""

import logging
import secrets
import socket
import threading
import time
from contextlib import suppress
from datetime import UTC, datetime
from http import HTTPStatus
from typing import Self

from webhook.cluster.api import Api, ApiError, Json

log = logging.getLogger(__name__)

NAME = "gpuwarden"


def lease_path(namespace: str) -> str:
    return f"/apis/coordination.k8s.io/v1/namespaces/{namespace}/leases/{NAME}"


class Lease:
    """Stands for election from `start` until `stop`."""

    def __init__(self, api: Api, namespace: str, *, seconds: int = 10) -> None:
        self.identity = f"{socket.gethostname()}_{secrets.token_hex(4)}"
        # Counts our unbroken spells as leader. Between two of them another may have led.
        self.term = 0
        self._api, self._path, self._seconds = api, lease_path(namespace), seconds
        self._held_until = 0.0
        self._seen: Json = {}  # The spec as last read, and since when it has been so.
        self._seen_since = 0.0
        self._renewed = threading.Condition()
        self._stopped = threading.Event()
        self._thread = threading.Thread(target=self._run, name="lease", daemon=True)

    def start(self) -> Self:
        self._thread.start()
        return self

    def stop(self) -> None:
        """Hands the Lease over at once. Stop acting as the leader first."""
        self._stopped.set()
        if self._thread.is_alive():
            self._thread.join()

    def held(self, term: int | None = None) -> bool:
        """Whether we lead now, and if a term is given, have done so ever since it began."""
        in_time = time.monotonic() < self._held_until
        return in_time and term in (None, self.term) and not self._stopped.is_set()

    def wait(self, timeout: float | None = None) -> int | None:
        """Our term as soon as we lead, or None after the timeout."""
        with self._renewed:
            return self.term if self._renewed.wait_for(self.held, timeout) else None

    def _run(self) -> None:
        problem = None
        while not self._stopped.is_set():
            try:
                self._stand()
                problem = None
            except Exception as error:  # Whatever went wrong, an election must go on.
                lost_race = isinstance(error, ApiError) and error.status == HTTPStatus.CONFLICT
                if not lost_race and problem != str(error):
                    log.warning("cannot take or renew the lease: %s", error)
                problem = str(error)
            self._stopped.wait(self._seconds * (0.2 if self.held() and not problem else 0.1))
        with suppress(ApiError):  # Then it simply runs out.
            self._release()

    def _stand(self) -> None:
        timeout = self._seconds * 0.3
        lease = self._api.find(self._path, timeout=timeout)
        now = time.monotonic()
        # A deleted Lease does not tell its holder to stop, so the last one seen still counts.
        spec = lease.get("spec", {}) if lease else self._seen
        if spec != self._seen:
            self._seen, self._seen_since = spec, now
        if spec.get("holderIdentity") not in (None, "", self.identity):
            self._held_until = 0.0
            if now - self._seen_since < spec.get("leaseDurationSeconds", self._seconds):
                return
        claim = self._claim(spec)
        if lease:
            self._api.replace(self._path, lease | {"spec": claim}, timeout=timeout)
        else:
            body = {"metadata": {"name": NAME}, "spec": claim}
            self._api.create(self._path.removesuffix(f"/{NAME}"), body, timeout=timeout)
        with self._renewed:
            if not self.held():
                self.term += 1
                log.info("leading as %s", self.identity)
            self._held_until = now + self._seconds * 0.8
            self._renewed.notify_all()

    def _claim(self, spec: Json) -> Json:
        now = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
        if spec.get("holderIdentity") == self.identity:
            return spec | {"renewTime": now}
        return {
            "holderIdentity": self.identity,
            "leaseDurationSeconds": self._seconds,
            "acquireTime": now,
            "renewTime": now,
            "leaseTransitions": spec.get("leaseTransitions", -1) + 1,
        }

    def _release(self) -> None:
        if self.term:
            holder = "/spec/holderIdentity"
            release = [
                {"op": "test", "path": holder, "value": self.identity},
                {"op": "remove", "path": holder},
            ]
            self._api.patch(self._path, release, kind="json", timeout=2)
