"""The store's SQLite file: its schema, its migration, and setting it aside when it is damaged."""

import sqlite3
from contextlib import ExitStack, closing, suppress
from datetime import UTC, datetime
from errno import EDQUOT, ENOSPC
from pathlib import Path

from .. import safe_files
from ..errors import AedstreamError

FORMAT_VERSION = 3
DATABASE = "events.sqlite"
# How long a statement waits for another connection's lock.
BUSY_MS = 10_000
# Longer events have an index of their own.
LONG_EVENT_S = 60
# Imported events are numbered from here: above any position, and exact in JavaScript.
FIRST_IMPORTED = 10**15
_FORMAT_1 = """
CREATE TABLE about (id TEXT NOT NULL);
CREATE TABLE messages (position INTEGER PRIMARY KEY AUTOINCREMENT, body TEXT NOT NULL);
CREATE TABLE events (
    number INTEGER PRIMARY KEY,  -- the position of its start in messages
    end_position INTEGER, run TEXT, id INTEGER, source TEXT, label TEXT, time REAL, onset REAL,
    offset REAL, confidence REAL, reason TEXT, clip_bytes INTEGER, clip_start REAL, verdict TEXT
);
CREATE INDEX by_time ON events (time);
CREATE INDEX by_label ON events (label, time);
CREATE INDEX by_source ON events (source, time);
CREATE INDEX by_both ON events (source, label, time);
CREATE INDEX unended ON events (run, id) WHERE end_position IS NULL;
CREATE INDEX with_clips ON events (number, clip_bytes) WHERE clip_bytes IS NOT NULL;
CREATE TABLE hours (
    hour INTEGER, source TEXT, label TEXT, count INTEGER, PRIMARY KEY (hour, source, label)
) WITHOUT ROWID;
CREATE TRIGGER count_in AFTER INSERT ON events BEGIN
    INSERT INTO hours VALUES (CAST(new.time / 3600 AS INTEGER), new.source, new.label, 1)
    ON CONFLICT (hour, source, label) DO UPDATE SET count = count + 1;
END;
CREATE TRIGGER count_out AFTER DELETE ON events BEGIN
    UPDATE hours SET count = count - 1
    WHERE (hour, source, label) = (CAST(old.time / 3600 AS INTEGER), old.source, old.label);
    DELETE FROM messages WHERE position IN (old.number, old.end_position);
END;
INSERT INTO about VALUES (lower(hex(randomblob(8))));
"""
_FORMAT_2 = """
ALTER TABLE events ADD COLUMN clip_name TEXT;
UPDATE events SET clip_name = number || '.wav' WHERE clip_bytes IS NOT NULL;
-- Named here before they are written, so that those which a crash leaves are known to be ours.
CREATE TABLE pending_clips (name TEXT PRIMARY KEY) WITHOUT ROWID;
-- Each opening of the store is a session, whose messages follow the position in after.
-- Its id is the Unix time of the opening, in microseconds.
CREATE TABLE sessions (after INTEGER PRIMARY KEY, id INTEGER NOT NULL);
INSERT INTO sessions VALUES (0, 0);
CREATE TABLE states (number INTEGER PRIMARY KEY, source TEXT, state TEXT, time REAL);
CREATE INDEX states_by_time ON states (time);
CREATE INDEX states_by_source ON states (source);
-- The last time at which the daemon was known to be running.
ALTER TABLE about ADD COLUMN alive REAL NOT NULL DEFAULT 0;
"""
_FORMAT_3 = f"""
ALTER TABLE events ADD COLUMN level_dbfs REAL;
ALTER TABLE events ADD COLUMN level_db_spl REAL;
-- Audio files whose events were imported. The source was listened to from began until ended.
CREATE TABLE recordings (
    number INTEGER PRIMARY KEY, digest TEXT UNIQUE, name TEXT, source TEXT, began REAL, ended REAL,
    settings TEXT NOT NULL DEFAULT '{{}}',  -- JSON: for each label, a digest of how it was detected
    n_bytes INTEGER NOT NULL DEFAULT 0  -- what its rows added to the database
);
CREATE INDEX recordings_by_source ON recordings (source, ended);
-- The stretches of those files that held no sound at all, as from a dead microphone, or that
-- were deleted.
CREATE TABLE silences (
    recording INTEGER, began REAL, ended REAL, is_deleted INTEGER NOT NULL DEFAULT 0
);
-- Null for an event that was heard live.
ALTER TABLE events ADD COLUMN recording INTEGER;
CREATE INDEX long_events ON events (time) WHERE offset IS NULL OR offset - onset > {LONG_EVENT_S};
-- What a source listened for from a time on, as a JSON list.
CREATE TABLE label_changes (source TEXT, time REAL, labels TEXT);
-- Audio that went missing, or was deleted, while its source's state said that it was listening.
CREATE TABLE gaps (source TEXT, began REAL, ended REAL);
-- Live events from before this time have been removed.
ALTER TABLE about ADD COLUMN kept_since REAL NOT NULL DEFAULT 0;
CREATE INDEX by_recording ON events (recording) WHERE recording IS NOT NULL;
CREATE INDEX silences_by_recording ON silences (recording);
ALTER TABLE about ADD COLUMN next_imported INTEGER NOT NULL DEFAULT {FIRST_IMPORTED};
-- As pending_clips, for a command that writes beside the daemon.
CREATE TABLE loose_clips (name TEXT PRIMARY KEY) WITHOUT ROWID;
CREATE TRIGGER count_moved AFTER UPDATE OF time, source ON events BEGIN
    UPDATE hours SET count = count - 1
    WHERE (hour, source, label) = (CAST(old.time / 3600 AS INTEGER), old.source, old.label);
    INSERT INTO hours VALUES (CAST(new.time / 3600 AS INTEGER), new.source, new.label, 1)
    ON CONFLICT (hour, source, label) DO UPDATE SET count = count + 1;
END;
-- What a user deleted, and must not come back. recording is null for what was heard live.
CREATE TABLE deletions (recording INTEGER, kind TEXT, began REAL, ended REAL);
CREATE INDEX deletions_by_kind ON deletions (kind, ended);
-- Events that are gone, while the examples that were cut from them may not be.
CREATE TABLE past_events (run TEXT, id INTEGER, source TEXT, label TEXT, verdict TEXT, time REAL);
"""
_STEPS = (_FORMAT_1, _FORMAT_2, _FORMAT_3)
# Those that each format added.
_NEW_TABLES = (
    {"about", "messages", "events", "hours"},
    {"pending_clips", "sessions", "states"},
    {"recordings", "silences", "loose_clips", "gaps", "label_changes", "deletions", "past_events"},
)


class DamagedError(sqlite3.DatabaseError):
    """Damage that was found by looking for it."""


def is_damage(error: Exception) -> bool:
    code = getattr(error, "sqlite_errorname", "")
    return isinstance(error, DamagedError) or code.startswith(("SQLITE_CORRUPT", "SQLITE_NOTADB"))


def is_disk_full(error: Exception) -> bool:
    if isinstance(error, OSError):
        return error.errno in (ENOSPC, EDQUOT)
    return getattr(error, "sqlite_errorname", "").startswith(("SQLITE_FULL", "SQLITE_IOERR"))


def connect(folder: Path) -> sqlite3.Connection:
    """Never makes a database, so a reader cannot leave an empty one where the store was."""
    uri = f"{(folder / DATABASE).absolute().as_uri()}?mode=rw"
    database = sqlite3.connect(uri, uri=True, timeout=BUSY_MS / 1000, check_same_thread=False)
    database.row_factory = sqlite3.Row
    database.execute("PRAGMA secure_delete = ON")  # even an update would leave the old row behind
    database.execute("PRAGMA wal_autocheckpoint = 0")  # the daemon's writer chooses when
    return database


def as_storable(name: str) -> str:
    """A name from a file's path may hold bytes that are not UTF-8, which SQLite refuses."""
    return name.encode(errors="backslashreplace").decode()


def used_bytes(database: sqlite3.Connection) -> int:
    n_pages, n_free, page_bytes = (
        database.execute(f"PRAGMA {name}").fetchone()[0]
        for name in ("page_count", "freelist_count", "page_size")
    )
    return (n_pages - n_free) * page_bytes


def is_outdated(folder: Path) -> bool:
    """Whether there is a database that opening for writing would migrate."""
    return (folder / DATABASE).exists() and 0 < _read_version(folder) < FORMAT_VERSION


def require_store(folder: Path) -> None:
    if not (folder / DATABASE).is_file():
        raise AedstreamError(f"{folder} is no store; give the folder that --store was given")


def connect_to_any_format(folder: Path) -> sqlite3.Connection:
    """For reading. An earlier format is left as it is, and a temporary copy is migrated."""
    require_store(folder)
    version = _read_version(folder)
    with ExitStack() as opened:
        database = opened.enter_context(closing(connect(folder)))
        _check_tables(folder, database, version)
        if version == FORMAT_VERSION:
            opened.pop_all()
            return database
        copy = sqlite3.connect("")
        database.backup(copy)
    copy.row_factory = sqlite3.Row
    _migrate(copy, version)
    return copy


def _migrate(database: sqlite3.Connection, version: int) -> None:
    steps = "".join(_STEPS[version:])
    database.executescript(f"BEGIN; {steps} PRAGMA user_version = {FORMAT_VERSION}; COMMIT;")


def open_for_writing(folder: Path, *, verify: bool) -> sqlite3.Connection:
    """Make or migrate the database if need be. verify reads all of it, to look for damage."""
    path = folder / DATABASE
    if not path.exists() or path.stat().st_size == 0:
        # SQLite would delete a log that has lost its database, and the events in it.
        _set_log_aside(folder, _name_for_damaged())
        path.touch(0o600)
    version = _read_version(folder)
    if version == 1:
        _repair_trigger(folder)
    with ExitStack() as opened:
        database = opened.enter_context(closing(connect(folder)))
        _check_tables(folder, database, version)
        if verify and database.execute("PRAGMA integrity_check(1)").fetchone()[0] != "ok":
            raise DamagedError("it fails SQLite's integrity check")
        database.execute("PRAGMA journal_mode = WAL")
        database.execute("PRAGMA synchronous = FULL")
        database.execute("PRAGMA cache_size = -256")  # KiB: the writer touches few pages
        if version < FORMAT_VERSION:
            _migrate(database, version)
        if 0 < version < FORMAT_VERSION:
            # Earlier formats left deleted rows in free pages. A full disk must not stop a start.
            with suppress(sqlite3.OperationalError):
                database.execute("VACUUM")
        opened.pop_all()
    return database


def _read_version(folder: Path) -> int:
    with closing(connect(folder)) as database:
        version = database.execute("PRAGMA user_version").fetchone()[0]
    if version > FORMAT_VERSION:
        raise AedstreamError(f"{folder}: store format {version} is newer; upgrade aedstream")
    return version


def _repair_trigger(folder: Path) -> None:
    """Format 1 left out a conflict target, and SQLite 3.34 cannot even load such a schema."""
    with closing(connect(folder)) as database, database:
        database.execute("PRAGMA writable_schema = ON")
        database.execute(
            "UPDATE sqlite_master SET sql = replace(sql, ?, ?) WHERE name = 'count_in'",
            ("ON CONFLICT DO", "ON CONFLICT (hour, source, label) DO"),
        )


def _check_tables(folder: Path, database: sqlite3.Connection, version: int) -> None:
    rows = database.execute("SELECT name FROM sqlite_master WHERE type = 'table'")
    tables = {row["name"] for row in rows}
    if version == 0 and not tables:
        return
    if version < 1 or "about" not in tables:
        raise AedstreamError(
            f"{folder / DATABASE} is another program's database; choose another --store"
        )
    missing = set().union(*_NEW_TABLES[:version]) - tables
    if missing:
        raise DamagedError(f"it has no table {min(missing)}")
    if database.execute("SELECT id FROM about").fetchone() is None:
        raise DamagedError("it has no identity")


def set_aside(folder: Path) -> Path:
    """Give the database a new name, with its write-ahead log, and return its path."""
    name = _name_for_damaged()
    _set_log_aside(folder, name)
    safe_files.move(folder / DATABASE, folder / name)
    return folder / name


def _name_for_damaged() -> str:
    return f"damaged-{datetime.now(UTC):%Y%m%d-%H%M%S-%f}.sqlite"


def _set_log_aside(folder: Path, database_name: str) -> None:
    path = folder / f"{DATABASE}-wal"
    if path.exists() and path.stat().st_size > 0:
        safe_files.move(path, folder / f"{database_name}-wal")
