import pytest

from tests.policy.documents import gpu_queue, policy, queue, settings
from webhook.policy.lint import lint
from webhook.policy.loading import folder_entries, load_folder
from webhook.policy.source import DocumentError

KNOWN = settings("users: {annotateWorkloads: true}")
TO_NB = "queue: {default: nb}"
TEAM = queue("team", "namespaces: [team]")


@pytest.mark.parametrize(
    ("text", "checks"),
    [
        (gpu_queue("a", "perUser: {limit: 2}"), ["unknown-users"]),
        (gpu_queue("a", "perUser: {limit: -1}"), []),
        (KNOWN + gpu_queue("a", 'perUser: {limit: "2"}'), []),
        (KNOWN + gpu_queue("a", "quota: 2, limit: 2, perUser: {limit: 2}"), ["per-user-too-high"]),
        (policy(TO_NB), ["unknown-queue"]),
        (queue("nb") + policy(TO_NB), []),
        (queue("nb") + policy(TO_NB, TO_NB), ["shadowed-rule"]),
        (queue("nb") + queue("a", "parentQueue: nb") + policy(TO_NB), ["unusable-default-queue"]),
        (queue("nb") + TEAM + policy(TO_NB), ["unusable-default-queue"]),
        (queue("nb", "namespaces: [hub]") + policy(TO_NB), ["unusable-default-queue"]),
        (queue("nb", "namespaces: ['*']") + TEAM + policy(TO_NB), []),
        (queue("nb") + TEAM + policy(f"match: {{namespaces: [hub]}}, {TO_NB}"), []),
    ],
)
def test_limits_and_default_queues_that_would_surprise_are_found(tmp_path, text, checks):
    (tmp_path / "policy.yaml").write_text(text)
    assert [each.check for each in lint(folder_entries(tmp_path), load_folder(None), 0)] == checks


@pytest.mark.parametrize(
    ("text", "field"),
    [
        (gpu_queue("a", "perUser: {limit: two}"), "perUser.limit"),
        (gpu_queue("a", "perUser: {limit: -2}"), "perUser.limit"),
        (gpu_queue("a", "perUser: 2"), "perUser"),
        (queue("a", "ordering: fair"), "ordering"),
        (settings("users: {labels: ['not a label']}"), "users.labels[0]"),
        (policy("queue: {default: ''}"), "queue: is empty"),
        (policy("queue: {default: Not_A_Name}"), "queue.default"),
        (policy(f"match: {{queues: [a]}}, {TO_NB}"), "match.queues"),
        (policy(f"exclude: {{expression: preemptible}}, {TO_NB}"), "exclude.expression"),
        (policy(f"priority: {{default: build}}, {TO_NB}"), "queue and priority"),
    ],
)
def test_a_mistake_is_refused_with_its_field(tmp_path, text, field):
    (tmp_path / "policy.yaml").write_text(text)
    with pytest.raises(DocumentError) as refused:
        load_folder(tmp_path)
    assert field in str(refused.value)
