"""Takes a selection's rows and clips out of a store, in steps that leave the daemon its turns."""

import sqlite3
import time
from collections import Counter
from collections.abc import Sequence

from . import clips, deleted_time, deletions
from .guest import Guest
from .selection import Selection, neighbours

_EVENTS_AT_ONCE = 4000
# A connection that waits for the lock looks every 0.1 s.
_PAUSE_S = 0.11
# With other options, an import may place the same sound's onset this much earlier.
_ONSET_SHIFT_S = 0.2


def erase(guest: Guest, selection: Selection) -> None:
    """After an interruption, the same call finishes the work."""
    if not selection.numbers:
        with guest.transaction() as database:
            deleted_time.record(database, selection)
    while _erase_some(guest, selection) == _EVENTS_AT_ONCE:
        time.sleep(_PAUSE_S)
    overlapping = neighbours(guest.database, guest.folder, selection)
    with guest.transaction() as database:
        guest.delete_clips(overlapping)
        if not selection.numbers:
            deleted_time.remove_emptied_recordings(database, selection)
        database.execute("DELETE FROM hours WHERE count = 0")
    guest.remove_loose_clips()


def _erase_some(guest: Guest, selection: Selection) -> int:
    condition, values = selection.where()
    with guest.transaction() as database:
        events = database.execute(
            f"SELECT * FROM events WHERE {condition} LIMIT {_EVENTS_AT_ONCE}", values
        ).fetchall()
        for event in events:
            if event["end_position"] is None:
                deletions.add_open_event(database, event["run"], event["id"])
            elif event["recording"] and selection.numbers:
                _keep_from_imports(database, event)
        _shrink_recordings(database, events)
        for event in events:
            clips.remove(guest.folder, event)  # first, so that an interruption leaves no audio
        guest.delete_events(events)
    return len(events)


def _keep_from_imports(database: sqlite3.Connection, event: sqlite3.Row) -> None:
    began_s = event["time"] - _ONSET_SHIFT_S
    ended_s = event["time"] + event["offset"] - event["onset"]
    deletions.add_range(database, None, event["label"], began_s, ended_s, event["recording"])


def _shrink_recordings(database: sqlite3.Connection, events: Sequence[sqlite3.Row]) -> None:
    """Their bytes are left out of the store's size, so they must go down as their events go."""
    n_going = Counter(event["recording"] for event in events if event["recording"])
    database.executemany(
        "UPDATE recordings SET n_bytes = n_bytes - n_bytes * ?"
        " / (SELECT count(*) FROM events WHERE recording = recordings.number) WHERE number = ?",
        [(count, recording) for recording, count in n_going.items()],
    )


def erase_name(guest: Guest, label: str) -> None:
    """Take a label that no longer exists out of the record of listening."""
    with guest.transaction() as database:
        deleted_time.remove_label_everywhere(database, label)
