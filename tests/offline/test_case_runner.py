import json
import shutil

import pytest

from tests.cluster.builders import deployment
from tests.policy.documents import document
from webhook import bundled
from webhook.errors import InputError
from webhook.offline.case_runner import run_cases
from webhook.policy.lint import lint
from webhook.policy.loading import folder_entries, load_folder

FOLDERS = [bundled.POLICIES, *sorted((bundled.EXAMPLES / "cookbook").glob("*/"))]


@pytest.fixture
def run(tmp_path):
    shutil.copytree(bundled.POLICIES, tmp_path / "p", ignore=shutil.ignore_patterns("tests"))
    (tmp_path / "p/tests").mkdir()

    def steps(text, kind="Test"):
        (tmp_path / "p/tests/a.yaml").write_text(document(kind, "a", f"{{steps: [{text}]}}"))
        return run_cases(tmp_path / "p")

    return steps


@pytest.mark.parametrize("folder", FOLDERS, ids=lambda folder: folder.name)
def test_what_we_ship_passes_its_cases_covers_its_rules_and_lints_clean(folder):
    report = run_cases(folder)
    assert [failure for case in report.cases for failure in case.failures] == []
    assert report.untouched_rules == []
    assert lint(folder_entries(folder), load_folder(None), now=0) == []


@pytest.mark.parametrize(
    ("expect", "field", "actual"),
    [
        ("denied: [quota]", "denied", []),
        ("warned: [a/b]", "warned", []),
        ("audited: [a/b]", "audited", []),
        ("excused: [a/b]", "excused", []),
        ("message: nope", "message", []),
        ("warning: nope", "warning", []),
        ("priorityClass: build", "priorityClass", "train"),
        ('queue: ""', "queue", "default"),
        ("gangs: [4]", "gangs", []),
        ("gpus: 0", "gpus", "1"),
        ("patch: {spec: {priorityClassName: null}}", "patch.spec.priorityClassName", "train"),
        ("patch: {spec: {a: {b: false}}}", "patch.spec.a.b", None),
        (
            "patch: {spec: {schedulingGates: [{name: other}]}}",
            "patch.spec.schedulingGates",
            [{"name": "gpuwarden.dev/queue"}],
        ),
    ],
)
def test_every_expectation_can_fail_and_shows_what_happened(run, expect, field, actual):
    (case,) = run(f"{{pod: {{gpus: 1}}, expect: {{{expect}}}}}").cases
    assert [(each.field, each.actual) for each in case.failures] == [(field, actual)]


def test_a_denial_that_nobody_expected_fails_the_case(run):
    assert not run("{pod: {gpus: 3}}").cases[0].passed


def test_a_workload_from_a_file_holds_quota_until_it_is_finished(run, tmp_path):
    manifest = json.dumps(deployment("web", 2, replicas=2))
    (tmp_path / "p/tests/web.json").write_text(manifest)
    more = "pod: {gpus: 1, priorityClass: build}"
    refused = f"{{{more}, expect: {{denied: [quota]}}}}"
    again = f"{{apply: {manifest}, expect: {{warning: quota}}}}"
    assert (
        run(f"{{file: web.json}}, {refused}, {{finish: web}}, {{{more}}}, {again}").cases[0].passed
    )


def test_rules_that_decide_nothing_are_listed(run):
    untouched = run("{pod: {gpus: 1}}").untouched_rules
    assert {"shipped/notebooks", "shipped/max-gpus"} <= set(untouched)
    assert not {"shipped/gpu-nodes", "shipped/everything-else"} & set(untouched)


@pytest.mark.parametrize(
    ("steps", "message"),
    [
        ("", "would test nothing"),
        ("{expect: {queue: a}}", "exactly one of"),
        ("{pod: {}, expect: {deny: [a]}}", 'did you mean "denied"'),
        ("{pod: {gpus: many}}", "not a quantity"),
        ("{pod: {spec: {containers: 1}}}", "no list of containers"),
        ("{pod: {name: chat}}, {finish: chta}", 'did you mean "chat"'),
        ("{pod: {name: a}}, {finish: a, expect: {queue: b}}", "a finish validates nothing"),
        ("{file: absent.yaml}", "cannot be read"),
        ("{pod: {namespace: kube-system}}", "never sees"),
        ("{apply: {apiVersion: v1, kind: Secret}, expect: {queue: a}}", "no pod template"),
    ],
)
def test_a_case_that_could_not_check_what_it_says_is_bad_input(run, steps, message):
    with pytest.raises(InputError, match=message):
        run(steps)


def test_a_case_of_a_misspelt_kind_does_not_vanish(run):
    with pytest.raises(InputError, match="of kind Test"):
        run("{pod: {}}", kind="Tests")
