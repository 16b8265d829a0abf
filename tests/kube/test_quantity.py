import json
from contextlib import suppress
from fractions import Fraction

import pytest
from hypothesis import given
from hypothesis import strategies as st

from webhook.kube.quantity import QuantityError, parse_quantity
from webhook.kube.resources import amount_of, describe, format_amount


@pytest.mark.parametrize(
    ("quantity", "value"),
    [
        ("500m", "0.5"),
        ("16Gi", 16 * 2**30),
        ("1k", 1000),
        ("1e3", 1000),
        ("1E", 10**18),
        ("2.", 2),
        ("-.5", "-0.5"),
        ("0.1n", "1e-9"),
        (2, 2),
        (0.1, "0.1"),
        (1e21, 10**21),
    ],
)
def test_a_quantity_is_read_exactly(quantity, value):
    assert parse_quantity(quantity) == Fraction(value)


@pytest.mark.parametrize(
    "text",
    ["", "1GB", "1 Gi", "1K", "1\n", "\u0661", "nan", "1e999999999", "9" * 10_000, "1_000", True],
)
def test_anything_else_is_refused_with_an_example(text):
    with pytest.raises(QuantityError, match="write one like"):
        parse_quantity(text)


def test_kubernetes_own_vectors_pass(field):
    cases = json.loads((field / "vectors" / "quantity.json").read_text())["cases"]
    assert cases
    for case in cases:
        value = None
        with suppress(QuantityError):
            value = parse_quantity(case["input"])
        assert value == (Fraction(case["value"]) if case["valid"] else None), case


@given(st.text("0123456789.+-eEiKMGmk ", max_size=12) | st.text())
def test_no_text_does_worse_than_be_refused(text):
    with suppress(QuantityError):
        assert (parse_quantity(text) * 10**9).denominator == 1


@given(st.sampled_from(["gpu", "cpu", "memory"]), st.integers(0, 2**62))
def test_what_we_print_reads_back_the_same(resource, amount):
    assert amount_of(resource, format_amount(resource, amount)) == amount


@pytest.mark.parametrize(
    ("resource", "amount", "words"),
    [
        ("gpu", 1000, "1 GPU"),
        ("gpu", 10_000, "10 GPUs"),
        ("gpu", 0, "0 GPUs"),
        ("cpu", 500, "0.5 CPUs"),
        ("memory", 1536 * 2**20, "1536Mi of memory"),
        ("memory", 2 * 10**9, "2G of memory"),
    ],
)
def test_amounts_read_as_people_say_them(resource, amount, words):
    assert describe(resource, amount) == words
