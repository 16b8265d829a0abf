import pytest

from tests.accounting.builders import at
from tests.admission.engine import admit, apply
from tests.cluster.builders import job, pod, queue
from webhook.admission.facts import RecentUsage

WEDNESDAY = at("2027-03-03T12:00")


def budgeted(name, period="Month"):
    gpu = {"quota": 1, "budget": {"gpuHours": 2000, "period": period}}
    return queue(name) | {"spec": {"resources": {"gpu": gpu}}}


def warnings(used, *documents, gpus=1):
    given = {"usage": RecentUsage(budgets_used=used), "now": WEDNESDAY}
    return " ".join(apply(job("tune", gpus), *documents, **given).warnings)


@pytest.mark.parametrize(
    ("used", "period", "expected"),
    [
        (1600, "Month", "80% of its monthly budget of 2,000 GPU-hours. Once that is spent, it"),
        (1999, "Week", "99% of its weekly budget"),
        (2500, "Month", "It borrows no more GPUs until 2027-04-01"),
        (2000, "Week", "It borrows no more GPUs until 2027-03-08"),
    ],
)
def test_a_budget_is_warned_of_from_80_percent(used, period, expected):
    assert expected in warnings({"default": used}, budgeted("default", period))


def test_a_budget_with_time_left_is_not_mentioned():
    assert warnings({"default": 1599}, budgeted("default")) == ""


def test_a_pod_that_would_borrow_on_a_parents_spent_budget_is_told_that_it_waits():
    tree = budgeted("top"), queue("default", 2, parent="top")
    said = warnings({"top": 2000}, *tree, gpus=2)
    assert 'will wait: queue "top"' in said
    assert "will borrow" not in said


def test_a_pause_is_warned_of_with_the_queue_that_has_it():
    tree = queue("top", paused=True), queue("default", 2, parent="top")
    (warning,) = admit(pod("p", 1, priority="build"), *tree).decision.warnings
    assert 'queue "top" (above its queue "default") is paused' in warning
