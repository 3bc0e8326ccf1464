"""Hours, days and nights on a local clock, which daylight saving makes longer or shorter."""

from collections.abc import Iterator
from datetime import date, datetime, time, timedelta, tzinfo
from itertools import count
from typing import Literal, NamedTuple

from ..errors import AedstreamError
from ..local_time import parse_time

By = Literal["hour", "day", "night"]
HOUR_S = 3600
DEFAULT_NIGHT = "22:00-07:00"


class Period(NamedTuple):
    """Times are Unix seconds. A day or a night is named by the date on which it begins."""

    name: str
    began_s: float
    ended_s: float

    @property
    def length_s(self) -> float:
        return self.ended_s - self.began_s


class DailySpan(NamedTuple):
    """It runs into the next day, unless it ends later on the clock than it begins."""

    begins: time
    ends: time

    def __str__(self) -> str:
        return f"{self.begins:%H:%M} to {self.ends:%H:%M}"

    def on(self, day: date, zone: tzinfo) -> Period:
        last_day = day if self.ends > self.begins else day + timedelta(days=1)
        began = datetime.combine(day, self.begins, zone)
        ended = datetime.combine(last_day, self.ends, zone)
        return Period(day.isoformat(), began.timestamp(), ended.timestamp())


WHOLE_DAY = DailySpan(time(), time())


def parse_night(text: str) -> DailySpan:
    try:
        begins, ends = (datetime.strptime(part.strip(), "%H:%M").time() for part in text.split("-"))
    except ValueError:
        raise AedstreamError(
            f"cannot read the night {text!r}; write it as {DEFAULT_NIGHT}"
        ) from None
    return DailySpan(begins, ends)


NIGHT = parse_night(DEFAULT_NIGHT)


def parse_bound(text: str, zone: tzinfo, span: DailySpan) -> float:
    """Return a Unix time. A date alone means the beginning of its day, or of its night."""
    try:
        day = date.fromisoformat(text.strip())
    except ValueError:
        return parse_time(text, zone).timestamp()
    parse_time(f"{day}T12:00", zone)  # it checks the year
    return span.on(day, zone).began_s


def hours_from(time_s: float, zone: tzinfo) -> Iterator[Period]:
    """From the one that holds time_s on. Names have offsets, since an hour may come twice."""
    local = datetime.fromtimestamp(time_s, zone)
    began_s = local.replace(minute=0, second=0, microsecond=0).timestamp()
    while True:
        local = datetime.fromtimestamp(began_s, zone)
        ended_s = began_s + HOUR_S - 60 * local.minute  # Lord Howe's clocks move by half an hour
        yield Period(local.isoformat(timespec="minutes"), began_s, ended_s)
        began_s = ended_s


def days_from(time_s: float, zone: tzinfo, span: DailySpan) -> Iterator[Period]:
    """From the first that ends after time_s on."""
    day_before = datetime.fromtimestamp(time_s, zone).date() - timedelta(days=1)
    for n_days in count():
        period = span.on(day_before + timedelta(days=n_days), zone)
        if period.ended_s > time_s:
            yield period
