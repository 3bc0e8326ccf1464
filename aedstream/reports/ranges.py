"""What tonight, last night and this week mean at a given moment."""

from datetime import datetime, timedelta, tzinfo
from typing import Literal

from .periods import HOUR_S, NIGHT, WHOLE_DAY, days_from, hours_from

NamedRange = Literal["24-hours", "today", "tonight", "last-night", "week"]
# Someone who gets up this long before the night ends already calls it last night.
_EARLY_RISING_S = 2 * HOUR_S
# A source's clock may run a little ahead of the machine's.
_AHEAD_S = 60


def bounds_of(name: NamedRange, now_s: float, zone: tzinfo) -> tuple[float, float]:
    """Unix times. Tonight is the night that is going on, or else the next."""
    today = datetime.fromtimestamp(now_s, zone).date()
    if name == "24-hours":
        first = next(hours_from(now_s - 24 * HOUR_S, zone))
        last = next(hours_from(now_s + _AHEAD_S, zone))
    elif name == "today":
        first = last = WHOLE_DAY.on(today, zone)
    elif name == "week":
        first = WHOLE_DAY.on(today - timedelta(days=6), zone)
        last = WHOLE_DAY.on(today, zone)
    elif name == "tonight":
        first = last = next(days_from(now_s, zone, NIGHT))
    else:
        following = next(days_from(now_s + _EARLY_RISING_S, zone, NIGHT))
        following_day = datetime.fromtimestamp(following.began_s, zone).date()
        first = last = NIGHT.on(following_day - timedelta(days=1), zone)
    return first.began_s, last.ended_s


def whole_nights(since_s: float, until_s: float, zone: tzinfo) -> tuple[float, float]:
    """From the first night that begins between two times until the end of the last."""
    nights = days_from(since_s, zone, NIGHT)
    first = next(night for night in nights if night.began_s >= since_s)
    last = next(days_from(until_s, zone, NIGHT))
    return first.began_s, last.ended_s if last.began_s < until_s else until_s
