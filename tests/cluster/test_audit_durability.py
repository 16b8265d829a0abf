"""No denial that a client saw is lost, whatever happens to the process or the disk."""

import json
import re
import resource
import signal
import ssl
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from http.client import HTTPException, HTTPSConnection
from itertools import islice
from pathlib import Path

import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.audit.records import KEY, audit
from tests.cluster.builders import pod
from webhook.sandbox.process import LOOPBACK

__all__ = ["audit"]


def denials(cluster, replica):
    """The record id of one denial after another, on a connection of their own."""
    request = {
        "uid": "1",
        "kind": {"version": "v1", "kind": "Pod"},
        "namespace": cluster.namespace,
        "object": pod("big", 4),
    }
    body = json.dumps({"apiVersion": "admission.k8s.io/v1", "request": request})
    context = ssl.create_default_context(cafile=cluster.installation.cert_dir / "ca.crt")
    with closing(HTTPSConnection(LOOPBACK, replica.port, context=context, timeout=30)) as link:
        while True:
            link.request("POST", "/validate", body, {"Content-Type": "application/json"})
            response = json.loads(link.getresponse().read())["response"]
            assert not response["allowed"]
            yield re.search(r"\[record (\w+)\]", response["status"]["message"])[1]


def deny(cluster, replica, times):
    with closing(denials(cluster, replica)) as ids:
        return list(islice(ids, times))


def total(replica, name, **labels):
    families = text_string_to_metric_families(replica.get("/metrics")[1])
    samples = [each for family in families for each in family.samples if each.name == name]
    return sum(each.value for each in samples if each.labels.items() >= labels.items())


def workers(replica):
    return map(int, Path(f"/proc/{replica.pid}/task/{replica.pid}/children").read_text().split())


def test_kill_under_load_loses_no_denial_of_replicas_that_share_a_folder(cluster, tmp_path, audit):
    folder, key = tmp_path / "audit", tmp_path / "key"
    key.write_bytes(KEY)
    flags = [f"--audit-dir={folder}", f"--audit-key-file={key}"]
    replicas = [cluster.add_replica(workers, flags) for workers in (2, 1)]
    seen = []

    def load(replica):
        with suppress(OSError, HTTPException):
            for identifier in denials(cluster, replica):
                seen.append(identifier)

    with ThreadPoolExecutor(12) as pool:
        clients = [pool.submit(load, replica) for replica in replicas * 6]
        try:
            cluster.wait_for(lambda: len(seen) > 1000 and len(list(folder.iterdir())) > 1)
        finally:
            for replica in replicas:
                replica.signal_all(signal.SIGKILL)
    assert [client.exception() for client in clients] == [None] * 12
    for sources in ([folder], [replica.log for replica in replicas]):
        assert set(seen) <= {each["id"] for each in audit("list", *sources, "-o", "json").json}
    logs = [replica.log for replica in replicas]
    assert audit("verify", folder, *logs, "--key-file", key).code == 0


def test_metrics_add_up_over_workers_and_a_clean_stop_finishes_the_files(cluster, tmp_path):
    replica = cluster.add_replica(2, [f"--audit-dir={tmp_path}"])
    sent = []

    def both_workers_have_answered():
        with ThreadPoolExecutor(8) as pool:
            sent.extend(pool.map(lambda _: deny(cluster, replica, 5), range(8)))
        return len(list(tmp_path.iterdir())) == 2

    cluster.wait_for(both_workers_have_answered)
    labels = {"route": "/validate", "decision": "denied"}
    assert total(replica, "gpuwarden_requests_total", **labels) == 5 * len(sent)
    assert total(replica, "gpuwarden_violations_total", rule="shipped/max-gpus") == 5 * len(sent)
    assert total(replica, "gpuwarden_certificate_expiry_timestamp_seconds") > 0
    cluster.installation.remove_replica(replica)
    lasts = [re.search(r"-(\d{9})\.jsonl", path.name) for path in tmp_path.iterdir()]
    assert sum(int(last[1]) for last in lasts) == 5 * len(sent)


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="limits another process's files")
def test_full_disk_still_denies_and_is_counted_and_leaves_a_gap(cluster, tmp_path, audit):
    replica = cluster.add_replica(1, [f"--audit-dir={tmp_path}"])
    deny(cluster, replica, 100)

    def allow_files_of(size):
        for pid in workers(replica):
            resource.prlimit(pid, resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))

    allow_files_of(next(tmp_path.iterdir()).stat().st_size + 10)
    assert len(deny(cluster, replica, 20)) == 20
    assert total(replica, "gpuwarden_audit_failures_total", place="file") == 20
    allow_files_of(resource.RLIM_INFINITY)
    deny(cluster, replica, 1)
    assert "records 101 to 120 are missing" in audit("verify", tmp_path).out
