"""Checks the options, and then starts the replica's processes."""

import gc
import logging
import os
import socket
import tempfile
from pathlib import Path

from webhook.audit.chain import read_key
from webhook.cluster.api import Api
from webhook.errors import InputError
from webhook.install.renewal import obtain
from webhook.policy.loading import load_folder
from webhook.replica.gunicorn_app import GunicornApp
from webhook.replica.options import ReplicaOptions
from webhook.replica.processes import Processes
from webhook.server.tls import ServingTls

log = logging.getLogger(__name__)


def run(options: ReplicaOptions) -> None:
    """Whatever can be wrong with the options is found here, before any process is forked."""
    _check_address(options.bind)
    _choose_temporary_folder()
    folder = load_folder(options.policies)
    if not options.offline:
        Api.connect(options.kubeconfig).close()
    _check_writable(options.audit_dir)
    processes = Processes(
        options, folder, read_key(options.audit_key_file) if options.audit_key_file else None
    )
    if options.cert_secret:
        obtain(options.kubeconfig, options.namespace, options.cert_secret, options.cert_dir)
    tls = ServingTls(options.cert_dir, options.client_ca)
    tls.expires()  # imports what it needs once, for all workers
    log.info("listening on https://%s", options.bind)
    gc.freeze()  # The collector would otherwise touch, and so copy, every page that workers share.
    GunicornApp(
        bind=options.bind,
        workers=1 if options.offline else options.workers,
        tls=tls,
        application=processes.worker,
        controller=None if options.offline else processes.controller,
    ).run()


def _check_address(bind: str) -> None:
    host, _, port = bind.rpartition(":")
    if not (port.isdecimal() and int(port) < 2**16):
        raise InputError(f"--bind {bind} is not HOST:PORT; write it like 0.0.0.0:8443")
    family = socket.AF_INET6 if host.startswith("[") else socket.AF_INET
    try:
        socket.create_server((host.strip("[]"), int(port)), family=family).close()
    except OSError as error:
        raise InputError(
            f"cannot listen on {bind}: {error.strerror}. Choose another --bind."
        ) from error


def _check_writable(folder: Path | None) -> None:
    if folder is None:
        return
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"cannot make --audit-dir {folder}: {error.strerror}") from error
    if not os.access(folder, os.W_OK):
        raise InputError(
            f"cannot write in --audit-dir {folder}. Give a folder that this user owns."
        )


def _choose_temporary_folder() -> None:
    """gunicorn needs only empty files there. Python's own search would reject a full disk."""
    tempfile.tempdir = os.environ.get("TMPDIR") or "/tmp"
    try:
        tempfile.TemporaryFile().close()
    except OSError as error:
        raise InputError(
            f"cannot create a file in {tempfile.tempdir}: {error.strerror}. "
            "Mount a volume there, or set TMPDIR."
        ) from error
