import pytest

from webhook.sandbox.tools import VERSION, VERSION_VARIABLE, MissingToolError, tool


def program(path, script=""):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{script}\n")
    path.chmod(0o755)
    return path


@pytest.fixture(autouse=True)
def _bare_machine(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path / "path"))
    monkeypatch.setenv("KUBEBUILDER_ASSETS", str(tmp_path / "assets"))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.delenv(VERSION_VARIABLE, raising=False)


def test_assets_come_before_path_and_path_before_the_cache(tmp_path):
    for folder in (f"gpuwarden/tools-{VERSION}/bin", "path", "assets"):
        newest = program(tmp_path / folder / "etcd")
        assert tool("etcd") == newest


def test_a_chosen_version_brings_its_own_server_and_kubectl(tmp_path, monkeypatch):
    monkeypatch.setenv(VERSION_VARIABLE, "v1.30.1")
    for name in ("kube-apiserver", "kubectl"):
        program(tmp_path / "path" / name)
        cached = program(tmp_path / "gpuwarden/tools-1.30.1/bin" / name)
        assert tool(name) == cached


def test_a_missing_tool_says_how_to_get_it(tmp_path):
    with pytest.raises(MissingToolError, match="micromamba, mamba or conda"):
        tool("etcd")
    program(tmp_path / "path" / "conda", "echo no network >&2; exit 1")
    with pytest.raises(MissingToolError, match=r"conda could not fetch etcd.*no network"):
        tool("etcd")
