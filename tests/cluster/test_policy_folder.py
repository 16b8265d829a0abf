"""A policy folder reloads by itself. No control plane is needed."""

import pytest

from tests.cluster.waiting import wait_for
from tests.policy.documents import gpu_queue
from webhook import metrics
from webhook.cluster.policies import FolderPolicies
from webhook.errors import InputError
from webhook.policy.loading import load_folder


@pytest.fixture
def follow(tmp_path):
    sources = []

    def start(**options):
        sources.append(FolderPolicies(tmp_path, **options))
        return sources[-1].start()

    yield start
    for source in sources:
        source.stop()


def quota(source):
    return source.current.queues.get("default").quota.gpu // 1000


def test_a_bad_edit_keeps_the_last_good_set_and_says_so(tmp_path, follow, caplog, monkeypatch):
    loads = []
    monkeypatch.setattr(metrics, "count_policy_load", lambda failed: loads.append(failed))
    file = tmp_path / "queues.yaml"
    file.write_text(gpu_queue("default", "quota: 1"))
    source = follow()

    # Of another size, since two writes within one clock tick get the same time.
    file.write_text(gpu_queue("default", "qouta: 20"))
    wait_for(lambda: loads == [False, True])
    assert quota(source) == 1
    assert "queues.yaml:1: spec.resources.gpu.qouta" in caplog.text

    file.write_text(gpu_queue("default", "quota: 3"))
    wait_for(lambda: quota(source) == 3)
    assert loads == [False, True, False]


def test_a_config_maps_symlink_swap_is_seen(tmp_path, follow):
    for version in (1, 2):
        (tmp_path / f"..{version}").mkdir()
        (tmp_path / f"..{version}/q.yaml").write_text(gpu_queue("default", f"quota: {version}"))
    (tmp_path / "..data").symlink_to("..1")
    (tmp_path / "q.yaml").symlink_to("..data/q.yaml")
    changes = []
    source = follow(on_change=lambda: changes.append(1))
    assert quota(source) == 1

    (tmp_path / "..new").symlink_to("..2")
    (tmp_path / "..new").replace(tmp_path / "..data")
    wait_for(lambda: len(changes) == 2)
    assert quota(source) == 2


def test_a_broken_folder_stops_a_start_unless_there_is_a_fallback(tmp_path, follow):
    (tmp_path / "q.yaml").write_text("a: [")
    with pytest.raises(InputError):
        follow()
    assert quota(follow(fallback=load_folder(None))) == 4
