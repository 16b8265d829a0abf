"""Puts the shipped policy and queue into a cluster, once in its life.

They are not part of the install's manifests, so that an upgrade never undoes an operator's edit.
"""

from http import HTTPStatus

import msgspec

from webhook import bundled
from webhook.cluster.api import Api, ApiError
from webhook.cluster.policies import collection
from webhook.kube.meta import Json
from webhook.kube.names import API_VERSION
from webhook.policy.documents import PLURALS
from webhook.policy.loading import TESTS_FOLDER
from webhook.policy.reading import read_all
from webhook.policy.validation import SETTINGS_NAME

MARKER = "gpuwarden-seeded"

_LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"


def seed(api: Api, namespace: str, initial_mode: str = "Enforce") -> None:
    """Safe to run on many replicas at once, and again after an ApiError."""
    configmaps = f"/api/v1/namespaces/{namespace}/configmaps"
    if api.find(f"{configmaps}/{MARKER}"):
        return
    shipped = [each.data for each in read_all([bundled.POLICIES], [TESTS_FOLDER])[0]]
    documents = [each for each in shipped if each["kind"] in PLURALS]
    if initial_mode == "Warn":  # First, so that no rule is enforced even for a moment.
        settings = {"metadata": {"name": SETTINGS_NAME}, "spec": {"mode": initial_mode}}
        documents.insert(0, {"apiVersion": API_VERSION, "kind": "Settings", **settings})
    for document in documents:
        _create_unless_present(api, collection(document["kind"]), _as_applied(document))
    note = "While this exists, gpuwarden does not create the shipped policy and queue again."
    marker = {"metadata": {"name": MARKER}, "data": {"version": "1", "note": note}}
    _create_unless_present(api, configmaps, marker)


def _as_applied(document: Json) -> Json:
    """With the record that lets a later `kubectl apply` remove what a file no longer has."""
    annotations = {_LAST_APPLIED: msgspec.json.encode(document, order="sorted").decode()}
    return document | {"metadata": document["metadata"] | {"annotations": annotations}}


def _create_unless_present(api: Api, path: str, body: Json) -> None:
    try:
        # Under this manager's name, server-side apply also takes over without a conflict.
        api.create(path, body, params={"fieldManager": "kubectl-client-side-apply"})
    except ApiError as error:
        if error.status != HTTPStatus.CONFLICT:
            raise
