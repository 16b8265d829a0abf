"""What a kubeconfig says is honoured, or refused with the cause."""

import json

import pytest

from tests.cluster.proxy import Proxy, edited_kubeconfig
from webhook.cluster.api import Api, ApiError
from webhook.errors import InputError
from webhook.install.certificates import issue
from webhook.sandbox.process import LOOPBACK, free_port

EXEC_VERSION = "client.authentication.k8s.io/v1"


@pytest.fixture
def token(control_plane):
    return json.loads(control_plane.kubeconfig.read_text())["users"][0]["user"]["token"]


@pytest.fixture
def connect(control_plane, tmp_path):
    def opened(**changes):
        return Api.connect(
            edited_kubeconfig(control_plane.kubeconfig, tmp_path / "config", **changes)
        )

    return opened


@pytest.fixture
def plugin(tmp_path):
    """Writes a script beside the kubeconfig, and returns a user that runs it."""

    def write(script):
        (tmp_path / "plugin").write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / "plugin").chmod(0o700)
        return {"exec": {"apiVersion": EXEC_VERSION, "command": "./plugin"}}

    return write


def printing(**status):
    credential = {"apiVersion": EXEC_VERSION, "kind": "ExecCredential", "status": status}
    return f"cat <<'END'\n{json.dumps(credential)}\nEND"


def test_impersonation_is_honoured_in_full(connect, token):
    extra = {"example.com/scopes": ["read", "write"]}
    identity = {"as": "zoë", "as-uid": "7", "as-groups": ["a", "b,c"], "as-user-extra": extra}
    api = connect(user={"token": token, **identity})
    review = {"apiVersion": "authentication.k8s.io/v1", "kind": "SelfSubjectReview"}
    seen = api.create("/apis/authentication.k8s.io/v1/selfsubjectreviews", review)
    groups = ["a", "b,c", "system:authenticated"]
    expected = {"username": "zoë", "uid": "7", "groups": groups, "extra": extra}
    assert seen["status"]["userInfo"] == expected
    with pytest.raises(ApiError, match="forbidden"):
        api.get("/api/v1/pods")


def test_an_exec_plugin_runs_again_when_its_token_expires(connect, plugin, token):
    api = connect(user=plugin(printing(token="expired")))
    plugin("echo 'please log in' >&2; exit 3")
    with pytest.raises(ApiError, match=r"Unauthorized.*returned 3\. please log in"):
        api.username()
    plugin(printing(token=token))
    assert api.username() == "admin"


def test_an_exec_plugin_may_give_a_certificate(connect, plugin, token):
    identity = issue(["someone"])
    pair = {"clientCertificateData": identity.certificate.decode(), "clientKeyData": "no key"}
    with pytest.raises(InputError, match="cannot read the certificates"):
        connect(user=plugin(printing(**pair)))
    pair["clientKeyData"] = identity.key.decode()
    assert connect(user=plugin(printing(token=token, **pair))).username() == "admin"


@pytest.mark.parametrize(
    ("script", "cause"),
    [
        ("echo 'your session has ended' >&2; exit 1", "your session has ended"),
        ("echo s3cret", "failed to decode"),
        (printing(), "neither a token nor a certificate"),
        (printing(clientCertificateData="s3cret"), "neither a token nor a certificate"),
    ],
)
def test_an_exec_plugin_that_fails_is_not_taken_for_anonymous(connect, plugin, script, cause):
    with pytest.raises(InputError, match=rf"exec plugin \./plugin failed.*{cause}") as refusal:
        connect(user=plugin(script))
    assert "s3cret" not in str(refusal.value)


@pytest.mark.parametrize(
    ("user", "cause"),
    [
        (
            {"exec": {"apiVersion": EXEC_VERSION, "command": "./none", "installHint": "Ask IT"}},
            "No such file.*Ask IT",
        ),
        ({"auth-provider": {"name": "made-up"}}, "auth-provider made-up"),
        ({"auth-provider": {"name": "oidc"}}, "auth-provider gave no token"),
        ({"tokenFile": "/dev/null"}, "tokenFile gave no token"),
        ({"token": "s3cret\nmore"}, "line break"),
        ({"token": "s3cret", "as-groups": ["a"]}, "no `as`"),
        ({"token": "s3cret", "as": "a", "as-groups": "b"}, "as-groups"),
        ({"token": "s3cret", "as": "a\nb"}, "control character"),
    ],
)
def test_a_user_that_cannot_be_honoured_is_refused(connect, user, cause):
    with pytest.raises(InputError, match=cause) as refusal:
        connect(user=user)
    assert "s3cret" not in str(refusal.value)


def test_a_misplaced_token_is_not_quoted(control_plane, tmp_path):
    config = json.loads(control_plane.kubeconfig.read_text())
    config["users"][0] = {"name": config["users"][0]["name"], "token": "s3cret"}
    (tmp_path / "config").write_text(json.dumps(config))
    with pytest.raises(InputError, match="Expected key user in users") as refusal:
        Api.connect(tmp_path / "config")
    assert "s3cret" not in str(refusal.value)


def test_a_token_file_may_end_with_a_line_break(connect, token, tmp_path):
    (tmp_path / "token").write_bytes(f"{token}\r\n".encode())
    assert connect(user={"tokenFile": "token"}).username() == "admin"


def test_an_http_proxy_is_used_with_its_password(connect, control_plane, monkeypatch):
    for name in ("no_proxy", "NO_PROXY"):  # kubectl applies these to the environment's proxy only.
        monkeypatch.setenv(name, LOOPBACK)
    with Proxy(control_plane) as proxy:
        assert connect(proxy_url=f"http://me:p%40ss@{proxy.address}").username() == "admin"
    assert proxy.logins == [b"me:p@ss"]


@pytest.mark.parametrize("scheme", ["socks5", "socks5h", "ftp"])
def test_any_other_proxy_is_refused(connect, scheme):
    with pytest.raises(InputError, match=f"{scheme} proxy.*kubectl proxy") as refusal:
        connect(proxy_url=f"{scheme}://me:s3cret@{LOOPBACK}:{free_port()}")
    assert "s3cret" not in str(refusal.value)


def test_the_first_current_context_of_several_files_wins(control_plane, tmp_path, monkeypatch):
    (tmp_path / "later").write_text("current-context: another")
    monkeypatch.setenv("KUBECONFIG", f"{control_plane.kubeconfig}:{tmp_path / 'later'}")
    assert Api.connect().username() == "admin"
