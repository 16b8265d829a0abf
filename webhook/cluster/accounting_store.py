"""Stores the accounting segments in a ring of ConfigMaps, one for each week.

The names are fixed, so that a Role can list them and nothing ever has to be deleted.
"""

import logging
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from datetime import date
from http import HTTPStatus

from webhook.accounting.segment import Segment, StoredSegment, decode, encode
from webhook.cluster.api import Api, ApiError
from webhook.cluster.configmap_store import ConfigMap, compare_and_swap, configmaps_path
from webhook.cluster.versions import unknown_version
from webhook.kube.meta import Metadata
from webhook.quota.periods import ONE_WEEK, day_of, first_day

log = logging.getLogger(__name__)

WEEKS = 60  # the chart's gpuwarden-viewer role lists this many ConfigMaps
KEY = "accounting.json"


class UnknownVersionError(Exception):
    """A later release wrote it."""


class AccountingStore:
    def __init__(self, api: Api, namespace: str) -> None:
        self._api, self._collection = api, configmaps_path(namespace)
        self._versions: dict[date, str] = {}  # by week: the resourceVersion that we may replace
        self.unknown: dict[date, str] = {}  # by week: why a later release's segment was left out

    def read(self, first: date, last: date, today: date) -> list[Segment]:
        """The segments that cover those days, oldest first. If there are none, the newest."""
        weeks = [first_day("Week", today) - ONE_WEEK * age for age in reversed(range(WEEKS))]
        earlier = [week for week in weeks if week + ONE_WEEK <= first]
        segments = self._read_all(week for week in weeks[len(earlier) :] if week <= last)
        for week in weeks:  # The end of a day can be stored in any later week.
            if week > last and not (segments and day_of(segments[-1].until) > last):
                segments += self._read_all([week])
        return segments or self._read_all(earlier)[-1:]

    def write(self, segment: Segment) -> bool:
        """False if someone else has written that week since we read it."""
        week = segment.week
        if week not in self._versions and self._read(week):
            return False
        if week in self.unknown:
            raise UnknownVersionError(self.unknown[week])
        metadata = Metadata(name=name_of(week), resource_version=self._versions[week])
        body = ConfigMap({KEY: encode(segment)}, metadata)
        try:
            self._versions[week] = compare_and_swap(self._api, self._collection, body)
        except ApiError as error:
            if error.status == HTTPStatus.NOT_FOUND and self._versions[week]:
                self._versions[week] = ""
                return self.write(segment)
            if error.status == HTTPStatus.CONFLICT:
                return False
            raise
        return True

    def _read_all(self, weeks: Iterable[date]) -> list[Segment]:
        with ThreadPoolExecutor(8) as pool:
            return list(filter(None, pool.map(self._read, weeks)))

    def _read(self, week: date) -> Segment | None:
        """None if its ConfigMap is missing or unreadable, or still holds an expired week."""
        self._versions.pop(week, None)
        self.unknown.pop(week, None)
        name, segment = name_of(week), None
        found = self._api.find(f"{self._collection}/{name}", ConfigMap)
        text = found.data.get(KEY, "") if found else ""
        if version := unknown_version(text, StoredSegment):
            self.unknown[week] = f"cannot read ConfigMap {name}, which has version {version}"
            return None
        try:
            segment = decode(text) if found else None
        except (ValueError, RecursionError) as error:
            log.warning("ignoring ConfigMap %s, which is damaged: %s", name, error)
        self._versions[week] = found.metadata.resource_version if found else ""
        return segment if segment and segment.week == week else None


def name_of(week: date) -> str:
    return f"gpuwarden-accounting-{week.toordinal() // 7 % WEEKS}"
