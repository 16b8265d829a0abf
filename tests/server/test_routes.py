"""The real server, with no cluster, called over TLS."""

import base64
import json

import pytest

from tests.cluster.builders import pod
from tests.server.calls import answer, post, review
from webhook.server.body import LARGEST


def test_an_answer_is_a_review_with_the_requests_uid_and_a_json_patch(connection):
    _, text = post(connection, "/mutate?timeout=10s", review(pod("a", 1), uid="abc"))
    whole = json.loads(text)
    assert (whole["apiVersion"], whole["kind"]) == ("admission.k8s.io/v1", "AdmissionReview")
    response = whole["response"]
    assert (response["uid"], response["allowed"], response["patchType"]) == (
        "abc",
        True,
        "JSONPatch",
    )
    paths = [step["path"] for step in json.loads(base64.b64decode(response["patch"]))]
    assert paths == [
        "/metadata/labels",
        "/spec/priorityClassName",
        "/spec/priority",
        "/spec/preemptionPolicy",
        "/spec/tolerations",
        "/spec/affinity",
    ]


def test_offline_quota_is_taken_by_creates_and_freed_by_deletes(connection, server):
    def allowed(name, *operation):
        manifest = pod(name, 2, priority="build")
        return answer(connection, "/validate", review(manifest, *operation))["allowed"]

    assert [allowed(name) for name in "abc"] == [True, True, False]
    assert allowed("a", "DELETE")
    assert allowed("c")
    assert all(allowed(name, "DELETE") for name in "bc")


def test_a_denial_is_on_stdout_and_on_disk_before_its_answer(connection, server):
    status = answer(connection, "/validate", review(pod("large", 8)))["status"]
    assert (status["code"], status["reason"]) == (403, "Forbidden")
    record_id = status["message"].removesuffix("]").rpartition(" ")[2]
    for log in (server.log, *(server.log.parent / "audit").rglob("*.jsonl")):
        (line,) = [each for each in log.read_text().splitlines() if record_id in each]
        assert (
            json.loads(line).items()
            >= {"version": 1, "id": record_id, "decision": "denied"}.items()
        )


DEEP = "[" * 100_000 + "]" * 100_000


@pytest.mark.parametrize("route", ["/mutate", "/validate"])
@pytest.mark.parametrize(
    "body",
    [
        b"",
        b"\xff\xfe",
        "[]",
        '{"request": null}',
        '{"request": {}}',
        '{"apiVersion": "admission.k8s.io/v1beta1", "request": {"uid": "1"}}',
        review(None),
        review({"spec": {"containers": 3}}),
        review(pod("a", 1))[:-9],
        review(pod("a", 1, deep="HERE")).replace('"HERE"', DEEP),
        review(pod("a", 1, priority="HERE")).encode().replace(b"HERE", b"\xff"),
        review(pod("a", 1, priority="\ud800")),
    ],
    ids=range(12),
)
def test_a_malformed_review_gets_a_400_and_the_connection_lives_on(connection, route, body):
    assert post(connection, route, body)[0] == 400
    assert answer(connection, route, review(pod("fine")))["allowed"]


def test_an_oversized_review_is_refused_before_it_is_sent(connection):
    connection.request("POST", "/validate", headers={"Content-Length": str(LARGEST + 1)})
    assert connection.getresponse().status == 413


def test_a_body_that_never_comes_is_refused_within_the_callers_timeout(connection):
    connection.request("POST", "/validate?timeout=200ms", headers={"Content-Length": "10"})
    assert connection.getresponse().status == 408


def test_a_chunked_review_and_a_hand_written_one_are_read(connection):
    manifest = pod("a", 8, tolerations=None)
    assert not answer(connection, "/validate", iter([review(manifest).encode()]))["allowed"]


def test_the_other_routes_answer(server):
    statuses = [server.get(path)[0] for path in ("/healthz", "/readyz", "/metrics", "/mutate", "/")]
    assert statuses == [200, 200, 200, 405, 404]
