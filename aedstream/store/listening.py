"""The store's record of when each source listened, and for what. Call these in a transaction."""

import json
import sqlite3
import time
from collections.abc import Sequence
from typing import NamedTuple

from ..messages.events import State
from .database import as_storable


class StateChange(NamedTuple):
    source: str
    state: State
    time_s: float


class LabelChange(NamedTuple):
    source: str
    labels: Sequence[str]
    time_s: float


class Gap(NamedTuple):
    """A time of which the store can say nothing, whatever the source's state was."""

    source: str
    began_s: float
    ended_s: float


ListeningChange = StateChange | LabelChange | Gap


def add(database: sqlite3.Connection, change: ListeningChange) -> None:
    source = as_storable(change.source)
    if isinstance(change, Gap):
        database.execute("INSERT INTO gaps VALUES (?, ?, ?)", change._replace(source=source))
    elif isinstance(change, LabelChange):
        labels = json.dumps([as_storable(label) for label in change.labels])
        database.execute(
            "INSERT INTO label_changes VALUES (?, ?, ?)", (source, change.time_s, labels)
        )
    elif _last_state(database, source) != change.state:
        database.execute(
            "INSERT INTO states (source, state, time) VALUES (?, ?, ?)",
            (source, change.state, change.time_s),
        )


def _last_state(database: sqlite3.Connection, source: str) -> State | None:
    row = database.execute(
        "SELECT state FROM states WHERE source = ? ORDER BY number DESC LIMIT 1", [source]
    ).fetchone()
    return row["state"] if row else None


def end_open_states(database: sqlite3.Connection) -> None:
    """They held until the daemon was last known to be running."""
    database.execute(
        "INSERT INTO states (source, state, time)"
        " SELECT source, 'ended', max(time, (SELECT alive FROM about)) FROM states"
        " WHERE number IN (SELECT max(number) FROM states GROUP BY source) AND state != 'ended'"
    )


def remove_before(database: sqlite3.Connection, oldest_s: float) -> None:
    """What still held for a source at that time stays."""
    values = {"oldest": oldest_s, "now": time.time()}
    database.execute(
        "DELETE FROM states WHERE time < :oldest AND (state = 'ended' OR number"
        " NOT IN (SELECT max(number) FROM states WHERE time < :oldest GROUP BY source))",
        values,
    )
    database.execute(
        "DELETE FROM label_changes WHERE time < :oldest AND (source, time) NOT IN"
        " (SELECT source, max(time) FROM label_changes WHERE time < :oldest GROUP BY source)",
        values,
    )
    database.execute("DELETE FROM gaps WHERE ended < :oldest", values)
    # It is in the future only after a wrong clock has been put back.
    database.execute("UPDATE about SET kept_since = min(max(kept_since, :oldest), :now)", values)
