"""Remembers what a user deleted, so that a late message or another import does not bring it back.

Names are kept as digests, since they are part of what was deleted. None stands for any source or
any label. Call these in a transaction.
"""

import hashlib
import json
import sqlite3
import time
from collections.abc import Sequence
from math import inf
from pathlib import Path

from . import clips

# Moving a file to another time may shift its ends by this much.
_ROUNDING_S = 1e-3


def digest_of(*names: str | int | None) -> str:
    return hashlib.sha256(json.dumps(names).encode()).hexdigest()[:16]


def _add(
    database: sqlite3.Connection, kind: str, began_s: float, ended_s: float, recording: int | None
) -> None:
    database.execute(
        "INSERT INTO deletions VALUES (?, ?, ?, ?)", (recording, kind, began_s, ended_s)
    )


def _overlaps(
    database: sqlite3.Connection,
    kinds: Sequence[str],
    first_s: float,
    last_s: float,
    recording: int | None,
) -> bool:
    query = "SELECT 1 FROM deletions WHERE kind = ? AND ended > ? AND began <= ? AND recording IS ?"
    return any(
        database.execute(query, (kind, first_s, last_s, recording)).fetchone() for kind in kinds
    )


def add_range(
    database: sqlite3.Connection,
    source: str | None,
    label: str | None,
    began_s: float,
    ended_s: float,
    recording: int | None = None,
) -> None:
    _add(database, digest_of(source, label), began_s, ended_s, recording)


def add_open_event(database: sqlite3.Connection, run: str, event_id: int) -> None:
    """It stands for no stretch of time, so it begins after every one."""
    _add(database, digest_of(run, event_id), inf, time.time(), None)


def has_open_event(database: sqlite3.Connection, run: str, event_id: int) -> bool:
    return _overlaps(database, [digest_of(run, event_id)], -inf, inf, None)


def has_onset(
    database: sqlite3.Connection,
    source: str | None,
    label: str,
    time_s: float,
    recording: int | None = None,
) -> bool:
    kinds = [digest_of(where, what) for where in (source, None) for what in (label, None)]
    return _overlaps(database, kinds, time_s, time_s, recording)


def has_whole_label(
    database: sqlite3.Connection, label: str, recording: int | None, began_s: float, ended_s: float
) -> bool:
    """Whether a label was deleted from the whole of an imported file."""
    query = "SELECT 1 FROM deletions WHERE kind = ? AND recording = ? AND began <= ? AND ended >= ?"
    values = digest_of(None, label), recording, began_s + _ROUNDING_S, ended_s - _ROUNDING_S
    return database.execute(query, values).fetchone() is not None


def has_audio(
    database: sqlite3.Connection,
    folder: Path,
    clip: clips.WrittenClip,
    source: str | None,
    clock_zero_s: float,
    recording: int | None = None,
) -> bool:
    """Whether a clip holds any deleted time. Its source's clock began at the Unix time given."""
    kinds = [digest_of(source, None), digest_of(None, None)]
    first_s = clock_zero_s + clip.start_s
    if not _overlaps(database, kinds, first_s, inf, recording):
        return False  # which is usual, and saves opening the file
    last_s = first_s + clips.length_s(folder / clips.CLIPS / clip.name)
    return _overlaps(database, kinds, first_s, last_s, recording)


def remove_before(database: sqlite3.Connection, oldest_s: float) -> None:
    """Those of an import last as long as it does."""
    database.execute("DELETE FROM deletions WHERE recording IS NULL AND ended < ?", [oldest_s])
