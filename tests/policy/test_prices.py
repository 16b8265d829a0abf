import pytest

from tests.accounting.builders import prices
from webhook.policy.loading import load_objects
from webhook.policy.source import DocumentError


@pytest.mark.parametrize(("typed", "price"), [(4.1, 4.1), ("4.10", 4.1), (0, 0), (1e-5, 1e-5)])
def test_a_price_is_a_number_in_quotes_or_not(typed, price):
    (model,) = load_objects([prices(l4=typed)]).settings.gpu_models
    assert model.hourly_price == price


@pytest.mark.parametrize("typed", ["$4.10", "4,10", "4.10 USD", "4.10/h", "4m", "", -1, 1e300])
def test_anything_else_is_refused_with_the_form_to_use(typed):
    with pytest.raises(DocumentError, match=r"hourlyPrice.*is not a price; write a number"):
        load_objects([prices(l4=typed)])
