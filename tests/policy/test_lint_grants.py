import pytest

from tests.accounting.builders import at
from tests.policy.documents import gpu_queue, settings
from webhook.policy.lint import lint
from webhook.policy.loading import folder_entries, load_folder

MODELS = settings("gpuModels: [{name: h100, nodeSelector: {matchLabels: {model: h100}}}]")
GRANT = "grants: [{gpus: 8, until: 2027-03-08}]"
CHILD = gpu_queue("a", f"quota: 2, {GRANT}", "parentQueue: top")


@pytest.mark.parametrize(
    ("text", "checks"),
    [
        (gpu_queue("a", GRANT), []),
        (gpu_queue("a", "grants: [{gpus: 8, until: 2027-03-01}]"), ["expired-grant"]),
        (MODELS + gpu_queue("a", GRANT.replace("8,", "8, model: h100,")), []),
        (MODELS + gpu_queue("a", GRANT.replace("8,", "8, model: h10,")), ["unknown-model"]),
        (gpu_queue("top", "") + CHILD, []),
        (gpu_queue("top", "quota: 4") + CHILD, ["grant-above-parent"]),
        (gpu_queue("top", f"quota: 4, {GRANT}") + CHILD, []),
        (gpu_queue("a", "quota: 2, limit: 4, budget: {gpuHours: 10}"), []),
        (gpu_queue("a", "quota: 4, limit: 4, budget: {gpuHours: 10}"), ["budget-never-spent"]),
    ],
)
def test_grants_and_budgets_that_do_nothing_are_found(tmp_path, text, checks):
    (tmp_path / "queues.yaml").write_text(text)
    found = lint(folder_entries(tmp_path), load_folder(None), at("2027-03-01T12:00"))
    assert [finding.check for finding in found] == checks
