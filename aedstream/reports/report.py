"""Sums a store's events for each period and label."""

import sqlite3
import time
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import tzinfo
from itertools import islice, takewhile
from pathlib import Path
from typing import NamedTuple

from ..errors import AedstreamError
from ..messages.ranks import rank_of
from ..store.totals import Snapshot, Stretch, Total, snapshot_of
from .listened import Listening
from .periods import (
    NIGHT,
    WHOLE_DAY,
    By,
    DailySpan,
    Period,
    days_from,
    hours_from,
)
from .spelling import respelled

# Eleven years of hours, and fewer rows than a spreadsheet holds.
MAX_PERIODS = 100_000
MAX_ROWS = 1_000_000
_NOTHING = Total()


@dataclass(frozen=True)
class Question:
    """since_s and until_s are Unix times. Without them, it covers all that the store holds.

    With since_s alone, it runs until now.
    """

    zone: tzinfo
    by: By = "day"
    night: DailySpan = NIGHT
    labels: Sequence[str] | None = None
    source: str | None = None
    since_s: float | None = None
    until_s: float | None = None

    def __post_init__(self) -> None:
        if self.since_s is not None and self.until_s is not None and self.since_s >= self.until_s:
            raise AedstreamError("the time ends before it begins; until must be later than since")


class Row(NamedTuple):
    """listened_s is None where the store did not record it."""

    period: Period
    label: str
    total: Total
    listened_s: float | None


@dataclass(frozen=True)
class Report:
    """It has a row for every period and label. If no label sounded, the one label is empty."""

    question: Question
    sources: Sequence[str]
    labels: Sequence[str]
    periods: Sequence[Period]
    rows: Sequence[Row]
    has_deletions: bool

    @property
    def is_calibrated(self) -> bool:
        return any(row.total.max_level_db_spl is not None for row in self.rows)

    def rows_of(self, label: str) -> Sequence[Row]:
        return self.rows[self.labels.index(label) :: len(self.labels)]


def read_report(store: Path, question: Question) -> Report:
    """A failure of the database is left to the caller, as sqlite3.Error."""
    with snapshot_of(store, question.source) as snapshot:
        _check_source(snapshot, question.source)
        listening = Listening(snapshot)
        stretches = listening.stretches
        periods = _periods(question, snapshot, stretches)
        totals = [snapshot.totals(period.began_s, period.ended_s) for period in periods]
        labels = _labels(question, set().union(*totals), snapshot, stretches)
        began_s, ended_s = (periods[0].began_s, periods[-1].ended_s) if periods else (0, 0)
        has_deletions = snapshot.has_deletions(began_s, ended_s)
        in_use = {
            each.source for each in stretches if each.began_s < ended_s and each.ended_s > began_s
        }
        sources = [question.source] if question.source else sorted(in_use) or snapshot.sources()
    if len(periods) * len(labels) > MAX_ROWS:
        raise AedstreamError(f"that is over {MAX_ROWS:,} rows; choose fewer labels, or less time")

    listened_s = listening.seconds(labels, periods)
    rows = []
    for index, period in enumerate(periods):
        for label in labels:
            total = totals[index].get(label, _NOTHING)
            rows.append(Row(period, label, total, listened_s[label][index]))
    return Report(question, sources, labels, periods, rows, has_deletions)


def make_report(store: Path, question: Question) -> Report:
    try:
        return read_report(store, question)
    except sqlite3.Error as error:
        raise AedstreamError(f"{store}: the store cannot be read ({error})") from None


def _check_source(snapshot: Snapshot, source: str | None) -> None:
    if source is None:
        return
    sources = snapshot.sources()
    if source not in sources:
        known = ", ".join(sources) or "none yet"
        raise AedstreamError(f"the store has no source {source!r}; it has {known}")


def _periods(question: Question, snapshot: Snapshot, stretches: Sequence[Stretch]) -> list[Period]:
    known_times_s = snapshot.event_times()
    for stretch in stretches:
        known_times_s += [stretch.began_s, stretch.ended_s - 1e-3]
    if question.since_s is not None:
        known_times_s.append(time.time())
    first_s = min(known_times_s, default=None) if question.since_s is None else question.since_s
    last_s = max(known_times_s, default=None) if question.until_s is None else question.until_s
    if first_s is None or last_s is None:
        return []
    return periods_between(question, first_s, last_s)


def periods_between(question: Question, first_s: float, last_s: float) -> list[Period]:
    """Whole ones, unless the question's own times cut the first or the last."""
    if question.by == "hour":
        endless = hours_from(first_s, question.zone)
    else:
        span = question.night if question.by == "night" else WHOLE_DAY
        endless = days_from(first_s, question.zone, span)
    wanted = takewhile(lambda period: period.began_s <= last_s, endless)
    periods = list(islice(wanted, MAX_PERIODS + 1))
    if len(periods) > MAX_PERIODS:
        raise AedstreamError(f"that is over {MAX_PERIODS:,} {question.by}s; choose less time")

    if periods and question.since_s is not None:
        periods[0] = periods[0]._replace(began_s=max(periods[0].began_s, question.since_s))
    if periods and question.until_s is not None:
        periods[-1] = periods[-1]._replace(ended_s=min(periods[-1].ended_s, question.until_s))
    return [period for period in periods if period.length_s > 0]


def _labels(
    question: Question, sounded: Collection[str], snapshot: Snapshot, stretches: Sequence[Stretch]
) -> list[str]:
    """A mistyped label is refused, since rows of zeros would say that it never happened."""
    if question.labels is None:
        return sorted(sounded, key=lambda label: (rank_of(label), label)) or [""]
    known = {*sounded, *snapshot.labels()}
    label_sets = {stretch.labels for stretch in stretches}
    for label_set in label_sets:
        known |= label_set or set()
    labels = []
    for given in question.labels:
        label = respelled(given, known)
        if label is None:
            choices = ", ".join(sorted(known)) or "none yet"
            raise AedstreamError(f"the store has no record of {given!r}; it has {choices}")
        labels.append(label)
    return list(dict.fromkeys(labels))
