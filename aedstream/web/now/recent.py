"""The last 24 hours, for the Now view: what was heard, and when nothing could be."""

import time
from collections.abc import Mapping, Sequence
from itertools import groupby
from pathlib import Path
from typing import Any

from ...messages.ranks import exactness
from ...reports.listened import Coverage
from ...store.totals import snapshot_of
from ..live.board import describe_label

RECENT_S = 24 * 3600
# Sounds of one kind that are closer than this are one time in the list.
_SAME_TIME_S = 120
_TIMES_SHOWN = 4
_MAX_KINDS = 50
_MINUTE_S = 60


def describe_sounds(onsets_s: Mapping[tuple[str, str], Sequence[float]]) -> list[dict[str, Any]]:
    """By rank, and then the latest first. Each has its last onset, and then a few earlier ones."""
    oldest_s = time.time() - RECENT_S
    sounds: list[dict[str, Any]] = []
    for (source, label), newest_first in onsets_s.items():
        times_s: list[float] = []
        for onset_s in newest_first:
            if onset_s > oldest_s and (not times_s or times_s[-1] - onset_s > _SAME_TIME_S):
                times_s.append(onset_s)
        if times_s:
            shown = {"source": source, "times": times_s[:_TIMES_SHOWN]}
            sounds.append(describe_label(label) | shown)
    sounds.sort(key=lambda sound: (sound["rank"], -exactness(sound["label"]), -sound["times"][0]))
    return sounds[:_MAX_KINDS]


def unheard_times(store: Path) -> list[tuple[int, int]]:
    """The runs of minutes that were mostly not listened to, newest first, in Unix seconds.

    The time before the store's first listening is left out.
    """
    with snapshot_of(store) as snapshot:
        stretches = snapshot.live_stretches()
        last_s = int(snapshot.alive_s)
    began_s = min((stretch.began_s for stretch in stretches), default=last_s)
    first_s = max(began_s, time.time() - RECENT_S)
    coverage = Coverage(stretch for stretch in stretches if stretch.ended_s > first_s)

    def is_unheard(minute_s: int) -> bool:
        return coverage.seconds(minute_s, minute_s + _MINUTE_S) < _MINUTE_S / 2

    minutes_s = range(last_s - _MINUTE_S, int(first_s), -_MINUTE_S)
    runs = [list(run) for unheard, run in groupby(minutes_s, is_unheard) if unheard]
    return [(run[-1], run[0] + _MINUTE_S) for run in runs]
