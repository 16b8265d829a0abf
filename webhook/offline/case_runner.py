"""Runs a policy folder's test cases through the engine that the server uses."""

import time
from collections.abc import Iterator
from pathlib import Path

import msgspec

from webhook import bundled
from webhook.kube.review import User
from webhook.offline.applier import Applied, Applier, WorkloadKey
from webhook.offline.cases import Case, Step, read_cases
from webhook.offline.expectations import is_about_pods, mismatches
from webhook.offline.explain import trace
from webhook.policy.loading import load_folder
from webhook.policy.reading import read
from webhook.policy.source import Document, DocumentError, Problem, did_you_mean, quoted
from webhook.policy.syntax import epoch_seconds


class CaseFailure(msgspec.Struct, frozen=True):
    source: str
    step: int  # counted from 1
    subject: str
    field: str
    expected: object
    actual: object
    denials: list[str]


class CaseResult(msgspec.Struct, frozen=True):
    name: str
    source: str
    passed: bool
    failures: list[CaseFailure]


class CasesReport(msgspec.Struct, frozen=True, rename="camel"):
    cases: list[CaseResult]
    # Rules that neither changed a pod nor found a violation, in any case.
    untouched_rules: list[str]


def run_cases(folder: Path | None) -> CasesReport:
    policies, shipped = load_folder(folder), load_folder(None)
    results: list[CaseResult] = []
    problems: list[Problem] = []
    touched: set[str] = set()
    for case in read_cases(folder or bundled.POLICIES):
        run = _CaseRun(case, Applier(policies, shipped.classes, time.time(), "default"))
        try:
            failures = [each for index in range(len(case.steps)) for each in run.run_step(index)]
        except DocumentError as error:
            problems += error.problems
            continue
        results.append(CaseResult(case.name, case.document.where(), not failures, failures))
        touched |= run.touched
    if problems:
        raise DocumentError(problems)
    return CasesReport(results, [rule.id for rule in policies.rules if rule.id not in touched])


class _CaseRun:
    def __init__(self, case: Case, cluster: Applier) -> None:
        self.touched: set[str] = set()
        self._case, self._cluster = case, cluster
        self._keys: dict[str, set[WorkloadKey]] = {}

    def run_step(self, index: int) -> Iterator[CaseFailure]:
        step, document = self._case.steps[index], self._case.document.part("spec", "steps", index)
        self._cluster.user = User(step.user, step.groups)
        if step.time:
            self._cluster.set_time(epoch_seconds(step.time))
        if step.finish:
            self._finish(step.finish, document)
            return
        workloads = self._apply(_manifests(step, document, index))
        no_pods = not any(applied.pods for applied in workloads) and is_about_pods(step.expect)
        if no_pods or (not workloads and "expect" in document.data):
            raise document.error(("expect",), "this step has no pod template to expect that of")
        for applied in workloads:
            if applied.exempt:
                raise document.error((), f'gpuwarden never sees namespace "{applied.namespace}"')
            for each in mismatches(step.expect, applied):
                yield CaseFailure(
                    source=document.where("expect", *each.field.split(".")),
                    step=index + 1,
                    subject=applied.workload.title,
                    field=each.field,
                    expected=each.expected,
                    actual=each.actual,
                    denials=list(map(str, applied.decision.denials)),
                )

    def _apply(self, manifests: list[Document]) -> list[Applied]:
        for manifest in manifests:
            self._cluster.learn(manifest)
        workloads = [applied for each in manifests if (applied := self._cluster.apply(each))]
        for applied in workloads:
            kind, name = applied.workload.kind, applied.workload.metadata.name
            self._keys.setdefault(name, set()).add((kind, applied.namespace, name))
            for pod in applied.pods:
                self.touched.update(each.rule for each in trace(pod) if each.decided)
        return workloads

    def _finish(self, name: str, document: Document) -> None:
        if name not in self._keys:
            cause = f"no earlier step is named {quoted(name)}{did_you_mean(name, self._keys)}"
            raise document.error(("finish",), cause)
        for key in self._keys[name]:
            self._cluster.finish(key)


def _manifests(step: Step, document: Document, index: int) -> list[Document]:
    if step.pod:
        return [Document(step.pod.manifest(f"step-{index + 1}"), document.where("pod"))]
    if step.file:
        return read(Path(document.file).parent / step.file)
    return [document.part("apply")]
