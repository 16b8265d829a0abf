from pathlib import Path

import pytest
from msgspec.structs import replace

from tests.accounting.builders import at
from webhook.accounting.segment import decode
from webhook.errors import InputError
from webhook.kube.resources import NO_BOUND
from webhook.live.queues import budget_outlook
from webhook.live.usage import keys_of, period_of, report_of
from webhook.quota.status import QueueUsage

SEGMENT = decode((Path(__file__).parents[1] / "formats/accounting-v1.json").read_text())
NOW = at("2027-03-02T12:01")


def report(*segments, by="queue", now=NOW, month=None, since=None, until=None):
    return report_of(segments, period_of(month, since, until, now), keys_of(by), now)


@pytest.mark.parametrize(
    "month",
    [
        "February",
        "feb",
        "Feb-2027",
        "last month",
        "2027-02",
        "2027-2",
        "2027/02",
        "02/2027",
        "February 2027",
        " feb 2027 ",
        "Last",
    ],
)
def test_a_month_as_people_type_it(month):
    assert str(period_of(month, None, None, NOW)) == "2027-02-01 to 2027-02-28"


@pytest.mark.parametrize(
    ("since", "until", "expected"),
    [
        (None, None, "2027-03-01 to 2027-03-02"),
        ("7d", None, "2027-02-23 to 2027-03-02"),
        ("2027-01-05", "2027-01-05", "2027-01-05 to 2027-01-05"),
        ("2027-01-01T00:00:00Z", "2027-02-01T00:00:00Z", "2027-01-01 to 2027-01-31"),
        ("2027-01-01T00:30+02:00", "2027-01-02T09:00Z", "2026-12-31 to 2027-01-02"),
        (None, "2027-01-20", "2027-01-01 to 2027-01-20"),
    ],
)
def test_a_period_is_the_whole_days_that_it_touches(since, until, expected):
    assert str(period_of(None, since, until, NOW)) == expected


@pytest.mark.parametrize(
    ("typed", "cause"),
    [
        ({"month": "2027-13"}, "not a month. Write one like 2027-03"),
        ({"month": "9999-12"}, "not a month"),
        ({"month": ""}, "not a month"),
        ({"month": "2027-04"}, "but today is 2027-03-02"),
        ({"month": "2027-02", "since": "7d"}, "not both"),
        ({"since": "01/02/2027"}, "not a time"),
        ({"since": "2027-02-30"}, "not a time"),
        ({"since": "2027-02-02", "until": "2027-02-01"}, "ends before it begins"),
        ({"by": "queue,users"}, 'did you mean "user"'),
        ({"by": ","}, "Choose from queue, namespace"),
    ],
)
def test_what_cannot_be_read_is_named(typed, cause):
    with pytest.raises(InputError, match=cause):
        report(**typed)


def test_rows_are_summed_within_the_period_by_any_keys():
    found = report(SEGMENT, by="Day, user", since="2027-03-01", until="2027-03-01")
    rows = [(row.user, row.gpu_hours, row.borrowed_gpu_hours, row.cost) for row in found.rows]
    assert rows == [("ada", 192, 96, 787.2), ("", 1, 0, 0.7)]
    assert (found.total.gpu_hours, found.total.cost) == (193, 787.9)


def test_a_gap_is_reported_only_for_a_period_that_it_touches():
    (gap,) = report(SEGMENT).gaps
    assert gap.startswith("from 2027-03-01T12:00:00Z to 2027-03-01T12:01:15Z, pods that were")
    assert report(SEGMENT, since="2027-03-02").gaps == []


def test_time_before_the_first_record_or_in_a_lost_segment_is_a_gap():
    later = replace(SEGMENT, since=at("2027-03-15T00:00"), until=at("2027-03-16T00:00"), gaps=())
    gaps = report(replace(SEGMENT, gaps=()), later, since="2027-02-01", now=later.until).gaps
    assert gaps == [
        "from 2027-02-01T00:00:00Z to 2027-02-28T23:59:30Z, nothing is on record",
        "from 2027-03-02T12:00:00Z to 2027-03-15T00:00:00Z, nothing is on record",
    ]


def test_silence_after_the_last_record_is_a_gap_only_if_gpus_were_held():
    later = {"since": "2027-03-02", "now": NOW + 3600}
    assert "no leader" in report(SEGMENT, **later).gaps[0]
    assert report(replace(SEGMENT, running=0), **later).gaps == []


def test_a_months_name_is_the_latest_such_month():
    assert str(period_of("November", None, None, NOW)) == "2026-11-01 to 2026-11-30"
    assert str(period_of("March", None, None, NOW)) == "2027-03-01 to 2027-03-31"


@pytest.mark.parametrize(
    ("period", "used", "outlook"),
    [
        ("Month", 0, "this month, and at this pace it lasts"),
        ("Month", 1900, "this month, and at this pace it lasts"),
        ("Month", 4800, "this month, and at this pace it runs out on 2027-03-13"),
        ("Month", 6000, "this month, and it starts again on 2027-04-01"),
        ("Week", 4000, "this week, and at this pace it runs out on 2027-03-12"),
    ],
)
def test_a_budget_says_whether_it_will_last(period, used, outlook):
    queue = QueueUsage(
        name="q", quota=NO_BOUND, budget=6000, budget_used=used, budget_period=period
    )
    assert budget_outlook(queue, at("2027-03-11T00:00")).endswith(outlook)


def test_a_teams_bill_has_only_its_queues():
    period = period_of(None, None, None, NOW)
    whole = report(SEGMENT)
    own = whole.rows[0]
    found = report_of([SEGMENT], period, ["user", "model"], NOW, {own.queue})
    assert found.total.cost == own.cost < whole.total.cost
