"""What the History view shows: its chart and its events. Times are Unix seconds."""

import sqlite3
import time
from collections.abc import Collection
from pathlib import Path
from typing import Any

from ...reports.overview import Bar, read_overview
from ...reports.printable import round_counts
from ...store import clips
from ...store.counted import CountedEvents
from ...store.totals import Snapshot, snapshot_of
from ..live.board import describe_label
from .choices import Choices
from .documented import format_place

_PAGE_EVENTS = 20
# A running daemon notes that it is alive once a minute, so its record may be this far behind.
_RECORD_LAG_S = 90


def overview(folder: Path, choices: Choices, known_labels: Collection[str]) -> dict[str, Any]:
    moment = choices.moment
    question = choices.question(choices.whole_range(moment.time_s))
    with snapshot_of(folder, question.source, moment.seen) as snapshot:
        found = read_overview(snapshot, question, known_labels, moment.time_s)
        sources = snapshot.sources()
        recorded_until_s = max(snapshot.alive_s, time.time() - _RECORD_LAG_S)
        bars = [_describe_bar(bar, snapshot, recorded_until_s) for bar in found.bars]
    return {
        "as_of": str(moment),
        "time": moment.time_s,
        "unit": found.unit,
        "bars": bars,
        "grid": round_counts(max(bar["count"] for bar in bars)),
        "label": found.label,
        "labels": [describe_label(label) for label in sorted(found.sounded)],
        "sources": sources,
    }


def _describe_bar(bar: Bar, snapshot: Snapshot, recorded_until_s: float) -> dict[str, Any]:
    """elapsed_s is the part of it that could have been listened to so far."""
    period = bar.period
    elapsed_s = max(0, min(period.ended_s, recorded_until_s) - period.began_s)
    sounds = [
        describe_label(label)
        | {"count": total.count, "seconds": total.seconds, "latest": total.last_onset_s}
        for label, total in bar.totals.items()
    ]
    return {
        "began": period.began_s,
        "ended": period.ended_s,
        "count": sum(total.count for total in bar.totals.values()),
        "sounds": sounds,
        "n_wrong": bar.n_wrong,
        "listened_s": bar.listened_s,
        "elapsed_s": elapsed_s,
        "has_deletions": snapshot.has_deletions(period.began_s, period.ended_s),
    }


def events(folder: Path, choices: Choices) -> dict[str, Any]:
    page = CountedEvents(folder).page(
        choices.shown(), choices.moment.seen, choices.before, _PAGE_EVENTS, choices.given.also
    )
    described = [_describe_event(folder, row) for row in page.rows]
    return {"events": described, "next": format_place(page.next)}


def _describe_event(folder: Path, row: sqlite3.Row) -> dict[str, Any]:
    as_stored = ("number", "time", "source", "verdict", "level_dbfs", "level_db_spl")
    return {
        **{key: row[key] for key in as_stored},
        **describe_label(row["counted_label"]),
        "detected": describe_label(row["label"]),
        "seconds": None if row["offset"] is None else row["offset"] - row["onset"],
        "has_clip": clips.find(folder, row) is not None,
    }
