"""A second control plane, with no gpuwarden, for the peers that work inside the API server."""

import base64
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.opa import Opa
from benchmarks.stage import QUOTA, Cluster, document, wait_for
from webhook.install.certificates import issue
from webhook.kube.meta import Json
from webhook.sandbox.control_plane import ControlPlane
from webhook.sandbox.process import LOOPBACK

# Namespaces: one with nothing in the way, one with a ResourceQuota, one with two webhooks.
PLAIN, RESOURCE_QUOTA, ALLOW_ALL = "plain", "resource-quota", "allow-all"

_ALLOW = """package gpuwarden
allow := {"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview",
          "response": {"uid": input.request.uid, "allowed": true}}
"""


@contextmanager
def native_cluster() -> Iterator[Cluster]:
    with (
        TemporaryDirectory(prefix="gpuwarden-bench-") as scratch,
        ControlPlane(Path(scratch)) as plane,
    ):
        cluster = Cluster(plane)
        cluster.add_namespaces(PLAIN, RESOURCE_QUOTA, ALLOW_ALL)
        cluster.create(document("scheduling.k8s.io/v1", "PriorityClass", "inference", value=125))
        spec = {"hard": {"requests.nvidia.com/gpu": str(QUOTA)}}
        cluster.create(document("v1", "ResourceQuota", "gpus", namespace=RESOURCE_QUOTA, spec=spec))
        quota = f"/api/v1/namespaces/{RESOURCE_QUOTA}/resourcequotas/gpus"
        wait_for("the quota's status", lambda: plane.api.get(quota)["status"])

        identity, certs, rego = issue([LOOPBACK]), Path(scratch, "opa"), Path(scratch, "allow.rego")
        identity.write(certs)
        rego.write_text(_ALLOW)
        with Opa(certs, [rego]).listening() as opa:
            plane.install(
                _registration(phase, f"{opa.url}/allow", identity.authorities)
                for phase in ("Mutating", "Validating")
            )
            yield cluster


def _registration(phase: str, url: str, authorities: bytes) -> Json:
    pods = {"apiGroups": [""], "apiVersions": ["v1"], "resources": ["pods"]}
    webhook = {
        "name": "allow.example.com",
        "admissionReviewVersions": ["v1"],
        "sideEffects": "None",
        "clientConfig": {"url": url, "caBundle": base64.b64encode(authorities).decode()},
        "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": ALLOW_ALL}},
        "rules": [pods | {"operations": ["CREATE"]}],
    }
    kind = "admissionregistration.k8s.io/v1", f"{phase}WebhookConfiguration"
    return document(*kind, "allow", webhooks=[webhook])
