"""Checks of gpuwarden's replicas, their certificate and their leader."""

import base64
import time
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta

from cryptography import x509

from webhook.cluster.lease import lease_path
from webhook.cluster.ledger_store import LedgerStore
from webhook.install import certificates
from webhook.install.registration import NAME
from webhook.kube.meta import Json
from webhook.live.doctor.context import DoctorContext
from webhook.live.doctor.findings import (
    INSTALL_AGAIN,
    DoctorFinding,
    error,
    ok,
    warning,
)

_RENEW_SOON = timedelta(days=14)
_LEASE_TIMEOUT_SECONDS = 5.0  # A leader renews every 2 s.
_FIX_CERTIFICATE = (
    "A running replica, or cert-manager, fixes this by itself: see why it does not in its log. "
    "With a certificate of your own, renew it and give its CA certificate to the install."
)


def replicas(context: DoctorContext) -> Iterator[DoctorFinding]:
    if not any("service" in each["clientConfig"] for each in context.webhooks):
        return
    if context.deployment is None:
        yield error(f"there is no Deployment {context.namespace}/{NAME}", INSTALL_AGAIN)
        return
    wanted = context.deployment["spec"]["replicas"]
    ready = context.deployment["status"].get("readyReplicas", 0)
    message = f"{ready} of {wanted} replicas are ready"
    if ready < wanted:
        fix = f"See why: kubectl -n {context.namespace} describe pods"
        yield (warning if ready else error)(message, fix)
    elif ready < 2:
        fix = "Run at least two, or GPU pods are refused during every restart."
        yield (warning if ready else error)(message, fix)
    else:
        yield ok(message)


def certificate(context: DoctorContext) -> Iterator[DoctorFinding]:
    bundles = {each["clientConfig"].get("caBundle", "") for each in context.webhooks}
    if not bundles:
        return
    trusted = [base64.b64decode(bundle) for bundle in bundles]
    if not all(map(certificates.certificates_in, trusted)):
        yield error("a webhook has no caBundle to trust the server by", _FIX_CERTIFICATE)
        return
    chain = _stored_chain(context)
    if chain and not all(_trusts(bundle, chain) for bundle in trusted):
        yield error("the caBundle does not trust the certificate in our Secret", _FIX_CERTIFICATE)
        return
    ends = [
        max(each.not_valid_after_utc for each in certificates.certificates_in(bundle))
        for bundle in trusted
    ]
    end = min([*ends, *(each.not_valid_after_utc for each in chain)])
    subject, left = "the certificate" if chain else "the authority", end - datetime.now(UTC)
    if left <= timedelta(0):
        yield error(f"{subject} expired on {end:%Y-%m-%d}", _FIX_CERTIFICATE)
    elif left < _RENEW_SOON:
        yield warning(f"{subject} expires on {end:%Y-%m-%d}", _FIX_CERTIFICATE)
    else:
        yield ok(f"{subject} is valid until {end:%Y-%m-%d}")


def leader(context: DoctorContext) -> Iterator[DoctorFinding]:
    fix = f"Read the replicas' logs: kubectl -n {context.namespace} logs deployment/{NAME}"
    if not (holder := _live_holder(context)):
        yield error("there is no leader, so no pod is released and no quota is freed", fix)
    elif LedgerStore(context.api, context.namespace).read().ledger is None:
        yield error(f"the leader, {holder}, has no ledger that it can read", fix)
    else:
        yield ok(f"Leader: {holder}")


def _pod_spec(context: DoctorContext) -> Json:
    return dict(context.deployment["spec"]["template"]["spec"]) if context.deployment else {}


def self_managed_secret(context: DoctorContext) -> str | None:
    """The name of the Secret that the replicas write and renew."""
    containers = _pod_spec(context).get("containers", ())
    flags = (flag for each in containers for flag in each.get("args", ()))
    return next((flag.split("=")[1] for flag in flags if flag.startswith("--cert-secret=")), None)


def _stored_chain(context: DoctorContext) -> list[x509.Certificate]:
    volumes = {each["name"]: each for each in _pod_spec(context).get("volumes", ())}
    mounted = volumes.get("tls", {}).get("secret", {}).get("secretName")
    name = self_managed_secret(context) or mounted
    if not name:
        return []
    secret = context.api.get(f"/api/v1/namespaces/{context.namespace}/secrets/{name}")
    return certificates.certificates_in(base64.b64decode(secret.get("data", {}).get("tls.crt", "")))


def _trusts(bundle: bytes, chain: list[x509.Certificate]) -> bool:
    return any(certificates.issuer_of(each, bundle) for each in chain)


def _live_holder(context: DoctorContext) -> str | None:
    """Waits to see the Lease renewed, because this clock may differ from the leader's."""
    path, deadline = lease_path(context.namespace), time.monotonic() + _LEASE_TIMEOUT_SECONDS
    first = context.api.find(path)
    while first and time.monotonic() < deadline:
        time.sleep(0.2)
        spec = context.api.get(path)["spec"]
        if spec != first["spec"] and spec.get("holderIdentity"):
            return str(spec["holderIdentity"]).rpartition("_")[0]
    return None
