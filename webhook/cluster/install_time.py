"""When gpuwarden first ran in this cluster. Pods from before then are never evicted."""

from typing import Literal

import msgspec

from webhook.cluster.api import Api
from webhook.cluster.configmap_store import ConfigMapStore, configmaps_path
from webhook.cluster.lease import lease_path
from webhook.kube.meta import Object

# Replicas create these, so none is older than the first start.
_CONFIGMAPS = {f"gpuwarden-{each}" for each in ("seeded", "ledger", "status", "usage", "install")}


class InstallTime(msgspec.Struct, frozen=True, kw_only=True, rename="camel"):
    version: Literal[1]
    installed_at: str  # by the API server's clock, like a pod's creationTimestamp


def install_store(api: Api, namespace: str) -> ConfigMapStore[InstallTime]:
    return ConfigMapStore(api, namespace, "install", InstallTime)


def installed_at(api: Api, namespace: str) -> str:
    """If it is not stored yet, stores the creation time of our oldest object."""
    store = install_store(api, namespace)
    if stored := store.read():
        return stored.installed_at
    listed = api.list(configmaps_path(namespace), Object, metadata_only=True)
    ours = [each for each in listed if each.metadata.name in _CONFIGMAPS]
    ours.append(api.get(lease_path(namespace), Object))
    oldest = min(each.metadata.creation_timestamp or "" for each in ours)
    store.write(InstallTime(version=1, installed_at=oldest))
    return oldest
