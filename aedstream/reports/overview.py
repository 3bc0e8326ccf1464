"""A report in few enough bars for a phone's screen: hours, days, weeks, months or years."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from datetime import date
from itertools import groupby
from typing import NamedTuple

from ..store.totals import Snapshot, Total
from .listened import Listening
from .periods import HOUR_S, Period
from .report import Question, periods_between
from .spelling import respelled

MAX_BARS = 31
# Days that give the same answer share a bar. Weeks begin on Monday.
_UNITS: dict[str, Callable[[date], object]] = {
    "day": lambda day: day,
    "week": lambda day: day.isocalendar()[:2],
    "month": lambda day: (day.year, day.month),
    "year": lambda day: day.year,
}


class Bar(NamedTuple):
    """totals has the labels that began in it. n_wrong events are left out of those."""

    period: Period
    totals: dict[str, Total]
    n_wrong: int
    listened_s: float | None


class Overview(NamedTuple):
    """label is the question's, as the store spells it. sounded has the others too."""

    unit: str
    bars: Sequence[Bar]
    label: str | None
    sounded: Collection[str]


def read_overview(
    snapshot: Snapshot, question: Question, known_labels: Collection[str], now_s: float
) -> Overview:
    """The question has one label or none, and its by is ignored.

    Without times it runs from the first event to the last.
    """
    event_times_s = snapshot.event_times() or [now_s]
    first_s, last_s = event_times_s[0], event_times_s[-1]
    if question.since_s is not None:
        first_s = question.since_s
        last_s = max(first_s, last_s, now_s)
    if question.until_s is not None:
        last_s = question.until_s
        first_s = min(first_s, last_s - 1)
    unit, periods = _fitting_periods(question, first_s, last_s)

    all_totals = [snapshot.totals(period.began_s, period.ended_s) for period in periods]
    sounded = set().union(*all_totals)
    label = None
    if question.labels:
        label = respelled(question.labels[0], {*sounded, *known_labels}) or question.labels[0]
    listened_s = Listening(snapshot).seconds([label or ""], periods)[label or ""]

    bars = []
    for period, totals, seconds in zip(periods, all_totals, listened_s, strict=True):
        wanted = {
            name: total for name, total in totals.items() if total.count and label in (None, name)
        }
        n_wrong = snapshot.count_wrong(period.began_s, period.ended_s, label)
        bars.append(Bar(period, wanted, n_wrong, seconds))
    return Overview(unit, bars, label, sounded)


def _fitting_periods(question: Question, first_s: float, last_s: float) -> tuple[str, list[Period]]:
    # The first hour and the last may each be a part of one.
    if last_s - first_s <= (MAX_BARS - 1) * HOUR_S:
        return "hour", periods_between(replace(question, by="hour"), first_s, last_s)
    days = periods_between(replace(question, by="day"), first_s, last_s)
    for unit in _UNITS:
        periods = _joined(days, unit)
        if len(periods) <= MAX_BARS:
            break
    return unit, periods


def _joined(days: Sequence[Period], unit: str) -> list[Period]:
    periods = []
    for _, group in groupby(days, lambda day: _UNITS[unit](date.fromisoformat(day.name))):
        together = list(group)
        periods.append(together[0]._replace(ended_s=together[-1].ended_s))
    return periods
