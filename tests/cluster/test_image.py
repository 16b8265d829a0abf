"""The built image, as the chart runs it. `make test-image` builds it and runs this."""

import os
import signal
import subprocess
from pathlib import Path

import pytest

from tests.cluster.builders import node, pod
from tests.cluster.helm import Release, run_uninstall_hook
from tests.cluster.scene import refusal
from tests.cluster.waiting import wait_for
from tests.container import USER, Image, in_container
from webhook.install.registration import REGISTRATIONS
from webhook.kube.names import NAMESPACE
from webhook.sandbox.balancer import Balancer
from webhook.sandbox.replica import GPUWARDEN, Replica

ARCHIVE = os.environ.get("GPUWARDEN_IMAGE_ARCHIVE")
PODS = "/api/v1/namespaces/default/pods"


@pytest.mark.skipif(not ARCHIVE, reason="run by `make test-image`")
@pytest.mark.timeout(400)
def test_the_image_serves_and_uninstalls_on_a_read_only_root(tool, bwrap, new_plane, tmp_path):
    image = Image.of_archive(ARCHIVE, tmp_path / "root")
    with new_plane() as plane, Release(tool("helm"), plane) as release:
        api = plane.api
        plane.install([node("cpu-1"), node("gpu-1", 8)])
        release.upgrade()
        spec = release.get("apps/v1", "Deployment")["spec"]["template"]["spec"]
        replica = Replica(spec["containers"][0]["args"][1:], tmp_path / "gpuwarden.log")
        container = in_container(bwrap, image, plane, NAMESPACE, spec, tmp_path / "server")
        replica.command[: len(GPUWARDEN)] = container
        service = Balancer(release.get("v1", "Service")["spec"]["clusterIP"], release.port)
        release.callback(service.close)
        release.callback(replica.kill)
        replica.start()
        replica.wait_ready()
        service.ports.append(replica.port)

        wait_for(lambda: "asks for 9 GPUs" in refusal(api.create, PODS, pod("big", gpus=9)))
        api.create(PODS, pod("serving", gpus=1, priority="inference"))
        wait_for(lambda: api.get(f"{PODS}/serving")["status"]["phase"] == "Running")
        assert 'decision="denied"' in replica.get("/metrics")[1]

        master = Path(f"/proc/{replica.pid}/task/{replica.pid}/children").read_text()
        os.kill(int(master), signal.SIGTERM)
        wait_for(lambda: not replica.running)
        assert replica.terminate() == 0
        assert "Traceback" not in replica.log.read_text()
        owners = {each.stat().st_uid for each in (tmp_path / "server" / "audit").iterdir()}
        assert owners == {os.geteuid() or USER}

        with subprocess.Popen(release.command("uninstall", "gpuwarden")) as helm:
            try:
                said = run_uninstall_hook(bwrap, image, plane, tmp_path / "hook")
                assert "Removed the webhooks." in said
                assert helm.wait(60) == 0
            finally:
                helm.kill()
        assert not any(api.find(f"{path}/gpuwarden") for path in REGISTRATIONS)
