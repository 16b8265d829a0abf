"""Looking at the gate from a test."""

import subprocess
from collections import defaultdict
from contextlib import contextmanager

from tests.cluster.builders import pod
from webhook.cluster.api import ApiError
from webhook.kube.names import RELEASED_CONDITION
from webhook.sandbox.replica import GPUWARDEN

_REGISTRATIONS = [
    f"/apis/admissionregistration.k8s.io/v1/{phase}webhookconfigurations/gpuwarden"
    for phase in ("mutating", "validating")
]


def condition(cluster, name, kind=RELEASED_CONDITION):
    conditions = cluster.pod(name)["status"].get("conditions", [])
    return next((each for each in conditions if each["type"] == kind), defaultdict(str))


def wait_held(cluster, name, reason, saying=""):
    """The message."""

    def has_reason():
        found = condition(cluster, name)
        return found["reason"] == reason and saying in found["message"] and found["message"]

    return cluster.wait_for(has_reason)


def run_command(*arguments):
    return subprocess.run([*GPUWARDEN, *arguments], capture_output=True, text=True)


def gpuwarden(cluster, *arguments, status=0):
    done = run_command(*arguments, "--kubeconfig", cluster.kubeconfig)
    assert status in (done.returncode, None), done.stderr
    return done


@contextmanager
def unregistered(cluster):
    """The API server does not call us, as before the install."""

    def phases():
        """Whether a pod is mutated, and whether one is validated."""
        gated = "schedulingGates" in cluster.apply(pod("probe", 1), dry_run=True)["spec"]
        try:
            cluster.apply(pod("probe", 1, queue="no-such-queue"), dry_run=True)
        except ApiError:
            return gated, True
        return gated, False

    def settled(wanted):
        try:
            return phases() == (wanted, wanted)
        except ApiError:
            return False

    hooks = {path: cluster.api.get(path)["webhooks"] for path in _REGISTRATIONS}
    try:
        for path in hooks:
            cluster.api.patch(path, {"webhooks": None})
        cluster.wait_for(lambda: settled(False))
        yield
    finally:
        for path, webhooks in hooks.items():
            cluster.api.patch(path, {"webhooks": webhooks})
        cluster.wait_for(lambda: settled(True))
