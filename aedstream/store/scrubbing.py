"""Clears the database's files of every copy of the rows that were deleted.

SQLite overwrites a row as it deletes it. But it may have moved that row before, and left a piece
in a page's unused space, which only rewriting the database clears. The write-ahead log holds
earlier versions of pages until it is emptied.
"""

import sqlite3
import time

from .database import BUSY_MS, DATABASE, is_disk_full, used_bytes
from .guest import Guest
from .lock import has_daemon
from .stamps import stamp_of

# A daemon's events wait for a rewrite. These keep that well within the time that it will wait.
_MOST_BYTES_BESIDE_DAEMON = 100_000_000
_MOST_COPYING_S = BUSY_MS / 1000 / 4
_STEPS_BETWEEN_LOOKS = 10_000
# A daemon empties the log every second, unless a reader still needs it.
_LOG_WAIT_S = 5.0
_LOG_POLL_S = 0.01


def rewrite(guest: Guest, *, however_long: bool = False) -> bool:
    """Return False if that would hold up a daemon for too long, or the disk has no room."""
    database = guest.database
    if not however_long and has_daemon(guest.folder):
        if used_bytes(database) > _MOST_BYTES_BESIDE_DAEMON:
            return False
        deadline = time.monotonic() + _MOST_COPYING_S
        database.set_progress_handler(lambda: time.monotonic() > deadline, _STEPS_BETWEEN_LOOKS)
    try:
        database.execute("VACUUM")
    except sqlite3.OperationalError as error:
        if error.sqlite_errorname != "SQLITE_INTERRUPT" and not is_disk_full(error):
            raise
        return False
    finally:
        database.set_progress_handler(None, 0)
    return True


def empty_log(guest: Guest) -> bool:
    """Return False if a reader still holds it. While a daemon runs, only that may empty it."""
    if not has_daemon(guest.folder):
        is_busy, _, _ = guest.database.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()
        return not is_busy
    deadline = time.monotonic() + _LOG_WAIT_S
    while time.monotonic() < deadline:
        stamp = stamp_of(guest.folder / f"{DATABASE}-wal")
        if stamp is None or stamp.n_bytes == 0:
            return True
        time.sleep(_LOG_POLL_S)
    return False
