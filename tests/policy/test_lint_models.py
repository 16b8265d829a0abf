import pytest

from tests.cluster.builders import queue, settings
from webhook.policy.lint import lint
from webhook.policy.loading import checked_entries, load_folder
from webhook.policy.source import Document


def model(name, capacity=None, **labels):
    sized = {"capacity": capacity} if capacity else {}
    return {"name": name, "nodeSelector": {"matchLabels": labels or {"gpu": name}}, **sized}


def by_model(name, parent=None, **quotas):
    document = queue(name, parent=parent)
    models = {key: {"quota": quota} for key, quota in quotas.items()}
    document["spec"]["resources"] = {"gpu": {"models": models}}
    return document


SIZED, UNSIZED = (settings(gpuModels=[model("h100", size)]) for size in (16, None))


@pytest.mark.parametrize(
    ("documents", "checks"),
    [
        ([SIZED, by_model("a", h100=8), by_model("b", h100=8), queue("c", 0)], []),
        ([SIZED, by_model("a", h100=8), by_model("b", h100=9)], ["model-oversubscribed"]),
        ([UNSIZED, by_model("a", h100=8), by_model("b", h100=9)], []),
        ([SIZED, by_model("a", h100=8), queue("b", 8)], []),
        ([SIZED, by_model("a", h100=8), queue("b", 9)], ["queue-without-models"]),
        ([UNSIZED, by_model("a", h100=8), queue("b", 1)], ["queue-without-models"]),
        ([UNSIZED, queue("a", 8), queue("b", 8)], []),
        ([SIZED, by_model("top", h100=8), queue("a", 8, parent="top")], []),
        (
            [SIZED, queue("top"), by_model("a", "top", h100=16), queue("b", 1, parent="top")],
            ["queue-without-models"],
        ),
        (
            [
                settings(gpuModels=[model("h100"), model("l4")]),
                by_model("top", h100=4, l4=4),
                by_model("a", "top", h100=8),
            ],
            ["children-above-parent"],
        ),
        (
            [settings(gpuModels=[model("any", gpu="a"), model("spot", gpu="a", spot="yes")])],
            ["models-overlap"],
        ),
    ],
)
def test_lint_finds_what_it_can_tell_of_models_without_nodes(documents, checks):
    entries = checked_entries(Document(each, "policy.yaml") for each in documents)
    assert [each.check for each in lint(entries, load_folder(None), 0)] == checks
