"""Putting the shared cluster back as it was, between tests."""

import json
from contextlib import suppress

from tests.cluster.scene import BACKGROUND, DOCUMENTS, LEDGER
from webhook.cluster.api import ApiError
from webhook.cluster.lease import lease_path
from webhook.kube.names import NAMESPACE

# Whatever a test does to these is undone, however it was done.
_RESTORED = ["/apis/scheduling.k8s.io/v1/priorityclasses", *DOCUMENTS]
# Owners come before what they own, so that nothing is made again.
_EMPTIED = [
    *(("batch/v1", kind) for kind in ("CronJob", "Job")),
    *(("apps/v1", kind) for kind in ("Deployment", "StatefulSet", "DaemonSet", "ReplicaSet")),
    ("v1", "ReplicationController"),
    ("policy/v1", "PodDisruptionBudget"),
]


class Snapshot:
    def __init__(self, installation):
        self.installation, self.api = installation, installation.plane.api
        self._replicas = list(installation.replicas)
        self._objects = {path: _by_name(self.api, path) for path in _RESTORED}

    def restore(self, cluster):
        self._cluster = cluster
        for replica in [each for each in self.installation.replicas if each not in self._replicas]:
            self.installation.remove_replica(replica)
        if not any(replica.running for replica in self._replicas):  # Spares a wait for its end.
            self.api.patch(lease_path(NAMESPACE), {"spec": {"holderIdentity": None}})
        for replica in self._replicas:
            if not replica.running:
                replica.start()
                replica.wait_ready()
        self.installation.balancer.ports = [replica.port for replica in self._replicas]
        for path in reversed(cluster.created):
            self._remove(path)
        self._cluster.wait_for(self._remove_pods)
        self._remove("/api/v1/nodes")
        self._clear_ledger()
        self._cluster.wait_for(lambda: min(self._put_back(*each) for each in self._objects.items()))
        self._cluster.wait_for_policies()

    def _remove(self, path, body=None):
        try:
            self.api.delete(path, body or BACKGROUND, timeout=60)
        except ApiError as error:
            if error.status != 404:
                raise

    def _remove_pods(self):
        """True once there was nothing left to remove."""
        clean = True
        for api_version, kind in [*_EMPTIED, ("v1", "Pod")]:
            listed = self.api.list(self.api.resource_path(api_version, kind), metadata_only=True)
            found = [item["metadata"] for item in listed]
            for namespace in {metadata["namespace"] for metadata in found}:
                clean = False
                options = BACKGROUND | {"gracePeriodSeconds": 0}
                self._remove(self.api.resource_path(api_version, kind, namespace), options)
            for metadata in found:
                if metadata.get("finalizers") and metadata.get("deletionTimestamp"):
                    path = self._cluster.path(
                        metadata["name"], metadata["namespace"], kind, api_version
                    )
                    with suppress(ApiError):
                        self.api.patch(path, {"metadata": {"finalizers": None}})
        return clean

    def _clear_ledger(self):
        """A reservation whose pod never came would hold quota far into the next test."""

        def cleared():
            ledger = self._cluster.ledger()
            if ledger and ledger["pending"]:
                # Deleting it would not do: the leader carries reservations into the new one.
                emptied = json.dumps(ledger | {"pending": {}})
                self.api.patch(LEDGER, {"data": {"ledger.json": emptied}})
            return ledger and not ledger["pending"] and not ledger["settled"]

        self._cluster.wait_for(cleared)

    def _put_back(self, path, wanted):
        """True if all was as wanted. The webhook may refuse a step until others are done."""
        present = _by_name(self.api, path)
        for name in present.keys() | wanted.keys():
            with suppress(ApiError):
                if name not in wanted:
                    self.api.delete(f"{path}/{name}")
                elif name not in present:
                    self.api.create(path, wanted[name])
                elif present[name].get("value") != wanted[name].get("value"):
                    self.api.delete(f"{path}/{name}")
                elif present[name] != wanted[name]:
                    self._cluster.replace(f"{path}/{name}", wanted[name])
        return present == wanted


def _by_name(api, path):
    return {
        item["metadata"]["name"]: {key: value for key, value in item.items() if key != "status"}
        | {"metadata": {"name": item["metadata"]["name"]}}
        for item in api.list(path)
    }
