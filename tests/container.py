"""What a container runtime does to a process, with bubblewrap."""

import json
import os
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit

import pytest

from webhook.sandbox.replica import GPUWARDEN

USER = 65532
_CHECKOUT = Path(__file__).parents[1]
_ACCOUNT = "/var/run/secrets/kubernetes.io/serviceaccount"


@pytest.fixture(scope="session")
def bwrap():
    """Without it the test is skipped, or in CI fails."""
    found = shutil.which("bwrap")
    if not found or subprocess.run([found, "--ro-bind", "/", "/", "true"]).returncode:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(
            "bubblewrap is missing or not allowed"
        )
    return found


class Image(NamedTuple):
    """`mounts` are its folders: where each is on this machine, by where it is in the container."""

    mounts: dict
    entrypoint: list
    environment: dict

    @classmethod
    def of_this_checkout(cls):
        folders = [*_system_folders(Path("/")).values(), sys.base_prefix, sys.prefix, _CHECKOUT]
        folders += filter(os.path.isdir, sys.path)
        environment = {"HOME": "/tmp", "PYTHONPATH": _CHECKOUT}
        return cls({each: each for each in folders}, list(GPUWARDEN), environment)

    @classmethod
    def of_archive(cls, archive, root):
        """From what `docker save` writes."""
        with tarfile.open(archive) as saved:
            (manifest,) = json.load(saved.extractfile("manifest.json"))
            config = json.load(saved.extractfile(manifest["Config"]))["config"]
            for layer in manifest["Layers"]:
                with tarfile.open(fileobj=saved.extractfile(layer)) as files:
                    wanted = (each for each in files if not each.isdev())
                    files.extractall(root, wanted, filter="fully_trusted")
        assert config["User"] == f"{USER}:{USER}"
        environment = dict(each.split("=", 1) for each in config["Env"])
        return cls(_system_folders(root), config["Entrypoint"], environment)


def _system_folders(root):
    names = ("bin", "etc", "lib", "lib64", "opt", "sbin", "usr")
    return {f"/{name}": root / name for name in names if (root / name).exists()}


def in_container(bwrap, image, plane, namespace, spec, folder):
    """The command that runs the image's entrypoint as a kubelet would for this pod spec.

    Nothing is writable but the pod's emptyDirs, which are under `folder`. The only credential is
    its account's mounted token.
    """
    (container,) = spec["containers"]
    assert container["securityContext"]["readOnlyRootFilesystem"]
    kubeconfig = json.loads(plane.kubeconfig_of(namespace, spec["serviceAccountName"]).read_text())
    (account := folder / "account").mkdir(parents=True)
    (account / "token").write_text(kubeconfig["users"][0]["user"]["token"])
    shutil.copyfile(
        kubeconfig["clusters"][0]["cluster"]["certificate-authority"], account / "ca.crt"
    )

    command = [bwrap, "--unshare-pid", "--as-pid-1", "--dev", "/dev", "--proc", "/proc"]
    empty_dirs = {each["name"] for each in spec.get("volumes", ()) if "emptyDir" in each}
    for mount in container.get("volumeMounts", ()):
        if mount["name"] in empty_dirs:
            (volume := folder / mount["name"]).mkdir()
            volume.chmod(0o777)
            command += ["--dir", mount["mountPath"], "--bind", volume, mount["mountPath"]]
    for inside, outside in {**image.mounts, _ACCOUNT: account}.items():
        command += ["--dir", inside, "--ro-bind", outside, inside]
    command += ["--remount-ro", "/", "--remount-ro", "/dev", "--chdir", "/", "--clearenv"]
    server = urlsplit(plane.api.host)
    service = {"KUBERNETES_SERVICE_HOST": server.hostname, "KUBERNETES_SERVICE_PORT": server.port}
    for name, value in (image.environment | service).items():
        command += ["--setenv", name, value]
    if os.geteuid() == 0:  # In a user namespace, root would still own every file.
        command += ["--cap-add", "CAP_SETUID", "--cap-add", "CAP_SETGID", "/usr/bin/setpriv"]
        command += [f"--reuid={USER}", f"--regid={USER}", "--clear-groups", "--no-new-privs"]
    else:
        command += ["--unshare-user", "--uid", USER, "--gid", USER]
    return list(map(str, [*command, *image.entrypoint]))
