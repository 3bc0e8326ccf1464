"""The hours of the day at which a group's sounds usually come."""

from collections.abc import Iterable, Sequence
from datetime import datetime, tzinfo

import numpy as np

HOURS_A_DAY = 24
# The usual hours are the fewest that hold this share of a group's sounds.
_USUAL_SHARE = 0.8


def usual_hours(times_s: Iterable[float], zone: tzinfo | None = None) -> list[int]:
    """From Unix times to hours, in order. Without a zone they are this machine's."""
    counts = np.zeros(HOURS_A_DAY, int)
    for time_s in times_s:
        counts[datetime.fromtimestamp(time_s, zone).hour] += 1
    if not counts.any():
        return []
    busiest_first = np.sort(counts)[::-1]
    last_needed = np.searchsorted(busiest_first.cumsum(), _USUAL_SHARE * counts.sum())
    return np.flatnonzero(counts >= busiest_first[last_needed]).tolist()


def as_ranges(hours: Sequence[int]) -> list[tuple[int, int]]:
    """From 0, 7, 8 and 23 to (7, 9) and (23, 1). The whole day is (0, 24)."""
    if len(hours) == HOURS_A_DAY:
        return [(0, HOURS_A_DAY)]
    firsts = [hour for hour in hours if (hour - 1) % HOURS_A_DAY not in hours]
    ranges = []
    for first in firsts:
        last = first
        while (last + 1) % HOURS_A_DAY in hours:
            last = (last + 1) % HOURS_A_DAY
        ranges.append((first, last + 1))
    return ranges
