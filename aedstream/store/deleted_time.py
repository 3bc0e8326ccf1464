"""Makes a deleted range read as not listened to, and not as quiet. Call these in a transaction."""

import json
import sqlite3
import time
from collections.abc import Collection
from dataclasses import replace
from math import inf

from . import deletions, listening
from .counted import OF_SOURCE
from .listening import Gap, LabelChange
from .selection import Selection

# A running daemon notes that it is alive at least this often.
_ALIVE_WITHIN_S = 120
_IS_COVERED = "began >= :since_s AND ended <= :until_s"


def record(database: sqlite3.Connection, selection: Selection) -> None:
    """Listening goes on, so a range that reaches into the future ends now for live sources."""
    past = replace(selection, until_s=min(selection.until_s, time.time()))
    if past.since_s < past.until_s:
        _record_live(database, past)
    _record_imported(database, selection)


def _record_live(database: sqlite3.Connection, selection: Selection) -> None:
    for label in selection.labels or [None]:
        deletions.add_range(database, selection.source, label, selection.since_s, selection.until_s)
    gaps = _listened_within(database, selection)
    if not selection.labels:
        for gap in gaps:
            is_known = database.execute(
                "SELECT 1 FROM gaps WHERE source = ? AND began <= ? AND ended >= ?", gap
            ).fetchone()
            if not is_known:
                listening.add(database, gap)
        return
    for source in {gap.source for gap in gaps}:
        own = [gap for gap in gaps if gap.source == source]
        whole = Gap(source, own[0].began_s, own[-1].ended_s)
        _split_labels_at(database, source, whole.ended_s)
        _split_labels_at(database, source, whole.began_s)
        _remove_labels(database, selection.labels, source, whole.began_s, whole.ended_s)


def _listened_within(database: sqlite3.Connection, selection: Selection) -> list[Gap]:
    """A longer gap would hide the time in which only other sources listened. Oldest first."""
    rows = database.execute(
        "SELECT source, max(time, :since_s) AS began, min(next, :until_s) AS ended FROM ("
        f" SELECT source, state, time, lead(time, 1, (SELECT alive + {_ALIVE_WITHIN_S} FROM about))"
        f" OVER (PARTITION BY source ORDER BY number) AS next FROM states WHERE {OF_SOURCE}"
        ") WHERE state = 'listening' AND began < ended ORDER BY began",
        vars(selection),
    )
    return [Gap(*row) for row in rows]


def _split_labels_at(database: sqlite3.Connection, source: str, time_s: float) -> None:
    """Repeat what the source then listened for, so that either side can be changed alone."""
    last = database.execute(
        "SELECT time, labels FROM label_changes WHERE source = ? AND time <= ?"
        " ORDER BY time DESC LIMIT 1",
        (source, time_s),
    ).fetchone()
    if last is None:
        # An earlier release did not record them, and reports take that to mean every label.
        labels = {label for (label,) in database.execute("SELECT DISTINCT label FROM hours")}
        for (listed,) in database.execute("SELECT DISTINCT labels FROM label_changes"):
            labels.update(json.loads(listed))
        listening.add(database, LabelChange(source, sorted(labels), time_s))
    elif last["time"] < time_s:
        listening.add(database, LabelChange(source, json.loads(last["labels"]), time_s))


def _remove_labels(
    database: sqlite3.Connection,
    labels: Collection[str],
    source: str | None,
    since_s: float,
    until_s: float,
) -> None:
    changes = database.execute(
        f"SELECT rowid, labels FROM label_changes WHERE {OF_SOURCE}"
        " AND time >= :since_s AND time < :until_s",
        {"source": source, "since_s": since_s, "until_s": until_s},
    )
    for rowid, listed in changes.fetchall():
        kept = [label for label in json.loads(listed) if label not in labels]
        database.execute(
            "UPDATE label_changes SET labels = ? WHERE rowid = ?", (json.dumps(kept), rowid)
        )


def remove_label_everywhere(database: sqlite3.Connection, label: str) -> None:
    _remove_labels(database, [label], None, -inf, inf)


def _record_imported(database: sqlite3.Connection, selection: Selection) -> None:
    recordings = database.execute(
        "SELECT number, settings, max(began, :since_s), min(ended, :until_s),"
        f" {_IS_COVERED} FROM recordings"
        f" WHERE {OF_SOURCE} AND began < :until_s AND ended > :since_s",
        vars(selection),
    )
    for number, settings, began_s, ended_s, is_covered in recordings.fetchall():
        by_label = json.loads(settings)
        kept = {label: how for label, how in by_label.items() if label not in selection.labels}
        if selection.labels and kept == by_label:
            continue
        for label in selection.labels or [None]:
            deletions.add_range(database, None, label, began_s, ended_s, number)
        if selection.labels and is_covered:
            database.execute(
                "UPDATE recordings SET settings = ? WHERE number = ?", (json.dumps(kept), number)
            )
        else:
            database.execute(
                "INSERT INTO silences VALUES (?, ?, ?, TRUE)", (number, began_s, ended_s)
            )


def _is_all_deleted(database: sqlite3.Connection, recording: sqlite3.Row) -> bool:
    """Its labels or its time, by one range or by several."""
    stretches = database.execute(
        "SELECT began, ended FROM silences WHERE recording = ? AND is_deleted ORDER BY began",
        [recording["number"]],
    )
    reached_s = recording["began"]
    for began_s, ended_s in stretches:
        if began_s <= reached_s:
            reached_s = max(reached_s, ended_s)
    return reached_s >= recording["ended"] or not json.loads(recording["settings"])


def remove_emptied_recordings(database: sqlite3.Connection, selection: Selection) -> None:
    """The store forgets a file that was deleted whole, so that it can be imported again."""
    recordings = database.execute(
        f"SELECT * FROM recordings WHERE {OF_SOURCE} AND began < :until_s AND ended > :since_s"
        " AND NOT EXISTS (SELECT 1 FROM events WHERE recording = recordings.number)",
        vars(selection),
    )
    emptied = [row["number"] for row in recordings.fetchall() if _is_all_deleted(database, row)]
    for number in emptied:
        database.execute("DELETE FROM recordings WHERE number = ?", [number])
        for table in ("silences", "deletions"):
            database.execute(f"DELETE FROM {table} WHERE recording = ?", [number])
