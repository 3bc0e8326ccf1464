"""What the History view has chosen to show, read from a URL."""

import time
from collections.abc import Mapping
from dataclasses import dataclass, replace
from datetime import tzinfo
from math import inf, isfinite
from typing import Annotated, Literal, NamedTuple

import msgspec

from ...errors import AedstreamError
from ...local_time import parse_time, zone_named
from ...reports.periods import By
from ...reports.ranges import NamedRange, bounds_of
from ...reports.report import Question
from ...settings_file import Settings
from ...store.counted import CountedEvents, EventFilter, Seen
from ...store.history import Place
from .documented import parse_place

# Until the year 2200, as local_time allows.
_UnixTime = Annotated[float, msgspec.Meta(ge=-2.3e9, le=7.3e9)]


class Moment(NamedTuple):
    """When a view was filled. It asks as of then, so that its rows stay where they are."""

    store_id: str
    time_s: _UnixTime
    last_live: Annotated[int, msgspec.Meta(ge=0)]
    last_imported: Annotated[int, msgspec.Meta(ge=0)]

    @property
    def seen(self) -> Seen:
        return Seen(self.last_live, self.last_imported)

    def __str__(self) -> str:
        return "_".join(map(str, self))


class _Parameters(Settings, frozen=True, kw_only=True):
    """bar is the part of the range that was chosen in the chart. See CountedEvents for also."""

    zone: str = "UTC"
    range: NamedRange | Literal["all", "custom"] = "all"
    since: str | None = None
    until: str | None = None
    bar: tuple[_UnixTime, _UnixTime] | None = None
    label: str | None = None
    source: str | None = None
    as_of: Moment | None = None
    wrong: bool = False
    before: str | None = None
    also: tuple[int, ...] = ()
    by: By = "day"


_LISTS = ("bar", "as_of", "also")


@dataclass(frozen=True)
class Choices:
    given: _Parameters
    zone: tzinfo
    moment: Moment
    before: Place | None

    def whole_range(self, now_s: float) -> EventFilter:
        """A range such as tonight depends on when it is asked for."""
        given = self.given
        since_s, until_s = -inf, inf
        if given.range == "custom":
            if given.since:
                since_s = parse_time(given.since, self.zone).timestamp()
            if given.until:
                until_s = parse_time(given.until, self.zone).timestamp()
            if since_s >= until_s:
                raise AedstreamError("the end must be later than the beginning")
        elif given.range != "all":
            since_s, until_s = bounds_of(given.range, now_s, self.zone)
        return EventFilter(since_s, until_s, given.label, given.source, given.wrong)

    def shown(self) -> EventFilter:
        wanted = self.whole_range(self.moment.time_s)
        if self.given.bar:
            since_s, until_s = self.given.bar
            return replace(wanted, since_s=since_s, until_s=until_s)
        return wanted

    def question(self, wanted: EventFilter) -> Question:
        return Question(
            self.zone,
            self.given.by,
            labels=[wanted.label] if wanted.label else None,
            source=wanted.source,
            since_s=wanted.since_s if isfinite(wanted.since_s) else None,
            until_s=wanted.until_s if isfinite(wanted.until_s) else None,
        )


def read_choices(query: Mapping[str, str], events: CountedEvents) -> Choices:
    values = {
        key: text.split("_") if key in _LISTS else text for key, text in query.items() if text
    }
    try:
        given = msgspec.convert(values, _Parameters, strict=False)
        before = parse_place(given.before) if given.before else None
        "".join(query.values()).encode()  # SQLite takes only UTF-8
    except (msgspec.ValidationError, ValueError):
        raise AedstreamError("that address is not understood; choose a time again") from None
    return Choices(given, zone_named(given.zone), _moment(given.as_of, events), before)


def _moment(asked: Moment | None, events: CountedEvents) -> Moment:
    """A store that was replaced, or restored from a backup, gives out its numbers again."""
    store_id, latest = events.latest()
    if asked and asked.store_id == store_id:
        is_past = (
            asked.last_live <= latest.last_live and asked.last_imported <= latest.last_imported
        )
        if is_past:
            return asked
    return Moment(store_id, round(time.time(), 3), *latest)
