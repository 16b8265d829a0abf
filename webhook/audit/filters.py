"""Which records a query asks for."""

import re
from collections.abc import Iterable
from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta

import msgspec

from webhook.audit.entry import Entry, format_time
from webhook.errors import InputError
from webhook.policy.patterns import any_matches
from webhook.policy.settings import seconds

# Checked first, since `fromisoformat` also reads a count of milliseconds as a year and a day.
_DATE = r"(\d{4}-\d\d-\d\d|20\d{6})"
# Formats such as 01/02/2026 are left out, because their day and month are ambiguous.
_DAY_FORMATS = ("%Y-%m-%d", "%Y/%m/%d", "%d %B %Y", "%d %b %Y", "%B %d %Y", "%b %d %Y")
_DAYS_AGO = {"today": 0, "yesterday": 1}


class Filter(msgspec.Struct, frozen=True):
    """A record must meet every field that is set, and any one of a field's values.

    Names are patterns, as in a policy's `match`, and a queue covers its descendants.
    """

    since: str = ""
    until: str = ""
    users: tuple[str, ...] = ()
    namespaces: tuple[str, ...] = ()
    queues: tuple[str, ...] = ()
    rules: tuple[str, ...] = ()
    decisions: tuple[str, ...] = ()
    id_prefixes: tuple[str, ...] = ()
    workload_uid: str = ""

    def __str__(self) -> str:
        values = zip(self.__struct_fields__, msgspec.structs.astuple(self), strict=True)
        return "; ".join(
            f"{name.replace('_', ' ')} {each if isinstance(each, str) else ', '.join(each)}"
            for name, each in values
            if each
        )

    def by_namespace(self, entries: list[Entry]) -> list[Entry]:
        if not self.namespaces:
            return entries
        wanted = matching(self.namespaces, {each.namespace for each in entries})
        return [each for each in entries if each.namespace in wanted]

    def by_own_fields(self, entries: list[Entry]) -> list[Entry]:
        """By all but the user and the queue, which may depend on other records."""
        if self.since:
            entries = [each for each in entries if each.time >= self.since]
        if self.until:
            entries = [each for each in entries if each.time < self.until]
        if self.decisions:
            entries = [each for each in entries if each.decision in self.decisions]
        if self.id_prefixes:
            entries = [each for each in entries if each.id.startswith(self.id_prefixes)]
        if self.workload_uid:
            entries = [each for each in entries if each.workload.uid == self.workload_uid]
        if self.rules:
            rules = {violation.rule for each in entries for violation in each.violations}
            wanted = {rule for rule in rules if matching(self.rules, rule_names(rule))}
            entries = [each for each in entries if any(v.rule in wanted for v in each.violations)]
        return entries

    def by_user(self, entries: list[Entry]) -> list[Entry]:
        if not self.users:
            return entries
        names = {name for each in entries for name in (each.person, each.user)}
        wanted = matching(self.users, names)
        return [each for each in entries if each.person in wanted or each.user in wanted]


def matching(patterns: tuple[str, ...], names: Iterable[str]) -> set[str]:
    """A name also matches itself, since a user's name may contain a pattern's characters."""
    return {name for name in names if name and (name in patterns or any_matches(patterns, name))}


def rule_names(rule: str) -> list[str]:
    """`policy/rule` is also matched by either half."""
    return [rule, *rule.split("/")]


def parse_time(text: str, now: datetime, *, end_of_day: bool = False) -> str:
    """An age such as 1h30m, a date or a time, in the records' form. UTC unless it has an offset."""
    text = text.strip()
    try:
        if re.fullmatch(r"(\d+(\.\d+)?[smhdw])+", text):
            return format_time(now - timedelta(seconds=seconds(text)))
        if day := _day(text, now):
            return format_time(datetime.combine(day + timedelta(days=end_of_day), time()))
        if re.match(rf"{_DATE}[Tt ]\d", text):
            return format_time(datetime.fromisoformat(text.upper()))
    except (ValueError, OverflowError):
        if re.fullmatch(_DATE, text):
            raise InputError(f"{text!r} is not a time: the calendar has no such day.") from None
    raise InputError(
        f"{text!r} is not a time. Write an age (90m, 24h, 7d), a date (2026-01-31)"
        " or a time (2026-01-31T09:00Z)."
    )


def _day(text: str, now: datetime) -> date | None:
    if text.lower() in _DAYS_AGO:
        return now.astimezone(UTC).date() - timedelta(days=_DAYS_AGO[text.lower()])
    if re.fullmatch(_DATE, text):
        return date.fromisoformat(text)
    for form in _DAY_FORMATS:
        with suppress(ValueError):
            return datetime.strptime(text.replace(",", " "), form).replace(tzinfo=UTC).date()
    return None
