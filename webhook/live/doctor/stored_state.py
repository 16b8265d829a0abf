"""Checks that this release knows the version of everything that is stored."""

import re
from collections.abc import Iterator

from webhook.accounting.segment import StoredSegment
from webhook.cluster.configmap_store import ConfigMap
from webhook.cluster.install_time import InstallTime
from webhook.cluster.versions import unknown_version
from webhook.live.doctor.context import DoctorContext
from webhook.live.doctor.findings import DoctorFinding, error, ok
from webhook.quota.history import History
from webhook.quota.ledger import Ledger
from webhook.quota.status import ClusterDetail, ClusterStatus

# The ConfigMap gpuwarden-SUBJECT, or gpuwarden-SUBJECT-N, holds its type under SUBJECT.json.
_TYPES = {
    "accounting": StoredSegment,
    "detail": ClusterDetail,
    "install": InstallTime,
    "ledger": Ledger,
    "status": ClusterStatus,
    "usage": History,
}


def versions(context: DoctorContext) -> Iterator[DoctorFinding]:
    path = f"/api/v1/namespaces/{context.namespace}/configmaps"
    for config_map in context.api.list(path, ConfigMap):
        name = config_map.metadata.name
        subject = re.sub("^gpuwarden-|-[0-9]+$", "", name)
        text = config_map.text(f"{subject}.json")
        if subject in _TYPES and (version := unknown_version(text, _TYPES[subject])):
            yield error(
                f"ConfigMap {name} has version {version}, which this release does not know. "
                "Its replicas neither use nor overwrite it",
                "Finish the upgrade, and run the newer `gpuwarden doctor`. After a rollback, give "
                f"up its contents: kubectl -n {context.namespace} delete configmap {name}",
            )
    yield ok("this release knows the version of all stored state")
