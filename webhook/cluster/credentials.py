"""Where the API server is, and how we prove who we are."""

import os
import socket
import ssl
import tempfile
from pathlib import Path
from typing import Any

import urllib3

from webhook.errors import InputError

_IDLE_CONNECTIONS = 32
# A peer that vanished without a word is noticed after 30 s of silence.
_KEEP_ALIVE = {"TCP_KEEPIDLE": 15, "TCP_KEEPINTVL": 5, "TCP_KEEPCNT": 3}
_SOCKET_OPTIONS = [
    (socket.IPPROTO_TCP, socket.TCP_NODELAY, 1),
    (socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1),
    *(
        (socket.IPPROTO_TCP, getattr(socket, name), value)
        for name, value in _KEEP_ALIVE.items()
        if hasattr(socket, name)
    ),
]


class Credentials:
    """One reading of a kubeconfig, or of the pod's account, with connections that use it."""

    def __init__(self, kubeconfig: Path | None) -> None:
        from kubernetes.client.rest import RESTClientObject

        # The client writes a kubeconfig's inline keys to files. We keep them in memory instead,
        # where neither a crash leaves them behind nor a sibling process's exit takes them away.
        with tempfile.TemporaryDirectory() as scratch:
            self._configuration = _load(kubeconfig, scratch)
            context = _tls_context(self._configuration)
        self._configuration.connection_pool_maxsize = _IDLE_CONNECTIONS
        self._configuration.socket_options = _SOCKET_OPTIONS
        if not self._configuration.verify_ssl:  # The kubeconfig asked for it, as kubectl allows.
            urllib3.disable_warnings(urllib3.exceptions.InsecureRequestWarning)
        self.host: str = self._configuration.host
        self.pool: urllib3.PoolManager = RESTClientObject(self._configuration).pool_manager
        self.pool.connection_pool_kw.update(
            ssl_context=context, ca_certs=None, cert_file=None, key_file=None
        )

    def headers(self) -> dict[str, str]:
        """The client renews a token here when it is about to expire."""
        settings = self._configuration.auth_settings().values()
        return {setting["key"]: setting["value"] for setting in settings if setting["value"]}


def _tls_context(configuration: Any) -> ssl.SSLContext:
    try:
        context = ssl.create_default_context(cafile=configuration.ssl_ca_cert)
        if configuration.cert_file:
            context.load_cert_chain(configuration.cert_file, configuration.key_file, password=b"")
    except OSError as error:
        raise InputError(
            f"cannot read the certificates for {configuration.host}: {error.strerror}. "
            "Check the kubeconfig with `kubectl version`."
        ) from error
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT  # Many clusters' authorities would fail it.
    context.check_hostname = configuration.verify_ssl
    context.verify_mode = ssl.CERT_REQUIRED if configuration.verify_ssl else ssl.CERT_NONE
    return context


def _load(kubeconfig: Path | None, scratch: str) -> Any:
    import kubernetes

    client: Any = kubernetes.client
    config: Any = kubernetes.config  # Its functions have no annotations.

    named = str(kubeconfig) if kubeconfig else os.environ.get("KUBECONFIG")
    source = named or "~/.kube/config"
    found = any(Path(part).expanduser().exists() for part in source.split(os.pathsep) if part)
    in_pod = not named and "KUBERNETES_SERVICE_HOST" in os.environ
    if not found and not in_pod:
        raise InputError(
            f"no cluster to talk to: {source} does not exist. Pass --kubeconfig or set "
            "KUBECONFIG; `gpuwarden sandbox` starts a cluster to try."
        )
    configuration = client.Configuration()
    try:
        if found:
            config.load_kube_config(
                source,
                client_configuration=configuration,
                persist_config=False,
                temp_file_path=scratch,
            )
        else:
            config.load_incluster_config(configuration)
    except Exception as error:  # The client lets any error of a malformed file through.
        # Others' messages may quote the file, and the file holds credentials.
        known = isinstance(error, config.ConfigException | OSError)
        cause = str(error).rstrip(".") if known else "it is not a valid kubeconfig"
        raise InputError(
            f"cannot use {source}: {cause}. Check it with `kubectl config view`."
            if found
            else f"cannot use the pod's service account: {cause}. Mount its token."
        ) from None
    return configuration


def context_namespace(kubeconfig: Path | None) -> str:
    """The namespace that kubectl would use."""
    import kubernetes

    config: Any = kubernetes.config
    source = str(kubeconfig or os.environ.get("KUBECONFIG") or "~/.kube/config")
    try:
        _, current = config.list_kube_config_contexts(source)
    except config.ConfigException:  # There is no kubeconfig in a pod.
        return "default"
    return str(current["context"].get("namespace") or "default")
