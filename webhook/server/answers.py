"""Decisions and patches, as the API server wants them."""

from http import HTTPStatus

import msgspec

from webhook.admission.decision import Decision
from webhook.kube.patch import Operation
from webhook.kube.review import Response, Status


def patched(uid: str, operations: list[Operation]) -> Response:
    if not operations:
        return Response(uid, allowed=True)
    return Response(uid, True, patch=msgspec.json.encode(operations), patch_type="JSONPatch")


def verdict(
    uid: str,
    decision: Decision,
    record_id: str,
    annotations: dict[str, str] | None = None,
    refusal: HTTPStatus = HTTPStatus.FORBIDDEN,
) -> Response:
    status = None
    if denials := decision.denials:
        message = "\n".join(map(str, denials)) + f" [record {record_id}]"
        status = Status(refusal.value, refusal.phrase.replace(" ", ""), message)
    return Response(
        uid, not denials, status, warnings=decision.warnings, audit_annotations=annotations
    )
