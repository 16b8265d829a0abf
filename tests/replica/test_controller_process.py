import sys

from tests.cluster.builders import document
from tests.cluster.waiting import wait_for
from webhook import bundled
from webhook.install.certificates import issue
from webhook.sandbox.process import LOOPBACK
from webhook.sandbox.replica import GPUWARDEN, Replica

# `gpuwarden serve`, with a controller whose plan takes twice as long as its Lease lasts.
_SERVE = """
import threading, time
from webhook.cli.main import main
from webhook.cluster.api import Api
from webhook.cluster.lease import Lease
from webhook.replica.processes import Processes

def controller(self, stopping):
    lease = Lease(Api.connect(self.options.kubeconfig), self.options.namespace, seconds=3).start()
    term = lease.wait()
    def plan():
        until = time.monotonic() + 6
        while time.monotonic() < until:
            pass
        print("still leading:", lease.held(term))
    threading.Thread(target=plan).start()
    stopping.wait()

Processes.controller = controller
main()
"""


def test_a_plan_that_takes_longer_than_the_lease_lasts_does_not_cost_it(control_plane, tmp_path):
    control_plane.api.create("/api/v1/namespaces", document("v1", "Namespace", "long-plan"))
    issue([LOOPBACK]).write(tmp_path)
    kubeconfig = control_plane.kubeconfig
    flags = ["--kubeconfig", kubeconfig, "--cert-dir", tmp_path, "--policies", bundled.POLICIES]
    replica = Replica([*flags, "--system-namespace=long-plan", "--workers=1"], tmp_path / "log")
    replica.command[: len(GPUWARDEN)] = [sys.executable, "-u", "-c", _SERVE]
    replica.start()
    try:
        wait_for(lambda: "still leading: " in replica.log.read_text(), 90, replica.log.read_text)
        assert replica.terminate() == 0
    finally:
        replica.kill()
    assert "still leading: True" in replica.log.read_text()
