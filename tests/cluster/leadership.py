"""Who leads."""

import re

from webhook.cluster.lease import lease_path
from webhook.kube.names import NAMESPACE


def holder(cluster):
    return cluster.api.get(lease_path(NAMESPACE))["spec"].get("holderIdentity")


def leader(cluster):
    """Its replica, and the id of its process."""

    def announced():
        identity = holder(cluster)
        for replica in cluster.installation.replicas if identity else ():
            if found := re.search(rf" (\d+) \S+ leading as {identity}", replica.log.read_text()):
                return replica, int(found[1])
        return None

    return cluster.wait_for(announced)
