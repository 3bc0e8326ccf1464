"""Events in SQLite and their clips in files, under limits of size and age."""

import fcntl
import logging
import os
import sqlite3
import time
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from errno import ENOSPC
from pathlib import Path

from ..errors import AedstreamError
from ..events import Event, Status
from . import wire
from .queued import QueuedSink
from .settings import Storage

log = logging.getLogger(__name__)
FORMAT_VERSION = 1
DATABASE, CLIPS = "events.sqlite", "clips"
_QUEUE_EVENTS, _QUEUE_CLIPS = 10_000, 50
_RETRY_S, _TIDY_S, _TIDY_ROWS = 1.0, 60.0, 2000
_SCHEMA = f"""
BEGIN;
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
    ON CONFLICT DO UPDATE SET count = count + 1;
END;
CREATE TRIGGER count_out AFTER DELETE ON events BEGIN
    UPDATE hours SET count = count - 1
    WHERE (hour, source, label) = (CAST(old.time / 3600 AS INTEGER), old.source, old.label);
    DELETE FROM messages WHERE position IN (old.number, old.end_position);
END;
INSERT INTO about VALUES (lower(hex(randomblob(8))));
PRAGMA user_version = {FORMAT_VERSION};
COMMIT;
"""


@dataclass(frozen=True)
class Clip:
    """encode returns a WAV file that begins at start_s on the source's clock."""

    start_s: float
    encode: Callable[[], bytes]


def connect(folder: Path) -> sqlite3.Connection:
    database = sqlite3.connect(folder / DATABASE, timeout=10, check_same_thread=False)
    database.row_factory = sqlite3.Row
    return database


def clip_path(folder: Path, number: int) -> Path:
    return folder / CLIPS / f"{number}.wav"


def _text(name: str) -> str:
    return name.encode(errors="backslashreplace").decode()


class Store(QueuedSink[tuple[Event, Clip | None]]):
    """position is that of the last message that has been committed. id is empty until it opens."""

    def __init__(self, settings: Storage) -> None:
        super().__init__("store", _QUEUE_EVENTS)
        self.settings, self._folder = settings, settings.path
        self.failing, self.id, self.position = False, "", 0
        try:
            self._claim()
            try:
                self._open()
            except (OSError, sqlite3.Error) as error:
                # A full disk must not keep the daemon from listening.
                code = getattr(error, "sqlite_errorname", None) or getattr(error, "errno", None)
                if not str(code).startswith(("SQLITE_FULL", "SQLITE_IOERR")) and code != ENOSPC:
                    raise
        except BlockingIOError:
            raise AedstreamError(
                f"another daemon uses {self._folder}; choose another --store"
            ) from None
        except (OSError, sqlite3.Error) as error:
            raise AedstreamError(f"cannot open the store in {self._folder}: {error}") from None
        self._thread.start()

    def _claim(self) -> None:
        self._folder.mkdir(0o700, parents=True, exist_ok=True)
        self._lock = os.open(self._folder, os.O_RDONLY)
        fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)

    def _open(self) -> None:
        (self._folder / CLIPS).mkdir(0o700, exist_ok=True)
        (self._folder / DATABASE).touch(0o600)
        self._database = database = connect(self._folder)
        version = database.execute("PRAGMA user_version").fetchone()[0]
        if version > FORMAT_VERSION:
            raise AedstreamError(
                f"{self._folder}: store format {version} is newer; upgrade aedstream"
            )
        database.executescript(
            "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL;"
            "PRAGMA journal_size_limit = 1000000; PRAGMA wal_autocheckpoint = 200;"
            "PRAGMA cache_size = -256;"
        )
        if not version:
            database.executescript(_SCHEMA)
        self.position = self._one("SELECT max(seq) FROM sqlite_sequence")
        self._clip_bytes = self._one("SELECT sum(clip_bytes) FROM events WHERE clip_bytes NOT NULL")
        # A daemon that was killed left these open.
        for (body,) in database.execute(
            "SELECT body FROM events JOIN messages ON position = number WHERE end_position IS NULL"
        ).fetchall():
            start = wire.decode(b"event/", body)
            assert isinstance(start, Event)
            self.add(replace(start, phase="end", offset=start.decided, reason="shutdown"))
        self.id = database.execute("SELECT id FROM about").fetchone()[0]

    def _one(self, query: str) -> int:
        return self._database.execute(query).fetchone()[0] or 0

    def add(self, event: Event, clip: Clip | None = None) -> None:
        with self._changed:
            if clip and sum(bool(own) for _, own in self._items) >= _QUEUE_CLIPS:
                self.dropped, clip = self.dropped + 1, None
            self._put((event, clip))

    def status(self, status: Status) -> None:
        """Called with every status of every source."""

    def _work(self) -> None:
        while not self.id:
            try:
                self._open()
            except (OSError, sqlite3.Error) as error:
                self._note(error)
                if self._closing.wait(_RETRY_S):
                    return
        with closing(self._database):
            with suppress(OSError, sqlite3.Error):
                self._remove_strays()
            batch: list[tuple[Event, Clip | None]] = []
            tidied = -_TIDY_S
            while batch or self._running():
                batch = batch or self._take(_TIDY_S)
                try:
                    self._commit(batch)
                    batch = []
                    if self._excess_bytes() > 0 or time.monotonic() > tidied + _TIDY_S:
                        while self._tidy() and not self._items:
                            pass
                        tidied = time.monotonic()
                    self._note(None)
                except (OSError, sqlite3.Error) as error:
                    self._note(error)
                    if self._closing.wait(_RETRY_S):
                        self.dropped += len(batch) + len(self._items)
                        break
        os.close(self._lock)

    def _note(self, error: Exception | None) -> None:
        if error and not self.failing:
            log.warning("the store cannot write (%s); holding events until it can", error)
        elif self.failing and not error:
            log.info("the store is writing again")
        self.failing = bool(error)

    def _commit(self, batch: Sequence[tuple[Event, Clip | None]]) -> None:
        """A clip is whole on disk before its event's end is committed."""
        position, n_bytes, n_unwritten, database = self.position, 0, 0, self._database
        with database:
            for event, clip in batch:
                added = database.execute(
                    "INSERT INTO messages (body) VALUES (?)", [wire.encode(event)]
                )
                position, key = added.lastrowid or 0, (event.run, event.id)
                row = database.execute(
                    "SELECT number FROM events WHERE (run, id) = (?, ?) AND end_position IS NULL",
                    key,
                ).fetchone()
                number = row[0] if row else position
                if not row:
                    seconds = event.time.timestamp() if event.time else time.time()
                    facts = _text(event.source), _text(event.label), seconds, event.onset
                    database.execute(
                        "INSERT INTO events (number, run, id, source, label, time, onset,"
                        " confidence) VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
                        (number, *key, *facts, event.confidence),
                    )
                if event.phase == "end":
                    size = clip and self._write_clip(number, clip)
                    n_bytes, n_unwritten = (
                        n_bytes + (size or 0),
                        n_unwritten + (bool(clip) and not size),
                    )
                    times = event.onset, event.offset, clip and clip.start_s
                    database.execute(
                        "UPDATE events SET (end_position, confidence, reason, clip_bytes,"
                        " onset, offset, clip_start) = (?, ?, ?, ?, ?, ?, ?) WHERE number = ?",
                        (position, event.confidence, event.reason, size, *times, number),
                    )
        self.position, self._clip_bytes = position, self._clip_bytes + n_bytes
        self.dropped += n_unwritten

    def _write_clip(self, number: int, clip: Clip) -> int | None:
        path = clip_path(self._folder, number)
        try:
            with path.open("wb") as file:
                size = file.write(clip.encode())
                file.flush()
                os.fsync(file.fileno())
        except OSError:
            path.unlink(missing_ok=True)
            return None
        return size

    def _remove_strays(self) -> None:
        """Clips whose event was never committed."""
        with os.scandir(self._folder / CLIPS) as entries:
            for entry in entries:
                number = entry.name.removesuffix(".wav")
                query = "SELECT 1 FROM events WHERE number = ? AND clip_bytes NOT NULL"
                is_ours = number.isdecimal() and number != entry.name
                if is_ours and not self._database.execute(query, [number]).fetchone():
                    os.unlink(entry)

    def _excess_bytes(self) -> float:
        n_pages = self._one("PRAGMA page_count") - self._one("PRAGMA freelist_count")
        used = n_pages * self._one("PRAGMA page_size") + self._clip_bytes
        return used - self.settings.max_mb * 1e6

    def _tidy(self) -> bool:
        """Remove some of what is too old, or else the oldest clip or events. Return if any went."""
        database, excess = self._database, self._excess_bytes()
        oldest = time.time() - 86_400 * self.settings.max_days
        ended = "SELECT number, clip_bytes FROM events WHERE end_position NOT NULL"
        rows = database.execute(f"{ended} AND time < ? LIMIT ?", (oldest, _TIDY_ROWS)).fetchall()
        statement = "DELETE FROM events WHERE number = ?"
        if not rows and excess > 0:
            if self._clip_bytes:
                statement = "UPDATE events SET clip_bytes = NULL WHERE number = ?"
            which = "AND clip_bytes NOT NULL ORDER BY number LIMIT 1"
            which = which if self._clip_bytes else "ORDER BY number LIMIT 100"
            rows = database.execute(f"{ended} {which}").fetchall()
        with database:
            database.executemany(statement, [(number,) for number, _ in rows])
            if rows:
                database.execute("DELETE FROM hours WHERE count = 0 AND hour <= ?", [oldest / 3600])
        for number, size in rows:
            if size:
                self._clip_bytes -= size
                clip_path(self._folder, number).unlink(missing_ok=True)
        return bool(rows)
