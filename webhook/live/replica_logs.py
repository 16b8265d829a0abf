"""The replicas' container logs, read through the API server, as sources of audit records."""

import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from http import HTTPStatus
from pathlib import Path
from tempfile import TemporaryDirectory

import msgspec
import urllib3

from webhook.audit.entry import normal_time
from webhook.audit.record import timestamp
from webhook.audit.sources import Source
from webhook.cluster.api import Api, ApiError
from webhook.errors import InputError
from webhook.install.registration import NAME
from webhook.kube.meta import Json

_SELECTOR = f"app.kubernetes.io/name={NAME},app.kubernetes.io/component=server"
_SILENCE_SECONDS = 30
_ALTERNATIVE = "Or name an audit folder or an export: as a SOURCE, or to the console with --audit."


class ReplicaLogs(msgspec.Struct, frozen=True):
    sources: list[Source]
    # When the youngest log begins. Earlier records may have been in a pod that has gone.
    complete_since: str
    warnings: list[str]


@contextmanager
def replica_logs(api: Api, namespace: str) -> Iterator[ReplicaLogs]:
    """Copies of the logs in temporary files, which last as long as the context."""
    sources, starts, failures = [], [], []
    with TemporaryDirectory(prefix="gpuwarden-") as folder:
        for pod in _started_replicas(api, namespace):
            name = pod["metadata"]["name"]
            try:
                logs = list(_logs_of(api, pod, Path(folder)))
            except ApiError as error:
                if error.status == HTTPStatus.FORBIDDEN:
                    raise _refused(error, namespace) from error
                failures.append(f"the log of {name} cannot be read: {error}")
            else:
                sources += logs
                starts.append(min(map(_first_time, logs)))
        if not sources:
            raise InputError(f"{failures[0]}. Check `kubectl logs`. {_ALTERNATIVE}")
        yield ReplicaLogs(sources, max(starts), failures)


def _started_replicas(api: Api, namespace: str) -> list[Json]:
    try:
        pods = api.list(f"/api/v1/namespaces/{namespace}/pods", params={"labelSelector": _SELECTOR})
        started = [pod for pod in pods if pod["status"].get("phase") != "Pending"]
    except ApiError as error:
        raise _refused(error, namespace) from error
    if not started:
        raise InputError(
            f"no gpuwarden pod runs in the namespace {namespace}, so there are no logs to read."
            f" Pass --system-namespace if it is installed elsewhere. {_ALTERNATIVE}"
        )
    return started


def _logs_of(api: Api, pod: Json, folder: Path) -> Iterator[Source]:
    """The kubelet also keeps the log from before the last restart, for a while."""
    statuses = pod["status"].get("containerStatuses", ())
    if any(each["name"] == NAME and each.get("restartCount") for each in statuses):
        try:
            yield _download(api, pod["metadata"], folder, previous=True)
        except ApiError as error:
            if error.status != HTTPStatus.BAD_REQUEST:
                raise
    yield _download(api, pod["metadata"], folder, previous=False)


def _download(api: Api, metadata: Json, folder: Path, *, previous: bool) -> Source:
    url = f"/api/v1/namespaces/{metadata['namespace']}/pods/{metadata['name']}/log"
    params = {"container": NAME, "timestamps": "true", "previous": str(previous).lower()}
    name = metadata["name"] + (" (previous)" if previous else "")
    response = api.stream(url, params=params, timeout=_SILENCE_SECONDS)
    try:
        with (folder / name).open("wb") as copy:
            shutil.copyfileobj(response, copy)
            return Source(f"pod/{name}", folder / name, copy.tell())
    except (urllib3.exceptions.HTTPError, OSError) as error:
        raise ApiError(0, "Unreachable", f"the download was interrupted: {error}") from error
    finally:
        response.close()


def _first_time(log: Source) -> str:
    assert log.path, "a download is a file"
    with log.path.open("rb") as file:
        stamp = re.match(rb"\d{4}-\d\d-\d\dT\S+", file.read(64))
    return normal_time(stamp[0].decode()) if stamp else timestamp()


def _refused(error: ApiError, namespace: str) -> InputError:
    fix = "Check that `kubectl version` works."
    if error.status == HTTPStatus.FORBIDDEN:
        fix = (
            f"An administrator can grant it: kubectl -n {namespace} create rolebinding auditors"
            " --role gpuwarden-auditor --user YOU."
        )
    return InputError(f"cannot read the replicas' logs: {error}. {fix} {_ALTERNATIVE}")
