import json
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import msgspec
import pytest

from tests.cluster.builders import document, stand_in_crd
from tests.cluster.proxy import edited_kubeconfig
from tests.cluster.waiting import wait_for
from webhook.cluster.api import Api, ApiError
from webhook.errors import InputError
from webhook.install.certificates import issue
from webhook.sandbox.process import free_port

MAPS = "/api/v1/namespaces/default/configmaps"


class Map(msgspec.Struct):
    data: dict[str, str]


@pytest.fixture
def api(control_plane):
    yield control_plane.api
    control_plane.api.delete(MAPS, params={"labelSelector": "test=api"})


def config_map(name, **data):
    return document("v1", "ConfigMap", name, labels={"test": "api"}, data=data)


def test_objects_are_written_and_read_as_the_callers_type(api):
    api.create(MAPS, config_map("one", a="1"))
    api.patch(f"{MAPS}/one", {"data": {"b": "2"}})
    assert api.get(f"{MAPS}/one", Map) == Map({"a": "1", "b": "2"})
    assert "data" not in api.get(f"{MAPS}/one", metadata_only=True)
    api.delete(f"{MAPS}/one")
    assert api.find(f"{MAPS}/one") is None


def test_a_stale_write_is_a_conflict(api):
    first = api.create(MAPS, config_map("raced"))
    api.replace(f"{MAPS}/raced", first | {"data": {"by": "the winner"}})
    with pytest.raises(ApiError) as refusal:
        api.replace(f"{MAPS}/raced", first | {"data": {"by": "the loser"}})
    assert (refusal.value.status, refusal.value.reason) == (409, "Conflict")


@pytest.mark.parametrize("metadata_only", [False, True])
def test_a_list_goes_through_every_page(api, metadata_only):
    for number in range(5):
        api.create(MAPS, config_map(f"page-{number}", a="1"))
    params = {"labelSelector": "test=api", "limit": 2}
    listed = list(api.list(MAPS, params=params, metadata_only=metadata_only))
    assert [each["metadata"]["name"] for each in listed] == [f"page-{n}" for n in range(5)]
    assert {"data" in each for each in listed} == {not metadata_only}


def test_a_kind_is_found_as_soon_as_it_is_installed(api, control_plane):
    with pytest.raises(ApiError, match="no kind Goose"):
        api.resource_path("birds.example.com/v1", "Goose")
    control_plane.install([stand_in_crd("birds.example.com/v1", "Goose", "geese")])
    path = api.resource_path("birds.example.com/v1", "Goose", "pond", "a?b")
    assert path == "/apis/birds.example.com/v1/namespaces/pond/geese/a%3Fb"
    assert api.resource_path("v1", "Node", "ignored", "n") == "/api/v1/nodes/n"


@pytest.mark.parametrize(
    ("api_version", "name"), [("v1", ".."), ("v1", "../secrets/x"), ("../api/v1", "x"), ("", "x")]
)
def test_names_from_users_cannot_lead_to_another_path(api, api_version, name):
    with pytest.raises(ApiError) as refusal:
        api.resource_path(api_version, "Pod", "default", name)
    assert refusal.value.status == 404


def test_a_replaced_token_file_is_read_again(control_plane, tmp_path):
    token = tmp_path / "token"
    token.write_text("expired")
    user = {"tokenFile": str(token)}
    api = Api.connect(edited_kubeconfig(control_plane.kubeconfig, tmp_path / "config", user=user))
    with pytest.raises(ApiError, match="Unauthorized"):
        api.username()
    token.write_text(json.loads(control_plane.kubeconfig.read_text())["users"][0]["user"]["token"])
    assert api.username() == "admin"


def test_an_overloaded_server_is_asked_again_within_the_timeout(control_plane):
    flow = "flowcontrol.apiserver.k8s.io/v1"
    api = Api.connect(control_plane.kubeconfig_of("default", "default"))
    one_at_a_time = {"nominalConcurrencyShares": 0, "borrowingLimitPercent": 0}
    level = {"type": "Limited", "limited": one_at_a_time | {"limitResponse": {"type": "Reject"}}}
    user = {"kind": "User", "user": {"name": "system:serviceaccount:default:default"}}
    anything = {"verbs": ["*"], "apiGroups": ["*"], "resources": ["*"], "clusterScope": True}
    rule = {"subjects": [user], "resourceRules": [anything]}
    schema = {"priorityLevelConfiguration": {"name": "narrow"}, "rules": [rule]}
    control_plane.install(
        [
            document(flow, "PriorityLevelConfiguration", "narrow", spec=level),
            document(flow, "FlowSchema", "narrow", spec=schema),
        ]
    )

    def burst(**options):
        with ThreadPoolExecutor(3) as pool:
            calls = [pool.submit(api.username, **options) for _ in range(3)]
        return {call.exception().status for call in calls if call.exception()}

    assert wait_for(lambda: burst(retry_throttled=False)) == {429}
    assert wait_for(lambda: burst(timeout=0.9)) == {429}
    began = time.monotonic()
    while time.monotonic() - began < 1:  # Until a burst has had to wait for its turn.
        assert burst(timeout=60) == set()


def test_keys_inside_a_kubeconfig_are_used_and_left_in_no_file(
    control_plane, tmp_path, monkeypatch
):
    config = json.loads(control_plane.kubeconfig.read_text())
    cluster, client = config["clusters"][0]["cluster"], issue(["someone"])
    cluster["certificate-authority-data"] = Path(cluster.pop("certificate-authority")).read_bytes()
    inline = {"client-certificate-data": client.certificate, "client-key-data": client.key}
    config["users"][0]["user"] |= inline
    (tmp_path / "config").write_bytes(msgspec.json.encode(config))
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    assert [Api.connect(tmp_path / "config").username() for _ in range(2)] == ["admin"] * 2
    assert [path.name for path in tmp_path.iterdir()] == ["config"]


def test_no_answer_is_status_zero_and_names_the_server(control_plane, tmp_path):
    server = f"https://127.0.0.1:{free_port()}"
    api = Api.connect(
        edited_kubeconfig(control_plane.kubeconfig, tmp_path / "config", server=server)
    )
    with pytest.raises(ApiError, match=server) as refusal:
        api.get("/version")
    assert refusal.value.status == 0


@pytest.mark.parametrize("text", [None, "", "[1, 2]", "token: s3cret: {", "clusters: 3"])
def test_an_unusable_kubeconfig_is_bad_input_and_is_not_quoted(tmp_path, text):
    path = tmp_path / "config"
    if text is not None:
        path.write_text(text)
    with pytest.raises(InputError, match=str(path)) as refusal:
        Api.connect(path)
    assert "s3cret" not in str(refusal.value)
