"""Callers that are slow, many or odd do not keep the API server from its answers."""

import resource
import socket
from contextlib import ExitStack
from http.client import HTTPResponse

import pytest

from tests.cluster.builders import pod
from tests.cluster.waiting import wait_for
from tests.server.calls import answer, post, review
from webhook.sandbox.process import LOOPBACK
from webhook.server.body import LARGEST, MEMORY
from webhook.server.connection import LARGEST_HEAD
from webhook.server.worker import MAX_CONNECTIONS

FINE = review(pod("fine"))
LARGE = review(pod("large", annotations={"a": "x" * 2**20}))


def is_served(connection):
    return answer(connection, "/validate", FINE)["allowed"]


def status_after(connection, sent):
    connection.sock.sendall(sent)
    with HTTPResponse(connection.sock) as response:
        response.begin()
        return response.status


def test_large_reviews_past_the_memory_bound_are_refused_until_others_leave(connect):
    stalled = [connect() for _ in range(MEMORY // LARGEST)]
    for each in stalled:
        each.request("POST", "/validate?timeout=30s", headers={"Content-Length": str(LARGEST)})
    wait_for(lambda: post(connect(), "/validate", LARGE)[0] == 429)
    assert is_served(connect())
    stalled[0].close()
    wait_for(lambda: post(connect(), "/validate", LARGE)[0] == 200)


def test_a_caller_that_sends_all_of_an_oversized_review_still_gets_its_refusal(connection):
    assert post(connection, "/validate", b" " * (2 * LARGEST))[0] == 413


def test_an_endless_chunked_review_is_refused(connection):
    assert post(connection, "/validate", iter([b" " * 2**20] * 12))[0] == 413


def test_silent_connections_make_way_and_the_api_servers_own_is_kept(server, connect):
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, 2 * MAX_CONNECTIONS), hard))
    kept = connect()
    assert is_served(kept)
    with ExitStack() as stack:
        silent = [
            stack.enter_context(socket.create_connection((LOOPBACK, server.port), timeout=5))
            for _ in range(MAX_CONNECTIONS + 50)
        ]
        assert is_served(connect())
        assert silent[0].recv(1) == b""
        assert is_served(kept)


@pytest.mark.soak
def test_a_head_that_never_ends_is_hung_up_on_however_steadily_it_trickles(connection):
    connection.sock.sendall(b"POST /validate HTTP/1.1\r\nX-Slow: ")

    def is_closed():
        try:
            connection.sock.sendall(b"x")
        except OSError:
            return True

    wait_for(is_closed, timeout=20)


@pytest.mark.parametrize(
    "sent",
    [
        b"\x00\x01 not HTTP\r\n\r\n",
        b"POST /validate HTTP/1.1\r\nX-Long: " + b"x" * 2 * LARGEST_HEAD,
        b"POST /validate HTTP/1.1\r\nContent-Length: -1\r\n\r\n",
        b"POST /validate HTTP/1.1\r\nContent-Length: 2\r\nTransfer-Encoding: chunked\r\n\r\n",
        b"POST /validate HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\nnot a chunk\r\n",
        b"GET /healthz HTTP/1.1\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n",
    ],
    ids=range(6),
)
def test_what_is_not_plain_http_gets_a_400_and_no_traceback(server, connection, sent):
    assert status_after(connection, sent) == 400
    assert "Traceback" not in server.log.read_text()


def test_requests_that_arrive_together_or_byte_by_byte_are_answered_in_order(connection):
    last = b"GET /nothing HTTP/1.1\r\nConnection: close\r\n\r\n"
    connection.sock.sendall(b"GET /healthz HTTP/1.1\r\n\r\nGET /mutate HTTP/1.1\r\n\r\n" + last[:9])
    for byte in last[9:]:
        connection.sock.sendall(bytes([byte]))
    with connection.sock.makefile("rb") as answers:
        statuses = [line.split()[1] for line in answers if line.startswith(b"HTTP/1.1 ")]
    assert statuses == [b"200", b"405", b"404"]


def test_a_caller_that_asks_before_it_sends_is_told_to_go_on(connection):
    headers = {"Expect": "100-continue", "Content-Length": str(len(FINE))}
    connection.request("POST", "/validate", headers=headers)
    assert connection.sock.recv(100) == b"HTTP/1.1 100 Continue\r\n\r\n"
    assert status_after(connection, FINE.encode()) == 200
