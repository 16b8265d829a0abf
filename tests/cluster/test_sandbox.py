import os
import signal
import subprocess
from pathlib import Path

import pytest

from tests.cluster.builders import pod
from tests.cluster.waiting import wait_for
from webhook.cluster.api import Api, ApiError
from webhook.sandbox.replica import GPUWARDEN

PODS = "/api/v1/namespaces/default/pods"


@pytest.mark.usefixtures("new_plane")
def test_the_sandbox_runs_a_gpu_pod_on_mixed_nodes_and_leaves_nothing_after_ctrl_c(tmp_path):
    environment = os.environ | {"TMPDIR": str(tmp_path)}
    command = [*GPUWARDEN, "sandbox", "--mixed"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=environment) as sandbox:
        try:
            line = sandbox.stdout.readline().strip()
            api = Api.connect(Path(line.removeprefix("export KUBECONFIG=")))
            assert api.create(PODS, pod("first", gpus=8))["spec"]["priorityClassName"] == "train"
            wait_for(lambda: api.get(f"{PODS}/first")["status"]["phase"] == "Running")
        finally:
            sandbox.send_signal(signal.SIGINT)
        assert sandbox.wait(30) == 0
    assert list(tmp_path.iterdir()) == []
    with pytest.raises(ApiError, match="refused"):
        api.get("/version")
