import json
from datetime import date
from pathlib import Path

import pytest
from msgspec.structs import replace

from tests.accounting.builders import at, busy_week, hours
from webhook.accounting.charges import Account, Charge
from webhook.accounting.segment import MAX_BYTES, OTHERS, Gap, decode, encode
from webhook.cluster.accounting_store import name_of
from webhook.quota.periods import ONE_DAY, first_day

SAMPLE = (Path(__file__).parents[1] / "formats/accounting-v1.json").read_text()
NOW = at("2027-03-01T12:00")


def test_the_stored_sample_opens_whole():
    segment = decode(SAMPLE)
    ada = date(2027, 3, 1), Account("vision", "vision-dev", "ada", "h100")
    assert segment.charges.by_account[ada] == Charge(691200, 345600, 787.2)
    assert json.loads(encode(segment)) == json.loads(SAMPLE)


def test_damage_is_named():
    with pytest.raises(ValueError, match="no account 7"):
        decode(SAMPLE.replace("[1, ", "[7, "))


def test_a_week_of_a_thousand_users_fills_under_half_a_config_map():
    text = encode(busy_week(NOW, users=1000))
    assert len(text) < MAX_BYTES / 2
    assert len(hours(decode(text).charges)) == 1000


def test_no_week_is_overwritten_within_400_days():
    weeks = {first_day("Week", date(2027, 3, 1) - ONE_DAY * age) for age in range(401)}
    assert len({name_of(week) for week in weeks}) == len(weeks)


def test_with_too_many_users_the_smallest_are_merged_and_totals_are_kept():
    segment = busy_week(NOW, users=3500)
    text = encode(segment)
    opened = decode(text).charges
    assert len(text) <= MAX_BYTES
    assert hours(opened, "namespace") == pytest.approx(hours(segment.charges, "namespace"))
    assert {OTHERS, "first.last-63@example.com"} <= hours(opened).keys()
    assert "first.last-64@example.com" not in hours(opened)


def test_too_many_gaps_are_joined_and_none_is_lost():
    gaps = tuple(Gap(index, index + 0.5) for index in range(150))
    kept = decode(encode(replace(decode(SAMPLE), gaps=gaps))).gaps
    assert kept == (Gap(0, 50.5), *gaps[51:])
