"""Record ids. They are ULIDs: 26 characters that sort by time and have no look-alike letters."""

import random
import time
from datetime import UTC, datetime

_DIGITS = "0123456789ABCDEFGHJKMNPQRSTVWXYZ"
_PAIRS = [high + low for high in _DIGITS for low in _DIGITS]
_RANDOM_BITS = 80
_TIME_DIGITS = 10
ID_PATTERN = f"0[{_DIGITS}]{{25}}"


def new_id(now: float | None = None) -> str:
    """Unique, but predictable. Python reseeds `random` in each forked worker."""
    milliseconds = int((time.time() if now is None else now) * 1000)
    number = milliseconds << _RANDOM_BITS | random.getrandbits(_RANDOM_BITS)
    return "".join([_PAIRS[number >> shift & 1023] for shift in range(120, -1, -10)])


def time_of(identifier: str) -> datetime:
    milliseconds = 0
    for digit in identifier[:_TIME_DIGITS]:
        milliseconds = milliseconds * len(_DIGITS) + _DIGITS.index(digit)
    return datetime.fromtimestamp(milliseconds / 1000, UTC)
