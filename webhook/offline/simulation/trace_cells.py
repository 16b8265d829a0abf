"""Numbers, durations and times in a trace, as exports and spreadsheets write them.

Each reader raises ValueError with what follows the cell's text in the message.
"""

import re
from datetime import UTC, datetime
from functools import cached_property

from webhook.policy.settings import seconds

_YEAR_2001 = 10**9  # A smaller number counts from the start of the trace, not from the epoch.
_YEAR_9000 = 221_845_392_000
_LONGEST_RUNTIME = 10**9

_PLAIN = re.compile(r"[0-9]+(\.[0-9]*)?([eE][-+]?[0-9]{1,2})?")
_GROUPED = re.compile(r"[1-9][0-9]{0,2}([,.' \xa0\u202f][0-9]{3})+([.,][0-9]+)?")
# Slurm's 2-03:04:05, and Python's "2 days, 3:04:05".
_CLOCK = re.compile(r"(?:([0-9]+)(?:-| days?,? ))?([0-9]+):([0-5][0-9]):([0-5][0-9](?:\.[0-9]+)?)")
_DATE = r"([0-9]{1,4})[-/.]([0-9]{1,2})[-/.]([0-9]{1,4})"
_TIME = re.compile(
    rf"{_DATE}(?:[ T,]+([0-9]{{1,2}})(:[0-9:.]+) ?([AP]M)? ?(?:UTC)?(Z|[-+][0-9:]+)?)?"
)
_YEAR_LAST = re.compile(r"(?<![0-9])([0-9]{1,2})[-/.]([0-9]{1,2})[-/.][0-9]{4}(?![0-9])")
_NOT_A_TIME = "is not a time; write one like 2027-03-01 14:30:00, or a number of seconds"


class CellReader:
    """For one file, whose other cells can say what an ambiguous one means."""

    def __init__(self, text: str, delimiter: str) -> None:
        self.delimiter = delimiter
        self.has_dates: bool | None = None  # known once a time has been read
        self._text = text

    def number(self, text: str) -> float | None:
        """None if it is no number. Where commas separate cells, a comma is no decimal mark."""
        if _GROUPED.fullmatch(text):
            marks = re.findall("[.,]", text)
            if len(marks) == 1 and text[-4] in ".," and self.delimiter != ",":
                raise ValueError("may be a fraction or thousands; write a whole number, in digits")
            decimal = marks[-1] if marks and marks.count(marks[-1]) == 1 else ""
            if marks == [","] and text[-4] == ",":
                decimal = ""
            text = re.sub(f"[^0-9{decimal}]", "", text)
        text = text.replace(",", ".")
        return float(text) if _PLAIN.fullmatch(text) else None

    def count(self, text: str) -> int:
        if (number := self.number(text)) is None or not number.is_integer():
            raise ValueError("is not a whole number of 0 or more")
        return int(number)

    def duration(self, text: str) -> float:
        length = self._length(text)
        if length is None:
            raise ValueError("is not a duration; write a number of seconds, 1h30m or 01:30:00")
        if length > _LONGEST_RUNTIME:
            raise ValueError("is more than 30 years; a plain number is in seconds")
        return length

    def time(self, text: str) -> float:
        """Seconds since the epoch or, if not `has_dates`, since the start of the trace."""
        time = self._length(text)
        is_date = time is None or time >= _YEAR_2001
        time = self._date(text) if time is None else time
        if not 0 <= time < _YEAR_9000:
            raise ValueError("is not between the years 1970 and 9000; a number is in seconds")
        if self.has_dates is None:
            self.has_dates = is_date
        elif self.has_dates != is_date:
            first = "a date" if self.has_dates else "a time since the start"
            raise ValueError(f"is unlike the first row's, which is {first}; write them all alike")
        return time

    def _length(self, text: str) -> float | None:
        if (number := self.number(text)) is not None:
            return number
        if clock := _CLOCK.fullmatch(text):
            days, hours, minutes, rest = (float(part or 0) for part in clock.groups())
            return ((days * 24 + hours) * 60 + minutes) * 60 + rest
        try:
            return seconds(text.replace(" ", ""))
        except ValueError:
            return None

    def _date(self, text: str) -> float:
        """With no time zone, it is in UTC."""
        if (parts := _TIME.fullmatch(" ".join(text.upper().split()))) is None:
            raise ValueError(_NOT_A_TIME)
        year, month, day, hours, clock, half, zone = parts.groups("")
        if len(day) == 4:
            day, month, year = (year, month, day) if self._day_first else (month, year, day)
        hour = int(hours or 0) % 12 + 12 * (half == "PM") if half else int(hours or 0)
        try:
            parsed = datetime.fromisoformat(f"{year}-{month:0>2}-{day:0>2}T{hour:02}{clock}{zone}")
        except ValueError:
            raise ValueError(_NOT_A_TIME) from None
        return parsed.replace(tzinfo=parsed.tzinfo or UTC).timestamp()

    @property
    def _day_first(self) -> bool:
        if len(self._orders) != 1:
            raise ValueError("may have its day or its month first; write dates like 2027-03-01")
        return True in self._orders

    @cached_property
    def _orders(self) -> set[bool]:
        """Whether the day comes first, by each date of the file that has a day above 12."""
        dates = (map(int, found.groups()) for found in _YEAR_LAST.finditer(self._text))
        return {first > 12 for first, second in dates if max(first, second) > 12}
