import pytest

from webhook.kube.selectors import Requirement


@pytest.mark.parametrize(
    ("value", "bound", "holds"),
    [
        ("12", "11", True),
        ("012", "11", True),
        ("11", "11", False),
        ("12_4", "11", False),
        ("12", "1_1", False),
        ("12.4", "11", False),
        ("", "11", False),
    ],
)
def test_gt_holds_only_between_integers_that_kubernetes_can_parse(value, bound, holds):
    assert Requirement("cuda", "Gt", (bound,)).holds_for({"cuda": value}) is holds
