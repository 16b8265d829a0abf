"""Reads a kubeconfig as kubectl does, or refuses it with the cause.

The client library ignores impersonation, and goes on as anonymous when it cannot get a credential.
"""

import base64
from pathlib import Path
from typing import Any
from urllib.parse import quote

import msgspec
from kubernetes.client import Configuration
from kubernetes.config import ConfigException
from kubernetes.config.exec_provider import ExecProvider
from kubernetes.config.kube_config import KubeConfigLoader, KubeConfigMerger

_STATIC_CREDENTIALS = ("token", "tokenFile", "client-certificate", "client-certificate-data")


class _Impersonation(msgspec.Struct, frozen=True, rename="kebab"):
    user: str = msgspec.field(default="", name="as")
    as_uid: str = ""
    as_groups: list[str] | None = None
    as_user_extra: dict[str, list[str]] | None = None


def merged(paths: str) -> Any:
    """The files as one. The first `current-context` wins, where the library takes the last."""
    merger = KubeConfigMerger(paths)
    if merger.config:
        current = (file.get("current-context") for file in merger.config_files.values())
        merger.config.value["current-context"] = next(filter(None, current), None)
        for section in ("clusters", "contexts", "users"):
            for entry in merger.config.value[section]:  # Errors would quote the whole entry.
                entry.name = f"{section}[name={entry.safe_get('name')}]"
    return merger.config


def current_context(config: Any) -> Any:
    return config["contexts"].get_with_name(config["current-context"])["context"]


def load(paths: str, configuration: Configuration, scratch: str) -> list[tuple[str, str]]:
    """Fills the configuration, and returns the headers that each request must also carry."""
    config = merged(paths)
    context = current_context(config)
    cluster = config["clusters"].get_with_name(context["cluster"])["cluster"]
    if not str(cluster["server"]).startswith(("https://", "http://")):
        raise ConfigException("its cluster's server does not begin with https://")
    if cluster.safe_get("proxy-url"):  # NO_PROXY is only about the environment's proxy.
        configuration.no_proxy = None
    user: dict[str, Any] = {}
    if context.safe_get("user"):
        entry = config["users"].get_with_name(context["user"])["user"]
        user = entry.value
        _resolve_plugins(entry, cluster)
    KubeConfigLoader(config, config_base_path=None, temp_file_path=scratch).load_and_set(
        configuration
    )
    token = configuration.api_key.get("BearerToken", "").strip()
    if not token and (source := {"tokenFile", "auth-provider"} & user.keys()):
        raise ConfigException(f"its user's {source.pop()} gave no token")
    if not (token.isascii() and token.isprintable()):
        raise ConfigException("its user's token has a line break or a character that is not ASCII")
    return _impersonation_headers(user)


def _resolve_plugins(entry: Any, cluster: Any) -> None:
    """Puts what an exec plugin returns in its place. When that expires, a 401 runs it again."""
    user = entry.value
    if (provider := (user.get("auth-provider") or {}).get("name")) not in (None, "oidc"):
        raise ConfigException(
            f"kubectl has dropped the auth-provider {provider}. Use its exec plugin"
        )
    if user.get("exec") and not any(map(user.get, _STATIC_CREDENTIALS)):
        folder = Path(entry.path).absolute().parent
        try:
            user |= _credential(ExecProvider(entry["exec"], folder, cluster).run())
        except (ConfigException, OSError) as error:
            failure = f"its exec plugin {user['exec'].get('command')} failed: {error}"
            hint = user["exec"].get("installHint") if isinstance(error, OSError) else None
            raise ConfigException(f"{failure}. {hint}" if hint else failure) from error
    user.pop("exec", None)


def _credential(status: dict[str, str] | None) -> dict[str, str]:
    """An ExecCredential's status, as a kubeconfig's user would say it."""
    status = status or {}
    fields = {"token": status["token"]} if status.get("token") else {}
    if status.get("clientCertificateData") and status.get("clientKeyData"):
        for field, key in (("certificate", "clientCertificateData"), ("key", "clientKeyData")):
            fields[f"client-{field}-data"] = base64.b64encode(status[key].encode()).decode()
    if not fields:
        raise ConfigException("it gave neither a token nor a certificate with its key")
    return fields


def _impersonation_headers(user: dict[str, Any]) -> list[tuple[str, str]]:
    try:
        wanted = msgspec.convert(user, _Impersonation)
    except msgspec.ValidationError as error:
        raise ConfigException(f"its user's impersonation is wrong: {error}") from error
    given = [("User", wanted.user), ("Uid", wanted.as_uid)]
    given += [("Group", group) for group in wanted.as_groups or ()]
    for key, values in (wanted.as_user_extra or {}).items():
        given += [(f"Extra-{quote(key, safe='')}", value) for value in values]
    given = [(name, value) for name, value in given if value]
    if given and not wanted.user:
        raise ConfigException("its user has as-uid, as-groups or as-user-extra, but no `as`")
    if not all(value.isprintable() for _, value in given):
        raise ConfigException("its user's impersonation has a control character")
    # http.client sends Latin-1, and the API server reads UTF-8.
    return [(f"Impersonate-{name}", value.encode().decode("latin-1")) for name, value in given]
