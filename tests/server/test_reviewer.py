"""What is answered when we ourselves fail."""

import json
import os
import time
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.admission.engine import policies
from tests.cluster.builders import deployment, pod, settings
from webhook.audit.log import AuditLog
from webhook.kube.review import MalformedReviewError, read_request
from webhook.server.backend import UnavailableError
from webhook.server.memory import MemoryBackend
from webhook.server.recorder import Recorder
from webhook.server.reviewer import Reviewer

SHIPPED = policies()


@pytest.fixture(scope="module")
def recorder():
    with open(os.devnull, "wb") as sink:  # noqa: PTH123
        yield Recorder(AuditLog(None, stdout=sink.fileno()), None)


def ask(reviewer, route, manifest, kind="Pod", **fields):
    request = {"uid": "1", "kind": {"kind": kind}, "namespace": "lab", "object": manifest} | fields
    body = json.dumps({"request": request}).encode()
    return getattr(reviewer, route)(read_request(body), time.monotonic() + 1)


def failing(method, error, in_force=SHIPPED):
    def fail(*_):
        raise error

    backend = MemoryBackend(lambda: in_force, [])
    setattr(backend, method, fail)
    return backend


@pytest.mark.parametrize("route", ["mutate", "validate"])
def test_an_internal_error_refuses_a_gpu_pod_by_its_cause_and_lets_others_by(recorder, route):
    reviewer = Reviewer(failing("facts", KeyError("oops")), recorder)
    refusal = ask(reviewer, route, pod("a", 1))
    assert (refusal.allowed, refusal.status.code) == (False, 500)
    assert "KeyError: 'oops'" in refusal.status.message
    assert ask(reviewer, route, pod("a", cpu=1)).allowed
    assert ask(reviewer, route, deployment("a", 1), "Deployment").allowed


def test_warn_mode_refuses_nothing_even_then(recorder):
    backend = failing("facts", KeyError("oops"), policies(settings(mode="Warn")))
    response = ask(Reviewer(backend, recorder), "validate", pod("a", 1))
    assert response.allowed
    assert "KeyError" in response.warnings[0]


def test_quota_that_cannot_be_checked_is_a_refusal_to_retry(recorder):
    reviewer = Reviewer(failing("reserve", UnavailableError("no ledger")), recorder)
    status = ask(reviewer, "validate", pod("a", 1, priority="build")).status
    assert (status.code, status.reason) == (503, "ServiceUnavailable")
    assert ask(reviewer, "validate", pod("a", 1, priority="train")).allowed


anything = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.text(max_size=5)
    | st.sampled_from(["1e99", "-1"]),
    lambda inner: (
        st.lists(inner, max_size=2) | st.dictionaries(st.text(max_size=3), inner, max_size=2)
    ),
    max_leaves=4,
)


def places(value):
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield value, key
            yield from places(value[key])


@given(st.data(), st.sampled_from(["Pod", "Deployment"]), st.sampled_from(["CREATE", "UPDATE"]))
def test_no_damage_to_a_review_causes_an_internal_error(recorder, data, kind, operation):
    def whole():
        build = pod if kind == "Pod" else deployment
        return build(
            "a",
            1,
            cpu=1,
            priority="build",
            tolerations=[{"key": "k"}],
            affinity={"nodeAffinity": {}},
        )

    damaged = whole()
    holder, key = data.draw(st.sampled_from(list(places(damaged))))
    holder[key] = data.draw(anything)
    reviewer = Reviewer(MemoryBackend(lambda: SHIPPED, []), recorder)
    for route in ("mutate", "validate"):
        with suppress(MalformedReviewError):
            response = ask(reviewer, route, damaged, kind, operation=operation, oldObject=whole())
            assert "gpuwarden failed" not in f"{response.status} {response.warnings}"
