"""Checks of gpuwarden itself: can the API server reach it, and can it do its work?"""

import base64
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from functools import partial

from cryptography import x509

from webhook.cluster.api import ApiError, Json
from webhook.cluster.lease import lease_path
from webhook.cluster.ledger_store import LedgerStore
from webhook.install import certificates, manifests
from webhook.install.registration import NAME
from webhook.live.doctor.findings import (
    INSTALL_AGAIN,
    DoctorContext,
    Finding,
    error,
    ok,
    warning,
)
from webhook.messages import some

_RENEW_SOON = timedelta(days=14)
_LEASE_TIMEOUT_SECONDS = 5.0  # A leader renews every 2 s.
_FIX_CERTIFICATE = (
    "A running replica, or cert-manager, mends this by itself: see why it does not in its log. "
    "With a certificate of your own, renew it and give its authority to the install."
)
# Its extended resource makes it fail closed, and no policy takes that for a GPU.
_PROBE = {
    "metadata": {"generateName": "gpuwarden-doctor-"},
    "spec": {
        "securityContext": {"runAsNonRoot": True, "seccompProfile": {"type": "RuntimeDefault"}},
        "containers": [
            {
                "name": "probe",
                "image": "registry.k8s.io/pause:3.10",
                "resources": {"limits": {"gpuwarden.dev/probe": "1"}},
                "securityContext": {
                    "allowPrivilegeEscalation": False,
                    "capabilities": {"drop": ["ALL"]},
                },
            }
        ],
    },
}


def registration(context: DoctorContext) -> Iterator[Finding]:
    missing = [path.rpartition("/")[2] for path, each in context.registrations.items() if not each]
    if missing:
        yield error(f"there is no {NAME} among the {' or the '.join(missing)}", INSTALL_AGAIN)
        return
    if unguarded := {context.namespace, "kube-system"} - context.exempt:
        yield error(
            f"{some(unguarded)} is not exempt, so an outage could keep itself from ending",
            f"Pass --system-namespace if gpuwarden is installed elsewhere. {INSTALL_AGAIN}",
        )
    pod_hooks = [each for each in context.webhooks if each["name"] == "pods.gpuwarden.dev"]
    if [each["failurePolicy"] for each in pod_hooks] != ["Fail", "Fail"]:
        yield error("GPU pods are let in unchecked when no replica answers", INSTALL_AGAIN)
    else:
        yield _dry_run(context)


def replicas(context: DoctorContext) -> Iterator[Finding]:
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


def certificate(context: DoctorContext) -> Iterator[Finding]:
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


def leader(context: DoctorContext) -> Iterator[Finding]:
    fix = f"Read the replicas' logs: kubectl -n {context.namespace} logs deployment/{NAME}"
    if not (holder := _live_holder(context)):
        yield error("no replica leads, so no pod is released and no quota is freed", fix)
    elif LedgerStore(context.api, context.namespace).read().ledger is None:
        yield error(f"{holder} leads, but has not built the ledger", fix)
    else:
        yield ok(f"{holder} leads, and keeps the ledger")


def permissions(context: DoctorContext) -> Iterator[Finding]:
    account = f"/api/v1/namespaces/{context.namespace}/serviceaccounts/{NAME}"
    if context.api.find(account) is None:
        return  # A server outside the cluster acts as a user that we cannot know.
    needs = list(_needs(context))
    with ThreadPoolExecutor(8) as pool:
        granted = list(pool.map(partial(_may, context), needs))
    lacking = [
        f"{need['verb']} {need['resource']}/{need['subresource']}".rstrip("/")
        for need, allowed in zip(needs, granted, strict=True)
        if not allowed
    ]
    if lacking:
        yield error(f"the ServiceAccount may not {some(lacking)}", INSTALL_AGAIN)
    else:
        yield ok(f"the ServiceAccount has all {len(needs)} permissions that it needs")


def _dry_run(context: DoctorContext) -> Finding:
    """The one proof that the address, the network and the certificates all work together."""
    listed = context.api.list("/api/v1/namespaces", params={"fieldSelector": "status.phase=Active"})
    names = {each["metadata"]["name"] for each in listed} - context.exempt
    namespace = min(names, key=lambda name: (name != "default", name), default="default")
    try:
        path = f"/api/v1/namespaces/{namespace}/pods"
        context.api.create(path, _PROBE, params={"dryRun": "All"}, timeout=30)
    except ApiError as refusal:
        if "failed calling webhook" in refusal.message and "gpuwarden.dev" in refusal.message:
            return error(
                f"GPU pods are being refused: {refusal.message}",
                "Mend any other error here first. Then check that no firewall or NetworkPolicy "
                "keeps the API server from port 8443 of our pods.",
            )
        if 'gpuwarden.dev" denied the request' not in refusal.message:
            return warning(
                f"could not try a pod in {namespace}: {refusal.message}",
                "Try one of your own with `kubectl apply --dry-run=server`.",
            )
    return ok("the API server calls gpuwarden, and it answers")


def _pod_spec(context: DoctorContext) -> Json:
    return dict(context.deployment["spec"]["template"]["spec"]) if context.deployment else {}


def _own_secret(context: DoctorContext) -> str | None:
    """The name of the Secret that the server keeps by itself."""
    containers = _pod_spec(context).get("containers", ())
    flags = (flag for each in containers for flag in each.get("args", ()))
    return next((flag.split("=")[1] for flag in flags if flag.startswith("--cert-secret=")), None)


def _stored_chain(context: DoctorContext) -> list[x509.Certificate]:
    volumes = {each["name"]: each for each in _pod_spec(context).get("volumes", ())}
    name = _own_secret(context) or volumes.get("tls", {}).get("secret", {}).get("secretName")
    if not name:
        return []
    secret = context.api.get(f"/api/v1/namespaces/{context.namespace}/secrets/{name}")
    return certificates.certificates_in(base64.b64decode(secret.get("data", {}).get("tls.crt", "")))


def _trusts(bundle: bytes, chain: list[x509.Certificate]) -> bool:
    return any(certificates.issuer_of(each, bundle) for each in chain)


def _live_holder(context: DoctorContext) -> str | None:
    """Sees the Lease renewed, since our clock may not agree with the leader's."""
    path, deadline = lease_path(context.namespace), time.monotonic() + _LEASE_TIMEOUT_SECONDS
    first = context.api.find(path)
    while first and time.monotonic() < deadline:
        time.sleep(0.2)
        spec = context.api.get(path)["spec"]
        if spec != first["spec"] and spec.get("holderIdentity"):
            return str(spec["holderIdentity"]).rpartition("_")[0]
    return None


def _needs(context: DoctorContext) -> Iterator[dict[str, str]]:
    """What the install's own roles grant."""
    secret = _own_secret(context)
    for role in manifests.permissions():
        for rule in role.get("rules", ()) if role["metadata"]["name"] == NAME else ():
            group, name = rule["apiGroups"][0], rule.get("resourceNames", [""])[0]
            is_secret = rule["resources"] == ["secrets"]
            if not secret and (is_secret or group == "admissionregistration.k8s.io"):
                continue
            where = {
                "group": group,
                "namespace": context.namespace if role["kind"] == "Role" else "",
                "name": secret if secret and is_secret else name,
            }
            for resource, _, subresource in (each.partition("/") for each in rule["resources"]):
                for verb in rule["verbs"]:
                    yield where | {"verb": verb, "resource": resource, "subresource": subresource}


def _may(context: DoctorContext, attributes: dict[str, str]) -> bool:
    group = f"system:serviceaccounts:{context.namespace}"
    spec = {
        "user": f"system:serviceaccount:{context.namespace}:{NAME}",
        "groups": [group, "system:serviceaccounts", "system:authenticated"],
        "resourceAttributes": attributes,
    }
    path = "/apis/authorization.k8s.io/v1/subjectaccessreviews"
    return bool(context.api.create(path, {"spec": spec})["status"]["allowed"])
