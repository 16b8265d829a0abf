"""`/check`: what the cluster's policy would do with a pasted manifest."""

import time
from collections.abc import Sequence
from http import HTTPStatus
from urllib.parse import urlencode

from flask import Blueprint, render_template, request
from werkzeug.exceptions import RequestEntityTooLarge

from webhook.cluster.api import ApiError
from webhook.console.page_data import page_data
from webhook.live.inventory import list_priority_classes
from webhook.offline.applier import Applier
from webhook.offline.check import CheckReport, check_documents
from webhook.policy.reading import MAX_FILE_BYTES, read_text
from webhook.policy.source import Document, DocumentError, Problem

blueprint = Blueprint("check", __name__)

MAX_REQUEST_BYTES = 4 * MAX_FILE_BYTES  # A form's encoding makes a manifest longer.
_LONGEST_LINK = 32 << 10
_FILE = "manifest"
_TOO_LARGE = Problem(_FILE, 0, "", f"larger than {MAX_FILE_BYTES >> 20} MiB; split it")


@blueprint.get("/check")
def form() -> str:
    return _page("", "default", _without_results([]))


@blueprint.post("/check")
def result() -> tuple[str, int]:
    manifest = request.form.get("manifest", "").replace("\r\n", "\n")
    namespace = request.form.get("namespace", "").strip() or "default"
    if len(manifest.encode()) > MAX_FILE_BYTES:
        raise RequestEntityTooLarge
    try:
        documents = read_text(manifest, _FILE)
    except DocumentError as error:
        return _page(manifest, namespace, _without_results(error.problems)), HTTPStatus.BAD_REQUEST
    cluster, warnings = _empty_copy_of_cluster(documents, namespace)
    report = check_documents(documents, cluster, explain=True)
    status = HTTPStatus.BAD_REQUEST if report.problems else HTTPStatus.OK
    return _page(manifest, namespace, report, warnings), status


@blueprint.errorhandler(RequestEntityTooLarge)
def too_large(_: Exception) -> tuple[str, int]:
    return _page("", "default", _without_results([_TOO_LARGE])), HTTPStatus.REQUEST_ENTITY_TOO_LARGE


def _empty_copy_of_cluster(
    documents: Sequence[Document], namespace: str
) -> tuple[Applier, list[str]]:
    """It has the cluster's policy and classes, and the labels of the manifest's namespaces."""
    api, warnings = page_data().api, []
    policies = page_data().policies()
    cluster = Applier(policies, list_priority_classes(api), time.time(), namespace)
    metadata = (each.data.get("metadata") for each in documents)
    for name in {str(m.get("namespace") or namespace) for m in metadata if isinstance(m, dict)}:
        try:
            cluster.learn(Document(api.get(api.resource_path("v1", "Namespace", name=name)), name))
        except ApiError as error:
            warnings.append(f"{error.message}. The namespace is taken to have no labels.")
    return cluster, warnings


def _without_results(problems: list[Problem]) -> CheckReport:
    return CheckReport(results=[], skipped=[], warnings=[], problems=problems)


def _page(manifest: str, namespace: str, report: CheckReport, warnings: Sequence[str] = ()) -> str:
    # A browser never sends the part after #, so a link's manifest stays out of every log.
    short = 0 < len(manifest) <= _LONGEST_LINK
    link = f"#{urlencode({'namespace': namespace, 'manifest': manifest})}" if short else ""
    return render_template(
        "check.html",
        manifest=manifest,
        namespace=namespace,
        report=report,
        warnings=[*warnings, *report.warnings],
        link=link,
    )
