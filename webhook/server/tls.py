"""The TLS context for each new connection, following the files that it is made from."""

import logging
import ssl
import time
from datetime import datetime
from functools import lru_cache
from pathlib import Path

import gevent.ssl

from webhook.errors import InputError

log = logging.getLogger(__name__)

_CHECK_SECONDS = 1.0


class ServingTls:
    """Serves `tls.crt` and `tls.key` of a folder, and keeps the last pair that worked.

    With a client CA, a caller may still connect without a certificate, as probes do; one that
    shows a wrong certificate may not. The routes decide who needs one.
    """

    def __init__(self, directory: Path, client_ca: Path | None = None) -> None:
        self._certificate, self._key = directory / "tls.crt", directory / "tls.key"
        self._client_ca = client_ca
        self._checked_at = time.monotonic()
        self._stamp = self._stamp_files()
        self._context, self._served = self._load()

    def context(self) -> ssl.SSLContext:
        if (now := time.monotonic()) - self._checked_at >= _CHECK_SECONDS:
            self._checked_at = now
            self._reload_if_changed()
        return self._context

    def expires(self) -> datetime:
        """When the certificate being served runs out."""
        self.context()
        return _expiry(self._served)

    def _reload_if_changed(self) -> None:
        if (stamp := self._stamp_files()) == self._stamp:
            return
        self._stamp = stamp
        try:
            self._context, self._served = self._load()
        except InputError as error:
            log.warning("keeping the last good certificate: %s", error)
        else:
            log.info("serving the new certificate in %s", self._certificate)

    def _stamp_files(self) -> list[tuple[int, ...]]:
        stamps: list[tuple[int, ...]] = []
        for path in filter(None, (self._certificate, self._key, self._client_ca)):
            try:
                status = path.stat()
                stamps.append((status.st_ino, status.st_size, status.st_ctime_ns))
            except OSError:
                stamps.append(())
        return stamps

    def _load(self) -> tuple[ssl.SSLContext, bytes]:
        # gevent's class by name, since the master makes the first one before any patch.
        context: ssl.SSLContext = gevent.ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.minimum_version = ssl.TLSVersion.TLSv1_2
        context.num_tickets = 0  # The API server never resumes a session.
        try:
            served = self._certificate.read_bytes()
            # Without a password, an encrypted key would make OpenSSL prompt for one.
            context.load_cert_chain(self._certificate, self._key, password=b"")
        except OSError as error:
            unfit = "they are not a PEM certificate and its unencrypted key"
            raise InputError(
                f"cannot serve {self._certificate} with {self._key}: "
                f"{unfit if isinstance(error, ssl.SSLError) else error.strerror}. "
                f"`gpuwarden certs --dir {self._key.parent} --host NAME` makes a pair."
            ) from error
        if self._client_ca:
            try:
                context.load_verify_locations(self._client_ca)
            except OSError as error:
                raise InputError(
                    f"cannot read --client-ca {self._client_ca}: {error.strerror}. "
                    "Give the PEM certificate of the authority behind the API server's."
                ) from error
            context.verify_mode = ssl.CERT_OPTIONAL
        return context, served


@lru_cache(maxsize=1)
def _expiry(certificate: bytes) -> datetime:
    from cryptography import x509

    return x509.load_pem_x509_certificate(certificate).not_valid_after_utc
