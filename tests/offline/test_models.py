"""What the commands that have no nodes make of GPU models."""

import json

import pytest

from tests.cluster.builders import deployment, pod, policy
from tests.cluster.models import CLOUD, PRODUCT, PRODUCTS, model_queue, naming, three_models
from webhook.offline.check import check_files
from webhook.policy.lint import lint
from webhook.policy.loading import checked_entries, load_folder
from webhook.policy.source import Document

POLICY = [three_models(), model_queue("default", l4=2, h100=3)]


def check(tmp_path, *manifests):
    (tmp_path / "all.yaml").write_text("\n---\n".join(map(json.dumps, [*POLICY, *manifests])))
    return check_files([tmp_path / "all.yaml"], None).results


def test_check_fills_the_models_in_order_and_then_denies(tmp_path):
    chat, last, denied = check(
        tmp_path, deployment("chat", 1, replicas=4), *(pod(n, 1, priority="build") for n in "ab")
    )
    assert [each.pods[0].gpu_model for each in (chat, last)] == ["l4", "h100"]
    assert (chat.allowed, last.allowed, denied.allowed) == (True, True, False)
    assert "l4 2 of 2, h100 3 of 3" in denied.violations[0].message


@pytest.mark.parametrize(
    ("shape", "models", "checked"),
    [
        ({}, ["l4", "a100", "h100", "other"], True),
        ({"labels": naming("h100")}, ["h100"], True),
        ({"nodeSelector": {PRODUCT: PRODUCTS["a100"]}}, ["a100"], True),
        ({"nodeSelector": {PRODUCT: "Tesla-T4"}}, ["other"], True),
        ({"nodeSelector": {CLOUD: "nvidia-l4"}}, ["l4", "a100", "h100", "other"], False),
    ],
)
def test_check_says_when_it_cannot_tell_a_pods_models(tmp_path, shape, models, checked):
    (result,) = check(tmp_path, pod("a", 1, **shape))
    assert (result.pods[0].gpu_models, result.checked) == (models, checked)
    assert any("cannot be told" in each for each in result.warnings) != checked


def test_lint_finds_a_model_that_the_settings_do_not_define():
    rule = {"name": "r", "match": {"gpuModels": ["b200"]}, "maximum": {"perPod": {"gpu": 1}}}
    documents = three_models(), model_queue("q", h10=1, other=1), policy("p", rule)
    entries = checked_entries(Document(each, "f") for each in documents)
    found = [each.message for each in lint(entries, load_folder(None), 0)]
    assert sorted(found) == [
        'no model is "b200"; define it in the Settings\' gpuModels',
        'no model is "h10"; did you mean "h100"?',
    ]
