"""Wires the server and the controller into one replica, since neither may import the other."""

import atexit
import gc
import logging
import os
import shutil
import socket
import tempfile
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Literal
from wsgiref.types import WSGIApplication

import msgspec

from webhook import metrics
from webhook.audit.chain import read_key
from webhook.audit.log import AuditLog
from webhook.audit.policy_changes import switch_record
from webhook.cli.terminal import one_line
from webhook.cluster.api import Api
from webhook.cluster.events import Events
from webhook.cluster.policies import ClusterPolicies, FolderPolicies, PolicySource
from webhook.cluster.seed import seed
from webhook.controller.leader import Leader
from webhook.errors import InputError
from webhook.install.renewal import Renewal, obtain
from webhook.kube.names import EXEMPT_NAMESPACES
from webhook.policy.loading import load_folder
from webhook.policy.policy_set import PolicySet
from webhook.server.app import application
from webhook.server.backend import Backend
from webhook.server.cluster import ClusterBackend
from webhook.server.gunicorn_app import Replica
from webhook.server.memory import MemoryBackend
from webhook.server.recorder import Recorder
from webhook.server.reviewer import Reviewer
from webhook.server.tls import ServingTls

log = logging.getLogger(__name__)


class Options(msgspec.Struct, frozen=True, kw_only=True):
    bind: str
    workers: int
    cert_dir: Path
    cert_secret: str | None
    client_ca: Path | None
    kubeconfig: Path | None
    policies: Path | None
    audit_dir: Path | None
    audit_key_file: Path | None
    audit_retention_days: int
    namespace: str
    exempt_namespaces: tuple[str, ...]
    initial_mode: Literal["Enforce", "Warn"]
    offline: bool


def run(options: Options) -> None:
    """Whatever can be wrong with the options is found here, before any process is forked."""
    _log_to_stderr()
    _check_address(options.bind)
    folder = load_folder(options.policies)
    if not options.offline:
        Api.connect(options.kubeconfig).close()
    _check_writable(options.audit_dir)
    processes = _Processes(
        options, folder, read_key(options.audit_key_file) if options.audit_key_file else None
    )
    if options.cert_secret:
        obtain(options.kubeconfig, options.namespace, options.cert_secret, options.cert_dir)
    tls = ServingTls(options.cert_dir, options.client_ca)
    tls.expires()  # imports what it needs once, for all workers
    _share_metrics()
    log.info("listening on https://%s", options.bind)
    gc.freeze()  # The collector would otherwise touch, and so copy, every page that workers share.
    Replica(
        bind=options.bind,
        workers=1 if options.offline else options.workers,
        tls=tls,
        application=processes.worker,
        companion=None if options.offline else processes.controller,
    ).run()


class _Processes(msgspec.Struct, frozen=True):
    """What each process builds for itself after the fork."""

    options: Options
    folder: PolicySet  # as it was at the start, for a worker that restarts while it is broken
    audit_key: bytes | None

    def worker(self) -> WSGIApplication:
        options = self.options
        backend: Backend
        if options.offline:
            backend, events = self._memory_backend(), None
        else:
            api = Api.connect(options.kubeconfig)
            events = Events(api)
            backend = ClusterBackend(
                api, options.namespace, self._policies(api), lambda: self._seed(api)
            )
        reviewer = Reviewer(backend, Recorder(self._audit_log(), events))
        guarded = options.client_ca is not None
        return application(reviewer, backend.unready, require_client_certificate=guarded)

    def controller(self, stopping: threading.Event) -> None:
        options, api = self.options, Api.connect(self.options.kubeconfig)
        if options.cert_secret:
            Renewal(api, options.namespace, options.cert_secret, options.cert_dir).start()
        exempt = {*EXEMPT_NAMESPACES, *options.exempt_namespaces, options.namespace}
        audit = self._audit_log()
        leader = Leader(api, options.namespace, exempt, audit)
        policies = self._policies(api, leader.wake)
        policies.on_switch = lambda old, new: audit.write(switch_record(old, new))
        leader.run(policies.start(), stopping)

    def _memory_backend(self) -> MemoryBackend:
        shipped = load_folder(None)
        if self.options.policies is None:
            return MemoryBackend(lambda: shipped, shipped.classes)
        folder = FolderPolicies(self.options.policies, fallback=self.folder).start()
        return MemoryBackend(lambda: folder.current, shipped.classes)

    def _policies(self, api: Api, on_change: Callable[[], object] = lambda: None) -> PolicySource:
        if self.options.policies:
            return FolderPolicies(self.options.policies, on_change=on_change, fallback=self.folder)
        return ClusterPolicies(api, on_change=on_change)

    def _seed(self, api: Api) -> None:
        if self.options.policies is None:
            seed(api, self.options.namespace, self.options.initial_mode)

    def _audit_log(self) -> AuditLog:
        options = self.options
        audit = AuditLog(
            options.audit_dir, self.audit_key, retention_days=options.audit_retention_days
        )
        atexit.register(audit.close)
        return audit


class _OneLine(logging.Formatter):
    def formatMessage(self, record: logging.LogRecord) -> str:  # noqa: N802
        """Users' text must not be able to start a log line of its own."""
        return one_line(super().formatMessage(record))


def _log_to_stderr() -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_OneLine("%(asctime)s %(levelname)s %(process)d %(name)s: %(message)s"))
    logging.basicConfig(level=logging.INFO, handlers=[handler])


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


def _share_metrics() -> None:
    folder, master = Path(tempfile.mkdtemp(prefix="gpuwarden-metrics-")), os.getpid()
    metrics.share_between_processes(folder)

    @atexit.register
    def remove() -> None:
        if os.getpid() == master:
            shutil.rmtree(folder, ignore_errors=True)
