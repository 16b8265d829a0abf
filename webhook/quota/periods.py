"""Days, weeks and months in UTC. A day is a `date`, and a week starts on Monday."""

from datetime import UTC, date, datetime, timedelta
from typing import Literal

ONE_DAY = timedelta(days=1)
ONE_WEEK = timedelta(weeks=1)
HOUR = 3600

Period = Literal["Month", "Week"]


def day_of(seconds: float) -> date:
    return datetime.fromtimestamp(seconds, UTC).date()


def start_of(day: date) -> float:
    return datetime(day.year, day.month, day.day, tzinfo=UTC).timestamp()


def first_day(period: Period, day: date) -> date:
    """Of the month or the week that has this day."""
    return day.replace(day=1) if period == "Month" else day - timedelta(days=day.weekday())


def next_first_day(period: Period, day: date) -> date:
    return first_day(period, first_day(period, day) + ONE_DAY * (31 if period == "Month" else 7))
