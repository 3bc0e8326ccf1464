"""Finds what a deletion would take, and changes nothing."""

import sqlite3
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from math import inf
from pathlib import Path
from typing import Any

from . import clips

COUNTED_LABEL = "iif(verdict GLOB 'wrong: *', substr(verdict, 8), label)"
# A clip has two bytes a sample, at 1000 Hz or more, so its size bounds its length.
_LEAST_BYTES_PER_S = 2000


@dataclass(frozen=True)
class Selection:
    """The events with these numbers, or else those that began in a range of Unix time.

    As in a report, an event that was relabelled goes by its new label.
    """

    numbers: tuple[int, ...] = ()
    since_s: float = -inf
    until_s: float = inf
    source: str | None = None
    labels: tuple[str, ...] = ()

    def where(self) -> tuple[str, list[Any]]:
        """A condition on the table of events, and its parameters."""
        if self.numbers:
            return f"number IN ({_marks(self.numbers)})", list(self.numbers)
        condition = "time >= ? AND time < ?"
        values: list[Any] = [self.since_s, self.until_s]
        if self.source is not None:
            condition += " AND source = ?"
            values.append(self.source)
        if self.labels:
            condition += f" AND {COUNTED_LABEL} IN ({_marks(self.labels)})"
            values += self.labels
        return condition, values

    def overlaps(self, first_s: float, last_s: float) -> bool:
        return first_s < self.until_s and last_s >= self.since_s


def _marks(values: Collection[object]) -> str:
    return ", ".join("?" * len(values))


def count_events(database: sqlite3.Connection, selection: Selection) -> int:
    condition, values = selection.where()
    return database.execute(f"SELECT count(*) FROM events WHERE {condition}", values).fetchone()[0]


def list_events(database: sqlite3.Connection, selection: Selection) -> Iterator[sqlite3.Row]:
    """Oldest first."""
    condition, values = selection.where()
    query = (
        f"SELECT *, {COUNTED_LABEL} AS counted_label FROM events WHERE {condition} ORDER BY time"
    )
    return database.execute(query, values)


def count_own_clips(database: sqlite3.Connection, folder: Path, selection: Selection) -> int:
    condition, values = selection.where()
    query = f"SELECT clip_name, clip_bytes FROM events WHERE {condition} AND clip_bytes IS NOT NULL"
    return sum(1 for event in database.execute(query, values) if clips.find(folder, event))


def neighbours(
    database: sqlite3.Connection, folder: Path, selection: Selection
) -> list[sqlite3.Row]:
    """The events outside a range whose clips hold audio from it. A choice of labels has none."""
    if selection.numbers or selection.labels:
        return []
    candidates = database.execute(
        "SELECT number, clip_name, clip_bytes, time - onset + clip_start AS began"
        " FROM events INDEXED BY with_clips WHERE clip_bytes IS NOT NULL"
        " AND (time < :since_s OR time >= :until_s) AND (:source IS NULL OR source = :source)"
        f" AND began < :until_s AND began + clip_bytes / {_LEAST_BYTES_PER_S}.0 >= :since_s",
        vars(selection),
    )
    found = []
    for event in candidates:
        path = clips.find(folder, event)
        if path and selection.overlaps(event["began"], event["began"] + clips.length_s(path)):
            found.append(event)
    return found


def events_with_ids(database: sqlite3.Connection, ids: Collection[int]) -> Iterator[sqlite3.Row]:
    """Their run, id, source, label and time. It includes past events that left examples."""
    if not ids:
        return iter(())
    condition = f"WHERE id IN ({', '.join(map(str, ids))})"
    return database.execute(
        f"SELECT run, id, source, {COUNTED_LABEL} AS label, time FROM events {condition}"
        f" UNION SELECT run, id, source, {COUNTED_LABEL}, time FROM past_events {condition}"
    )
