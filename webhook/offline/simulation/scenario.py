"""A scenario: nodes, and streams of jobs that arrive at them."""

import time
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Literal, TypeVar

import msgspec
from msgspec import Meta

from webhook.errors import InputError
from webhook.kube.meta import Metadata
from webhook.kube.quantity import Quantity
from webhook.kube.tolerations import Taint
from webhook.policy import syntax
from webhook.policy.assembly import assemble
from webhook.policy.decoding import decode
from webhook.policy.documents import Section
from webhook.policy.entries import key_of
from webhook.policy.loading import checked_entries, folder_entries
from webhook.policy.policy_set import PolicySet
from webhook.policy.reading import read
from webhook.policy.settings import seconds
from webhook.policy.source import Document, DocumentError, FieldPath

T = TypeVar("T")

KIND = "Scenario"
MOST_NODES = 5000
MOST_STEPS = 1_000_000
MOST_JOBS = 1_000_000
MOST_AT_ONCE = 100_000
_YEAR_9000 = 221_845_392_000

Count = Annotated[int, Meta(ge=1, le=MOST_AT_ONCE)]
Gpus = Annotated[int, Meta(ge=1, le=1024)]


class NodeGroup(Section, frozen=True):
    gpus: Gpus
    count: Annotated[int, Meta(ge=1, le=MOST_NODES)] = 1
    resource: str = "nvidia.com/gpu"
    cpu: Quantity = 128
    memory: Quantity = "1Ti"
    labels: dict[str, str] = msgspec.field(default_factory=lambda: {"hardware": "gpu"})
    taints: tuple[Taint, ...] = ()


class Stream(Section, frozen=True):
    """Jobs of one pod each. Where a list is given, each job draws from it at random."""

    name: str
    runtime: str | tuple[str, ...]
    gpus: Gpus | tuple[Gpus, ...] = 1
    resource: str = "nvidia.com/gpu"
    cpu: Quantity = 0
    memory: Quantity = 0
    namespace: str = "default"
    queue: str = ""
    priority_class: str = ""
    owner_kind: str = "batch/Job"
    labels: dict[str, str] = {}
    node_selector: dict[str, str] = {}
    image: str = "example.com/job:1"
    start: str = "0s"
    until: str | None = None
    count: Count = 1
    every: str | None = None
    backlog: Count | None = None
    checkpoints: bool = True


class Scenario(Section, frozen=True):
    duration: str
    nodes: Annotated[tuple[NodeGroup, ...], Meta(min_length=1)]
    jobs: Annotated[tuple[Stream, ...], Meta(min_length=1)]
    step: str = "5m"
    grace_period: str = "30s"
    seed: int = 0
    start_time: str = ""  # for grants and budgets; unset is the present


class _Envelope(Section, frozen=True):
    api_version: Literal["gpuwarden.dev/v1"]
    kind: str
    spec: Scenario
    metadata: Metadata = Metadata()


class Setup(msgspec.Struct, frozen=True):
    name: str
    scenario: Scenario
    policies: PolicySet
    document: Document
    start: float  # seconds since the epoch


def choices(value: T | tuple[T, ...]) -> tuple[T, ...]:
    return value if isinstance(value, tuple) else (value,)


def load_setup(path: Path, folder: Path | None) -> Setup:
    """Policy documents beside the Scenario replace the folder's of the same name."""
    documents = read(path)
    found = [each for each in documents if key_of(each.data)[0] == KIND]
    if len(found) != 1:
        raise InputError(
            f"{path} holds {len(found)} documents of kind {KIND}, and needs exactly one. "
            "docs/queues.md has the format, and examples/simulations has some to copy."
        )
    envelope = decode(found[0], _Envelope)
    if field_errors := list(_field_errors(envelope.spec)) or list(_excesses(envelope.spec)):
        raise DocumentError(
            found[0].problem(("spec", *field), cause) for field, cause in field_errors
        )
    own = [each for each in documents if each is not found[0]]
    base = [entry.document for entry in folder_entries(folder)] if folder or not own else []
    replaced = {key_of(each.data) for each in own}
    kept = [each for each in base if key_of(each.data) not in replaced]
    policies = assemble(checked_entries([*kept, *own]))
    scenario, start = envelope.spec, _start_of(envelope.spec)
    return Setup(envelope.metadata.name or path.stem, scenario, policies.at(start), found[0], start)


def _start_of(scenario: Scenario) -> float:
    return syntax.epoch_seconds(scenario.start_time) if scenario.start_time else time.time()


def _field_errors(scenario: Scenario) -> syntax.FieldErrors:
    yield from syntax.duration(scenario.duration, ("duration",), positive=True)
    yield from syntax.duration(scenario.step, ("step",), positive=True)
    yield from syntax.duration(scenario.grace_period, ("gracePeriod",))
    if scenario.start_time:
        yield from syntax.timestamp(scenario.start_time, ("startTime",))
    for index, group in enumerate(scenario.nodes):
        yield from _size_faults(group, ("nodes", index))
    for index, stream in enumerate(scenario.jobs):
        yield from _size_faults(stream, ("jobs", index))
        yield from _stream_faults(stream, ("jobs", index))


def _size_faults(sized: NodeGroup | Stream, path: FieldPath) -> syntax.FieldErrors:
    yield from syntax.form("resource", sized.resource, (*path, "resource"))
    yield from syntax.quantity(sized.cpu, (*path, "cpu"))
    yield from syntax.quantity(sized.memory, (*path, "memory"))


def _stream_faults(stream: Stream, path: FieldPath) -> syntax.FieldErrors:
    yield from syntax.form("name", stream.name, (*path, "name"))
    yield from syntax.form("owner kind", stream.owner_kind, (*path, "ownerKind"))
    yield from syntax.duration(stream.start, (*path, "start"))
    for field in ("runtime", "every", "until"):
        for text in choices(getattr(stream, field)):
            if text is not None:
                yield from syntax.duration(text, (*path, field), positive=True)
    for field in ("runtime", "gpus"):
        if getattr(stream, field) == ():
            yield (*path, field), "is an empty list; give at least one value"
    if stream.backlog and (stream.every or stream.count > 1):
        yield (*path, "backlog"), "is endless, so it cannot go with count or every; remove one"


def _excesses(scenario: Scenario) -> Iterator[tuple[FieldPath, str]]:
    duration = seconds(scenario.duration)
    gpus = sum(group.count * group.gpus for group in scenario.nodes)
    if sum(group.count for group in scenario.nodes) > MOST_NODES:
        yield ("nodes",), f"are more than {MOST_NODES:,}; scale the cluster and its jobs down"
    if duration / seconds(scenario.step) > MOST_STEPS:
        yield ("duration",), f"is more than {MOST_STEPS:,} steps; shorten it, or lengthen step"
    if not 0 <= _start_of(scenario) < _YEAR_9000 - duration:
        yield ("startTime",), "and the end of the run must be between the years 1970 and 9000"

    def jobs(stream: Stream) -> float:
        if not stream.backlog:
            return stream.count * (duration / seconds(stream.every) if stream.every else 1)
        runtimes = [seconds(each) for each in choices(stream.runtime)]
        return gpus / max(choices(stream.gpus)) * duration * len(runtimes) / sum(runtimes)

    if sum(map(jobs, scenario.jobs)) > MOST_JOBS:
        yield ("jobs",), f"come to more than {MOST_JOBS:,}; shorten duration, or lengthen the jobs"
