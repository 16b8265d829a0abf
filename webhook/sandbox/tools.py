"""Finding Kubernetes' own programs, or fetching them from conda-forge."""

import fcntl
import os
import shutil
import subprocess
import sys
from pathlib import Path

from webhook.errors import InputError

VERSION = "1.34.3"
VERSION_VARIABLE = "GPUWARDEN_KUBERNETES_VERSION"
CONTROL_PLANE = ("etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler", "kubectl")
_INSTALLERS = ("micromamba", "mamba", "conda")
_PACKAGES = {"helm": "kubernetes-helm"}  # Where a package is not named after its program.


class MissingToolError(InputError):
    """A program is not here, and cannot be fetched."""


def tool(name: str) -> Path:
    """From KUBEBUILDER_ASSETS or PATH, else from our cache, which is filled on first use."""
    if name == "kubectl" and (sibling := tool("kube-apiserver").with_name(name)).exists():
        return sibling  # The one on PATH may be too old for this server.
    chosen = os.environ.get(VERSION_VARIABLE)
    version = (chosen or VERSION).removeprefix("v")
    if not (chosen and name.startswith("kube")):  # One on PATH may be of any version.
        for folders in (os.environ.get("KUBEBUILDER_ASSETS"), os.environ.get("PATH")):
            if folders and (found := shutil.which(name, path=folders)):
                return Path(found)
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "gpuwarden"
    prefix = cache / f"tools-{version}"
    program = prefix / "bin" / name
    if not program.exists():
        _fetch(program, prefix, version)
    return program


def _fetch(program: Path, prefix: Path, version: str) -> None:
    name = program.name
    installer = next(filter(None, map(shutil.which, _INSTALLERS)), None)
    if not installer:
        raise MissingToolError(
            f"{name} is not on PATH or in KUBEBUILDER_ASSETS. Put it there, or install "
            "micromamba, mamba or conda, and it will be fetched from conda-forge."
        )
    packages = [_PACKAGES.get(name, name)]
    if name in CONTROL_PLANE:
        packages = [f"kubernetes-server={version}", f"kubernetes-client={version}", "etcd"]
    prefix.parent.mkdir(parents=True, exist_ok=True)
    with (prefix.parent / "fetching.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if program.exists():  # Another process fetched it while we waited.
            return
        print(f"Fetching {', '.join(packages)} into {prefix} (once)...", file=sys.stderr)
        verb = "install" if (prefix / "conda-meta").is_dir() else "create"
        flags = ["--yes", "--quiet", "--override-channels", "--channel", "conda-forge"]
        done = subprocess.run(
            [installer, verb, *flags, "--prefix", prefix, *packages], capture_output=True, text=True
        )
    if not program.exists():
        output = (done.stderr or done.stdout).strip()[-600:] or "the package does not have it"
        raise MissingToolError(
            f"{Path(installer).name} could not fetch {name} from conda-forge: {output}\n"
            "Put it on PATH or in KUBEBUILDER_ASSETS instead."
        )
