"""Dates the examples whose events have gone, so that deleting a range of time still finds them.

Call these in a transaction.
"""

import sqlite3
from collections.abc import Sequence
from pathlib import Path

CORRECTIONS = "corrections"


def example_name_for(run: str, event_id: int) -> str:
    return f"{run}-{event_id}.wav"


def example_name(event: sqlite3.Row) -> str:
    return example_name_for(event["run"], event["id"])


def _example_names(folder: Path) -> set[str]:
    return {path.name for path in (folder / CORRECTIONS).glob("*/*.wav")}


def remember(database: sqlite3.Connection, folder: Path, events: Sequence[sqlite3.Row]) -> None:
    """Call it before they are deleted. Only those that have examples are remembered."""
    names = _example_names(folder) if events else set()
    database.executemany(
        "INSERT INTO past_events SELECT run, id, source, label, verdict, time FROM events"
        " WHERE number = ?",
        [[event["number"]] for event in events if example_name(event) in names],
    )


def forget_those_without_examples(database: sqlite3.Connection, folder: Path) -> None:
    names = _example_names(folder)
    for event in database.execute("SELECT rowid, run, id FROM past_events").fetchall():
        if example_name(event) not in names:
            database.execute("DELETE FROM past_events WHERE rowid = ?", [event["rowid"]])
