"""Issues and reads the webhook's TLS certificates."""

import ipaddress
import os
import re
import tempfile
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Self

import msgspec
from cryptography import x509
from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from webhook.errors import InputError

LIFETIME = timedelta(days=365)
BACKDATING = timedelta(hours=1)  # The API server's clock may be behind ours.
FILES = ("ca.crt", "tls.crt", "tls.key")
_DNS_NAME = re.compile(r"(\*\.)?[a-z0-9_-]{1,63}(\.[a-z0-9_-]{1,63})*", re.IGNORECASE | re.ASCII)
_PEM = serialization.Encoding.PEM


class Identity(msgspec.Struct, frozen=True):
    """A certificate, its key, and the authorities to trust for it. All are PEM."""

    authorities: bytes
    certificate: bytes
    key: bytes

    def __repr__(self) -> str:
        return "Identity(...)"  # The key must not reach a log.

    @classmethod
    def read(cls, directory: Path) -> Self:
        """A file that is missing reads as empty."""
        paths = [directory / name for name in FILES]
        return cls(*(path.read_bytes() if path.exists() else b"" for path in paths))

    def files(self) -> dict[str, bytes]:
        return dict(zip(FILES, (self.authorities, self.certificate, self.key), strict=True))

    def write(self, directory: Path) -> None:
        """Each file appears whole, and the key is never readable by others."""
        directory.mkdir(parents=True, exist_ok=True)
        for name, content in self.files().items():
            with tempfile.NamedTemporaryFile(dir=directory, prefix=".", delete=False) as temporary:
                temporary.write(content)
                os.fchmod(temporary.fileno(), 0o600 if name == "tls.key" else 0o644)
            Path(temporary.name).replace(directory / name)

    def valid_certificate(self, now: datetime) -> x509.Certificate | None:
        """The certificate, if it has not expired and fits both the key and an authority."""
        try:
            certificate = x509.load_pem_x509_certificate(self.certificate)
            key = serialization.load_pem_private_key(self.key, password=None)
        except (ValueError, TypeError):
            return None
        fits = key.public_key() == certificate.public_key()
        trusted = issuer_of(certificate, self.authorities) is not None
        return certificate if fits and trusted and now < certificate.not_valid_after_utc else None


def issue(hosts: Sequence[str], now: datetime | None = None) -> Identity:
    """A new authority, and a certificate from it for servers and clients of these names.

    The authority's key is thrown away, so nothing else can ever be signed with it.
    """
    now = now or datetime.now(UTC)
    names = x509.SubjectAlternativeName([_general_name(host) for host in hosts])
    authority_key, key = (ec.generate_private_key(ec.SECP256R1()) for _ in range(2))
    authority_name = _name(f"gpuwarden CA {now:%Y-%m-%d} {os.urandom(4).hex()}")
    authority_id = x509.AuthorityKeyIdentifier.from_issuer_public_key(authority_key.public_key())

    def builder(
        subject: x509.Name, owner: ec.EllipticCurvePrivateKey, *, is_ca: bool
    ) -> x509.CertificateBuilder:
        return (
            x509.CertificateBuilder()
            .subject_name(subject)
            .issuer_name(authority_name)
            .public_key(owner.public_key())
            .serial_number(x509.random_serial_number())
            .not_valid_before(now - BACKDATING)
            .not_valid_after(now + LIFETIME)
            .add_extension(x509.BasicConstraints(is_ca, 0 if is_ca else None), critical=True)
            .add_extension(_key_usage(is_ca=is_ca), critical=True)
            .add_extension(x509.SubjectKeyIdentifier.from_public_key(owner.public_key()), False)
            .add_extension(authority_id, critical=False)
        )

    uses = x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH, ExtendedKeyUsageOID.CLIENT_AUTH])
    authority = builder(authority_name, authority_key, is_ca=True)
    certificate = (
        builder(_name(hosts[0][:64]), key, is_ca=False)
        .add_extension(names, critical=False)
        .add_extension(uses, critical=False)
    )
    return Identity(
        authorities=authority.sign(authority_key, hashes.SHA256()).public_bytes(_PEM),
        certificate=certificate.sign(authority_key, hashes.SHA256()).public_bytes(_PEM),
        key=key.private_bytes(
            _PEM, serialization.PrivateFormat.TraditionalOpenSSL, serialization.NoEncryption()
        ),
    )


def renewed(hosts: Sequence[str], in_use: Sequence[Identity], now: datetime) -> Identity:
    """A new identity whose CA bundle also covers the certificates still in use."""
    fresh = issue(hosts, now)
    previous = dict.fromkeys(
        issuer_of(certificate, identity.authorities)
        for identity in in_use
        if (certificate := identity.valid_certificate(now))
    )
    overlap = as_pem([authority for authority in previous if authority])
    return msgspec.structs.replace(fresh, authorities=fresh.authorities + overlap)


def certificates_in(pem: bytes) -> list[x509.Certificate]:
    try:
        return x509.load_pem_x509_certificates(pem)
    except ValueError:
        return []


def as_pem(certificates: Sequence[x509.Certificate]) -> bytes:
    return b"".join(certificate.public_bytes(_PEM) for certificate in certificates)


def issuer_of(certificate: x509.Certificate, authorities: bytes) -> x509.Certificate | None:
    for authority in certificates_in(authorities):
        try:
            certificate.verify_directly_issued_by(authority)
        except (ValueError, TypeError, InvalidSignature):
            continue
        return authority
    return None


def hosts_of(certificate: x509.Certificate) -> set[str]:
    try:
        names = certificate.extensions.get_extension_for_class(x509.SubjectAlternativeName)
    except x509.ExtensionNotFound:
        return set()
    return {str(name.value) for name in names.value}


def _general_name(host: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ipaddress.ip_address(host.removeprefix("[").removesuffix("]")))
    except ValueError:
        if _DNS_NAME.fullmatch(host):
            return x509.DNSName(host)
    raise InputError(
        f"{host!r} is not a host name or an IP address. Give it without a scheme or port, "
        "like gpuwarden.example.com or 10.0.0.5."
    )


def _name(common_name: str) -> x509.Name:
    return x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, common_name)])


def _key_usage(*, is_ca: bool) -> x509.KeyUsage:
    return x509.KeyUsage(
        digital_signature=True,
        key_cert_sign=is_ca,
        crl_sign=is_ca,
        content_commitment=False,
        key_encipherment=False,
        data_encipherment=False,
        key_agreement=False,
        encipher_only=False,
        decipher_only=False,
    )
