"""JupyterHub's real spawner, installed from PyPI, against the test cluster."""

import json
import subprocess
import venv
from pathlib import Path

import pytest

from tests.cluster.people import per_user, user_of
from tests.cluster.tenants import Tenant

pytestmark = [pytest.mark.soak, pytest.mark.timeout(600)]


@pytest.fixture
def python(tmp_path):
    """Of a virtual environment that has KubeSpawner, whose dependencies are not ours."""
    venv.create(tmp_path / "hub", with_pip=True)
    program = tmp_path / "hub/bin/python"
    install = [program, "-m", "pip", "install", "--quiet", "jupyterhub-kubespawner==7.1.0"]
    subprocess.run(install, check=True)
    return program


def test_each_users_notebook_is_build_and_their_own_and_a_denial_reaches_the_spawner(
    python, cluster, tmp_path
):
    hub = Tenant(cluster, "edit")
    cluster.add_node("gpu-1", gpus=4)
    cluster.apply(per_user("default", 4, 1))
    script = Path(__file__).with_name("spawn_notebooks.py")
    # KubeSpawner prefers the cluster that it runs in, which it finds by environment variables.
    alone = {"KUBECONFIG": str(hub.kubeconfig), "HOME": str(tmp_path)}
    command = [python, "-P", script, cluster.namespace, "ada/", "ada/second", "bo/"]
    done = subprocess.run(command, env=alone, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    first, second, colleagues = json.loads(done.stdout)

    notebooks = [cluster.wait_running(each["pod"]) for each in (first, colleagues)]
    marks = [(user_of(each), each["spec"]["priorityClassName"]) for each in notebooks]
    assert marks == [("ada", "build"), ("bo", "build")]
    assert r"allows each user 1 GPU, and user \"ada\" has 1 in use" in second["error"]
    charged = {"default": {"gpu": 2000, "user/ada": 1000, "user/bo": 1000}}
    cluster.wait_for(lambda: cluster.ledger()["settled"] == charged)
