"""How much a store holds, of each kind of thing."""

import os
import sqlite3
from collections.abc import Iterable
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path

from .clips import CLIPS
from .database import connect, used_bytes


@dataclass(frozen=True)
class Amount:
    count: int
    n_bytes: int


@dataclass(frozen=True)
class Usage:
    """Times are Unix seconds. Only live_clips, and the live part of events, count towards max_mb.

    other_files are in clips/ without being the database's: a user's own, or a lost database's.
    """

    events: Amount
    live_clips: Amount
    imported_clips: Amount
    other_files: Amount
    models: Amount
    oldest_event_s: float | None
    newest_event_s: float | None
    oldest_clip_s: float | None


def amount_of(paths: Iterable[Path]) -> Amount:
    sizes = []
    for path in paths:
        with suppress(FileNotFoundError):  # it has just been deleted
            sizes.append(path.stat().st_size)
    return Amount(len(sizes), sum(sizes))


def measure_usage(folder: Path) -> Usage:
    # Listed first, since the database knows a clip's name before its file is written.
    files = set(os.listdir(folder / CLIPS)) if (folder / CLIPS).is_dir() else set()
    with closing(connect(folder)) as database:
        database.execute("BEGIN")  # so that every answer is from one moment
        files -= _own_files(database)
        n_events, oldest_s, newest_s, oldest_clip_s = database.execute(
            "SELECT (SELECT coalesce(sum(count), 0) FROM hours),"
            " (SELECT min(time) FROM events), (SELECT max(time) FROM events),"
            " (SELECT min(time) FROM events INDEXED BY with_clips WHERE clip_bytes IS NOT NULL)"
        ).fetchone()
        return Usage(
            events=Amount(n_events, used_bytes(database)),
            live_clips=_clips(database, are_imported=False),
            imported_clips=_clips(database, are_imported=True),
            other_files=amount_of(folder / CLIPS / name for name in files),
            models=amount_of(folder.glob("models/[!.]*/*.aed")),
            oldest_event_s=oldest_s,
            newest_event_s=newest_s,
            oldest_clip_s=oldest_clip_s,
        )


def _own_files(database: sqlite3.Connection) -> set[str]:
    rows = database.execute(
        "SELECT clip_name FROM events INDEXED BY with_clips WHERE clip_bytes IS NOT NULL"
        " UNION ALL SELECT name FROM pending_clips UNION ALL SELECT name FROM loose_clips"
    )
    return {name for (name,) in rows}


def _clips(database: sqlite3.Connection, *, are_imported: bool) -> Amount:
    count, n_bytes = database.execute(
        "SELECT count(*), coalesce(sum(clip_bytes), 0) FROM events INDEXED BY with_clips"
        " WHERE clip_bytes IS NOT NULL AND (recording IS NOT NULL) = ?",
        [are_imported],
    ).fetchone()
    return Amount(count, n_bytes)
