"""init, lint, test, schema, convert and `check --explain`, run as a person runs them."""

import json
import subprocess
import sys
from xml.etree import ElementTree

import pytest

from tests.cluster.builders import deployment, job, pod
from tests.policy.documents import gpu_queue, kai_queue, settings


@pytest.fixture
def run(tmp_path):
    def command(*arguments, stdin="", exits=0):
        line = [sys.executable, "-m", "webhook", *arguments]
        done = subprocess.run(line, input=stdin, capture_output=True, text=True, cwd=tmp_path)
        assert done.returncode == exits, done.stderr
        assert "Traceback" not in done.stderr
        return done

    return command


def test_cases_that_fail_in_warn_mode_name_it_as_the_cause(run, tmp_path):
    run("init", "mine")
    (tmp_path / "mine/settings.yaml").write_text(settings("mode: Warn"))
    assert "The Settings' mode is Warn" in run("test", "mine", exits=1).stderr


def test_a_new_folder_passes_until_it_is_edited_wrongly(run, tmp_path):
    run("init", "mine")
    assert run("lint", "mine").stdout == ""
    assert json.loads(run("test", "mine", "-o", "json").stdout)["untouchedRules"] == []
    assert (tmp_path / "mine/gpuwarden.schema").read_text() == run("schema").stdout
    assert "not empty" in run("init", "mine", exits=2).stderr

    (tmp_path / "mine/queues.yaml").write_text(gpu_queue("default", "quota: 9, limit: 8"))
    (finding,) = json.loads(run("lint", "mine", "-o", "json", exits=1).stdout)
    assert (finding["file"], finding["check"]) == ("mine/queues.yaml", "quota-above-limit")
    assert 'expected: ["quota"]\n       actual:   []' in run("test", "mine", exits=1).stdout
    assert (
        ElementTree.fromstring(run("test", "mine", "-o", "junit", exits=1).stdout).get("failures")
        == "1"
    )

    (tmp_path / "mine/queues.yaml").write_text(gpu_queue("default", "qouta: 9"))
    assert "mine/queues.yaml:1: " in run("lint", "mine", exits=2).stderr


def test_converted_queues_can_be_piped_to_lint(run):
    bounds = "resources: {gpu: &b {quota: 2000, limit: -1}, cpu: *b, memory: *b}"
    ours = run("convert", "-", stdin=kai_queue("team", bounds)).stdout
    assert "cpu:\n      quota: 2\n    memory:\n      quota: 2G\n" in ours
    run("lint", "-", stdin=ours)
    assert "no scheduling.run.ai/v2 Queue" in run("convert", "-", stdin=ours, exits=2).stderr


def test_explain_shows_the_diff_and_what_each_rule_did(run):
    manifest = json.dumps(job("tune", 3))
    assert (
        "+  priorityClassName: train"
        in run("check", "-", "--explain", stdin=manifest, exits=1).stdout
    )
    (result,) = json.loads(
        run("check", "-", "--explain", "-o", "json", stdin=manifest, exits=1).stdout
    )
    rules = {each["rule"]: each for each in result["pods"][0]["explanation"]["rules"]}
    assert rules["shipped/notebooks"]["detail"] == "match.ownerKinds does not hold"
    assert rules["shipped/everything-else"]["detail"] == "sets the class train"
    assert rules["shipped/max-gpus"]["outcome"] == "denied"
    assert "policy.yaml:" in rules["shipped/max-gpus"]["source"]


def test_junit_stays_well_formed_whatever_the_names(run):
    manifests = json.dumps([pod("fine", 1), pod("<b>&\x1b", 3)])
    suites = ElementTree.fromstring(
        run("check", "-", "-o", "junit", stdin=manifests, exits=1).stdout
    )
    fine, denied = suites.iter("testcase")
    assert fine.find("failure") is None
    assert denied.get("name") == "Pod default/<b>&\ufffd"
    assert denied.find("failure").text.startswith("shipped/max-gpus")


@pytest.mark.parametrize(
    ("manifest", "message"),
    [
        (deployment("web", 1, replicas="n/a"), "spec.replicas: expected a whole number"),
        (deployment("web", 1) | {"kind": "deployment"}, 'did you mean "apps/Deployment"?'),
        (deployment("web", 1) | {"metadata": {}}, "a name or a generateName"),
    ],
)
def test_check_does_not_guess_at_a_manifest_that_a_cluster_would_refuse(run, manifest, message):
    assert message in run("check", "-", stdin=json.dumps(manifest), exits=2).stderr


def test_a_name_that_the_locale_cannot_spell_is_escaped(run, monkeypatch):
    monkeypatch.setenv("PYTHONIOENCODING", "ascii")
    assert "caf\\xe9" in run("check", "-", stdin=json.dumps(pod("café"))).stdout
    (result,) = json.loads(run("check", "-", "-o", "json", stdin=json.dumps(pod("café"))).stdout)
    assert result["name"] == "café"


def test_a_command_that_was_given_nothing_says_what_it_looked_at(run):
    assert "nothing was checked" in run("check", "-").stderr
    assert all("shipped policy" in run(command).stderr for command in ("lint", "test"))
    run("init", "mine")
    assert "Name the policy folder" in run("test", "mine/tests/quota.yaml", exits=2).stderr


def test_check_sums_up_a_folder_and_then_names_the_file_that_is_no_manifest(run, tmp_path):
    manifests = [pod("a", 1), pod("b", 9), pod("c", annotations={"gpu-fraction": "0.5"})]
    (tmp_path / "pods.yaml").write_text(json.dumps(manifests))
    (tmp_path / "values.yaml").write_text("replicas: 1")
    done = run("check", ".", exits=2)
    assert 'not checked: Pod "c"' in done.stdout
    assert "1 allowed, 1 denied, 1 not checked\nerror: values.yaml:1: " in done.stderr
    cases = ElementTree.fromstring(run("check", ".", "-o", "junit", exits=2).stdout)[0]
    marks = [[each.tag for each in case if each.tag != "system-out"] for case in cases]
    assert marks == [[], ["failure"], ["skipped"], ["failure"]]


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the limit")
def test_running_out_of_memory_is_a_message_and_not_a_denial(tmp_path):
    (tmp_path / "large.yaml").write_text("a: [" + "[], " * 3_000_000 + "]")
    limited = 'ulimit -v 200000; exec "$0" -m webhook check "$1"'
    line = ["sh", "-c", limited, sys.executable, tmp_path / "large.yaml"]
    done = subprocess.run(line, capture_output=True, text=True)
    assert (done.returncode, done.stderr[:20]) == (2, "error: out of memory")
