"""What gpuwarden keeps in ConfigMaps, across deletions and releases."""

import gzip
import json

import pytest

from tests.cluster.builders import document, pod, queue, settings
from tests.cluster.scene import LEDGER
from webhook.cluster.configmap_store import ConfigMap, detail_store, status_store, usage_store
from webhook.cluster.install_time import InstallTime, install_store, installed_at
from webhook.cluster.lease import lease_path
from webhook.kube.names import NAMESPACE

STORES = {
    "usage": usage_store,
    "status": status_store,
    "detail": detail_store,
    "install": install_store,
}


@pytest.mark.parametrize("subject", STORES)
def test_an_unknown_version_is_never_overwritten_but_damage_is(cluster, caplog, subject):
    store, key = STORES[subject](cluster.api, cluster.namespace), f"{subject}.json"
    path = cluster.path(f"gpuwarden-{subject}", kind="ConfigMap")
    gzipped = subject == "detail"

    def stored():
        found = cluster.api.get(path, ConfigMap)
        return json.loads(
            gzip.decompress(found.binary_data[f"{key}.gz"]) if gzipped else found.data[key]
        )

    def after_a_write_over(text):
        packed = {"binaryData": {f"{key}.gz": gzip.compress(text.encode())}}
        cluster.api.patch(path, packed if gzipped else {"data": {key: text}})
        store.write({"version": 1, "n": 2})
        return stored()

    store.write({"version": 1, "n": 1})
    for _ in range(2):
        assert after_a_write_over('{"version": 99}') == {"version": 99}
    assert store.read() is None
    assert caplog.text.count(f"gpuwarden-{subject} has version 99") == 1
    assert after_a_write_over("{damaged") == {"version": 1, "n": 2}
    cluster.api.delete(path)
    store.write({"version": 1, "n": 3})
    assert stored()["n"] == 3


@pytest.mark.soak
def test_a_replica_leaves_a_later_releases_ledger_alone_and_says_why(cluster):
    cluster.add_node("node", 8)
    cluster.api.patch(LEDGER, {"data": {"ledger.json": '{"version": 3}'}})
    try:
        denial = cluster.denial(pod("guaranteed", 1, priority="build"))
        cluster.apply(pod("borrower", 1))
        cluster.wait_running("borrower")
        assert cluster.ledger() == {"version": 3}
    finally:
        cluster.api.delete(LEDGER)
    assert "gpuwarden-ledger has version 3" in denial
    assert "gpuwarden-ledger has version 3" in cluster.installation.replicas[0].log.read_text()
    cluster.apply(pod("guaranteed", 1, priority="build"))


def test_an_existing_installs_time_is_that_of_its_oldest_object(cluster):
    def created(body):
        return cluster.apply(body)["metadata"]["creationTimestamp"]

    def next_second(after):
        probe = document("v1", "ConfigMap", "probe")
        cluster.wait_for(
            lambda: cluster.apply(probe, dry_run=True)["metadata"]["creationTimestamp"] > after
        )

    next_second(created(document("v1", "ConfigMap", "not-ours")))
    next_second(seeded := created(document("v1", "ConfigMap", "gpuwarden-seeded")))
    created(document("coordination.k8s.io/v1", "Lease", "gpuwarden"))
    assert installed_at(cluster.api, cluster.namespace) == seeded
    cluster.delete("gpuwarden-seeded", kind="ConfigMap")
    assert installed_at(cluster.api, cluster.namespace) == seeded
    stored = install_store(cluster.api, cluster.namespace).read()
    assert stored == InstallTime(version=1, installed_at=seeded)


def test_a_borrower_can_still_be_reclaimed_after_the_lease_is_deleted(cluster):
    cluster.add_node("node", 2)
    cluster.apply(settings(reclaim={"minRuntime": "0s"}))
    cluster.apply(queue("owner", 2), queue("guest", 0), pod("borrower", 2, queue="guest"))
    started = cluster.wait_running("borrower")["metadata"]["creationTimestamp"]
    probe = pod("probe")
    cluster.wait_for(
        lambda: cluster.apply(probe, dry_run=True)["metadata"]["creationTimestamp"] > started
    )
    (replica,) = cluster.installation.replicas
    replica.terminate()
    cluster.api.delete(lease_path(NAMESPACE))
    replica.start()
    replica.wait_ready()
    cluster.apply(pod("owner", 2, queue="owner"))
    cluster.wait_running("owner")
    cluster.wait_for(lambda: cluster.evicted() == ["borrower"])
