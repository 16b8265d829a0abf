"""Who leads."""

import re

from webhook.cluster.lease import lease_path
from webhook.kube.names import NAMESPACE


def holder(cluster):
    return cluster.api.get(lease_path(NAMESPACE))["spec"].get("holderIdentity")


def leader(cluster):
    """Its replica, and the id of its process."""
    announcement = rf" (\d+) \S+ leading as {cluster.wait_for(lambda: holder(cluster))}"
    for replica in cluster.installation.replicas:
        if found := re.search(announcement, replica.log.read_text()):
            return replica, int(found[1])
    raise AssertionError("no replica says that it leads")
