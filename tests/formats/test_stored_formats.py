"""What users have stored opens whole. A sample here is never edited: a new version gets a new one.

The ledger, the documents and the audit log have theirs checked beside their other tests.
"""

import gzip
import json
from pathlib import Path

import msgspec
import pytest
import yaml

from webhook.cluster.configmap_store import ConfigMap, detail_store, status_store, usage_store
from webhook.cluster.install_time import install_store
from webhook.offline.simulation.scenario import load_setup

HERE = Path(__file__).parent


def holds(whole, part):
    if isinstance(part, dict):
        return all(key in whole and holds(whole[key], each) for key, each in part.items())
    if isinstance(part, list):
        return len(whole) == len(part) and all(map(holds, whole, part))
    return whole == part


@pytest.mark.parametrize(
    ("name", "version", "store"),
    [
        ("usage", 1, usage_store),
        ("usage", 2, usage_store),
        ("status", 1, status_store),
        ("status", 2, status_store),
        ("install", 1, install_store),
    ],
)
def test_the_leaders_config_maps(name, version, store):
    text = (HERE / f"{name}-v{version}.json").read_text()
    opened = store(None, "any").opened(ConfigMap({f"{name}.json": text}))
    assert holds(msgspec.to_builtins(opened), json.loads(text))


def test_the_detail_which_is_gzipped():
    text = (HERE / "detail-v1.json").read_bytes()
    stored = ConfigMap(binary_data={"detail.json.gz": gzip.compress(text)})
    assert msgspec.to_builtins(detail_store(None, "any").opened(stored)) == json.loads(text)


def test_a_scenario():
    path = HERE / "scenario-v1.yaml"
    opened = msgspec.to_builtins(load_setup(path, None).scenario)
    assert holds(opened, yaml.safe_load(path.read_text())["spec"])
