"""What a report asks of a store: sums of events, and the record of when it listened."""

import json
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import NamedTuple

from .counted import EVERYTHING, IS_COUNTED, IS_SEEN, OF_SOURCE, Seen
from .database import LONG_EVENT_S, connect_to_any_format
from .listening import LabelChange
from .selection import COUNTED_LABEL

_EVENTS = f"""
    SELECT {COUNTED_LABEL} AS name, time,
        time + coalesce(offset - onset, max(0, :alive - time)) AS ended, level_dbfs, level_db_spl
    FROM events WHERE {IS_COUNTED} AND {OF_SOURCE} AND {IS_SEEN}
"""
# Few events are long, and they have an index of their own, so a period need not look far back.
_IS_LONG = f"(offset IS NULL OR offset - onset > {LONG_EVENT_S})"
_TOTALS = f"""
    SELECT name, sum(time >= :began), sum(min(ended, :ended) - max(time, :began)),
        max(level_dbfs), max(level_db_spl), max(time)
    FROM (
        {_EVENTS} AND time >= :began - {LONG_EVENT_S} AND time < :ended
        UNION ALL
        {_EVENTS} AND time >= :began - :longest AND time < :began - {LONG_EVENT_S} AND {_IS_LONG}
    )
    WHERE time >= :began OR ended > :began GROUP BY name
"""


class Total(NamedTuple):
    """count is of the events that began in a period, and seconds is of all sound within it."""

    count: int = 0  # type: ignore[assignment]
    seconds: float = 0.0
    max_level_dbfs: float | None = None
    max_level_db_spl: float | None = None
    last_onset_s: float | None = None


class Stretch(NamedTuple):
    """A time in which a source was heard, or should have been. labels is None if not recorded."""

    source: str
    began_s: float
    ended_s: float
    is_heard: bool
    labels: frozenset[str] | None = None


class Snapshot:
    """A store as it was at one moment, whatever a daemon adds meanwhile. Times are Unix seconds."""

    def __init__(self, database: sqlite3.Connection, source: str | None, seen: Seen) -> None:
        self._database = database
        self._values: dict[str, object] = {"source": source, **seen._asdict()}
        [(self.alive_s, self.kept_since_s)] = self._ask("SELECT alive, kept_since FROM about")
        self._values["alive"] = self.alive_s
        [(longest_s,)] = self._ask(
            f"SELECT max(coalesce(offset - onset, :alive - time)) FROM events WHERE {_IS_LONG}"
        )
        self._values["longest"] = longest_s or 0

    def _ask(self, query: str, **values: object) -> list[tuple]:
        return self._database.execute(query, self._values | values).fetchall()

    def sources(self) -> list[str]:
        rows = self._ask(
            "SELECT source FROM hours WHERE count UNION SELECT source FROM states"
            " UNION SELECT source FROM recordings"
        )
        return [source for (source,) in rows]

    def labels(self) -> set[str]:
        """Those that have events."""
        return {label for (label,) in self._ask("SELECT DISTINCT label FROM hours WHERE count")}

    def new_labels(self) -> set[str]:
        """Those that events were relabelled as. It reads every event."""
        rows = self._ask(f"SELECT DISTINCT {COUNTED_LABEL} FROM events WHERE verdict IS NOT NULL")
        return {label for (label,) in rows}

    def has_deletions(self, began_s: float, ended_s: float) -> bool:
        """Whether a user has deleted any of that time, for any source or label."""
        query = "SELECT 1 FROM deletions WHERE began < :ended AND ended > :began LIMIT 1"
        return bool(self._ask(query, began=began_s, ended=ended_s))

    def event_times(self) -> list[float]:
        """Of the first event and the last, or nothing."""
        query = f"SELECT time FROM events WHERE {OF_SOURCE} AND {IS_SEEN} ORDER BY time"
        rows = self._ask(f"{query} LIMIT 1") + self._ask(f"{query} DESC LIMIT 1")
        return [time_s for (time_s,) in rows]

    def totals(self, began_s: float, ended_s: float) -> dict[str, Total]:
        """By label, for those that sounded between two times."""
        rows = self._ask(_TOTALS, began=began_s, ended=ended_s)
        return {label: Total(*sums) for label, *sums in rows}

    def count_wrong(self, began_s: float, ended_s: float, label: str | None) -> int:
        """The events that totals leaves out."""
        [(n_wrong,)] = self._ask(
            f"SELECT count(*) FROM events WHERE time >= :began AND time < :ended"
            f" AND NOT {IS_COUNTED} AND {OF_SOURCE} AND {IS_SEEN}"
            " AND (:label IS NULL OR label = :label)",
            began=began_s,
            ended=ended_s,
            label=label,
        )
        return n_wrong

    def live_stretches(self) -> list[Stretch]:
        """A source's last state holds for as long as the daemon is known to have run."""
        states = self._ask(
            "SELECT source, state, max(time, :kept_since),"
            " lead(time, 1, :alive) OVER (PARTITION BY source ORDER BY number)"
            f" FROM states WHERE {OF_SOURCE}",
            kept_since=self.kept_since_s,
        )
        stretches = [
            Stretch(source, began_s, ended_s, is_heard=state == "listening")
            for source, state, began_s, ended_s in states
            if state != "ended" and began_s < ended_s
        ]
        gaps = self._ask(f"SELECT source, began, ended FROM gaps WHERE {OF_SOURCE}")
        return stretches + [Stretch(*gap, is_heard=False) for gap in gaps]  # type: ignore[misc]

    def label_changes(self) -> list[LabelChange]:
        """What each live source listened for, from each time on. Oldest first."""
        rows = self._ask(
            f"SELECT source, time, labels FROM label_changes WHERE {OF_SOURCE} ORDER BY time"
        )
        return [LabelChange(source, json.loads(labels), time_s) for source, time_s, labels in rows]

    def imported_stretches(self) -> list[Stretch]:
        rows = self._ask(
            f"SELECT source, began, ended, TRUE, settings FROM recordings WHERE {OF_SOURCE}"
            " UNION ALL SELECT source, silences.began, silences.ended, FALSE, settings"
            f" FROM silences JOIN recordings ON recording = number WHERE {OF_SOURCE}"
        )
        return [
            Stretch(source, began_s, ended_s, bool(is_heard), frozenset(json.loads(by_label)))
            for source, began_s, ended_s, is_heard, by_label in rows
        ]

    def unrecorded_until_s(self) -> float | None:
        """If the store has events from before it recorded when it listened: when that ended."""
        [(first_state_s,)] = self._ask("SELECT coalesce(min(time), 9e999) FROM states")
        # A start may come just before its source's first status.
        rows = self._ask(
            "SELECT time FROM events WHERE time < :until AND recording IS NULL"
            " ORDER BY time DESC LIMIT 1",
            until=first_state_s - LONG_EVENT_S,
        )
        return rows[0][0] if rows else None


@contextmanager
def snapshot_of(
    folder: Path, source: str | None = None, seen: Seen = EVERYTHING
) -> Iterator[Snapshot]:
    """Events that came after seen are left out."""
    with closing(connect_to_any_format(folder)) as database:
        database.row_factory = None
        database.execute("BEGIN")
        yield Snapshot(database, source, seen)
