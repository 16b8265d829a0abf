import gzip
import os
import re
import signal
import subprocess
from pathlib import Path
from urllib.request import urlopen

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


@pytest.mark.soak
@pytest.mark.usefixtures("new_plane")
def test_the_busy_sandbox_prints_a_console_that_has_something_on_every_page():
    command = [*GPUWARDEN, "sandbox", "--busy"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as sandbox:
        try:
            url = next(m[0] for line in sandbox.stderr if (m := re.search(r"http://\S+/", line)))

            def read(path):
                with urlopen(url + path) as response:
                    return response.read()

            wait_for(lambda: b"Deployment/assistant" in read("queues/chat"), 60)
            wait_for(lambda: b'id="waiting-' in read(""), 60)
            assert b"language" in read("usage?month=last")
            assert b"shipped/max-gpus" in gzip.decompress(read("denials.json"))
        finally:
            sandbox.send_signal(signal.SIGINT)
        assert sandbox.wait(30) == 0
