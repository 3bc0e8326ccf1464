"""Adds events, clips and sources' states to a store, and removes what is past its limits."""

import sqlite3
import time
from collections.abc import Container, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from ..errors import AedstreamError
from ..messages import wire
from ..messages.events import Event
from . import clips, deletions, listening, past_events
from .clips import Clip, WrittenClip
from .database import BUSY_MS, DATABASE, FIRST_IMPORTED, as_storable, open_for_writing, used_bytes
from .listening import ListeningChange
from .stamps import stamp_of

# Few enough to remove in one go that new events never wait long.
_EXPIRED_AT_ONCE = 2000
# About a hundredth of the smallest store, so that little more goes than has to.
_EXCESS_AT_ONCE = 100
_ENDED_EVENTS = (
    "SELECT number, run, id, time, clip_name, clip_bytes FROM events WHERE end_position IS NOT NULL"
)
# Imported events neither count towards the limits nor go because of them.
_IS_LIVE = f"number < {FIRST_IMPORTED}"


class Entry(NamedTuple):
    event: Event
    clip: Clip | None = None


class EventKey(NamedTuple):
    run: str
    id: int


def _time_of(event: Event) -> float:
    return event.time.timestamp() if event.time else time.time()


class Writer:
    """The one connection that writes messages. position is that of the last committed message.

    The caller holds the folder's lock. verify reads the whole database, to look for damage.
    """

    def __init__(self, folder: Path, *, verify: bool = False) -> None:
        self._folder = folder
        with ExitStack() as opened:
            self._database = opened.enter_context(closing(open_for_writing(folder, verify=verify)))
            self.id = self._read_id()
            self.position = self._read_position()
            self._count_bytes()
            self._stamp = stamp_of(folder / DATABASE)
            opened.pop_all()

    def _number(self, query: str) -> int:
        return self._database.execute(query).fetchone()[0] or 0

    def _count_bytes(self) -> None:
        # It changes whenever another connection commits.
        self._data_version = self._number("PRAGMA data_version")
        self._clip_bytes = self._number(
            f"SELECT sum(clip_bytes) FROM events WHERE clip_bytes IS NOT NULL AND {_IS_LIVE}"
        )
        self._imported_bytes = self._number("SELECT sum(n_bytes) FROM recordings")

    def _read_id(self) -> str:
        row = self._database.execute("SELECT id FROM about").fetchone()
        return row["id"] if row else ""

    def _read_position(self) -> int:
        return self._number("SELECT max(seq) FROM sqlite_sequence")

    def begin_session(self, still_sounding: Container[EventKey] = ()) -> None:
        """End the events and the states that a killed daemon, or a backup, left open."""
        with self._database:
            self._database.execute(
                "INSERT OR REPLACE INTO sessions VALUES (?, ?)",
                (self.position, time.time_ns() // 1000),
            )
            listening.end_open_states(self._database)
            self._remove_pending_clips()
        bodies = self._database.execute(
            "SELECT body FROM events JOIN messages ON position = number WHERE end_position IS NULL"
        ).fetchall()
        ends = []
        for row in bodies:
            try:
                start = wire.decode(b"event/", row["body"])
            except ValueError:
                continue  # SQLite does not notice damage inside a text
            assert isinstance(start, Event)
            if EventKey(start.run, start.id) not in still_sounding:
                end = replace(start, phase="end", offset=start.decided, reason="shutdown")
                ends.append(Entry(end))
        self.add(ends)

    def is_replaced(self) -> bool:
        """Whether another program has deleted, replaced or overwritten the database."""
        if stamp_of(self._folder / DATABASE) != self._stamp:
            return True
        # A restore through SQLite itself may so far have changed only the write-ahead log.
        return self._read_id() != self.id or self._read_position() != self.position

    def checkpoint(self) -> None:
        """Empty the write-ahead log into the database, without waiting for readers.

        A log that stayed would be applied to a backup that is copied in, and would ruin it.
        """
        log_stamp = stamp_of(self._folder / f"{DATABASE}-wal")
        if log_stamp is None or log_stamp.n_bytes == 0:
            return
        self._database.execute("PRAGMA busy_timeout = 0")
        try:
            self._database.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchall()
        finally:
            self._database.execute(f"PRAGMA busy_timeout = {BUSY_MS}")
            self._restamp()

    def _restamp(self) -> None:
        """Accept our own change to the file, but not another file that has taken its name."""
        stamp = stamp_of(self._folder / DATABASE)
        if stamp and self._stamp and stamp.inode == self._stamp.inode:
            self._stamp = stamp

    def add(self, items: Sequence[Entry | ListeningChange]) -> int:
        """Commit all of them or none, and note that the daemon is alive.

        Return how many clips could not be written.
        """
        entries = [item for item in items if isinstance(item, Entry)]
        changes = [item for item in items if not isinstance(item, Entry)]
        # A clip is whole on disk before its event's end is committed.
        written = self._write_clips(entries)
        position = self.position
        kept = dict(written)
        with self._database:
            self._database.execute("BEGIN IMMEDIATE")  # so that nothing is deleted meanwhile
            for index, (event, _) in enumerate(entries):
                if self._was_deleted(event):
                    kept.pop(index, None)
                    continue
                if index in kept and self._holds_deleted_time(event, kept[index]):
                    del kept[index]
                position = self._insert_event(event, kept.get(index))
            if len(kept) < len(written):
                self._remove_pending_clips()
            for change in changes:
                listening.add(self._database, change)
            self._database.execute("UPDATE about SET alive = ?", [time.time()])
        self.position = position
        self._clip_bytes += sum(clip.n_bytes for clip in kept.values())
        return sum(1 for entry in entries if entry.clip) - len(written)

    def _write_clips(self, entries: Sequence[Entry]) -> dict[int, WrittenClip]:
        """Return those that were written, by their entry's index."""
        names = {
            index: clips.new_name(_time_of(entry.event))
            for index, entry in enumerate(entries)
            if entry.clip
        }
        if not names:
            return {}
        with self._database:
            self._remove_pending_clips()
            for name in names.values():
                self._database.execute("INSERT INTO pending_clips VALUES (?)", [name])
        written = {}
        for index, name in names.items():
            clip = entries[index].clip
            assert clip
            try:
                written[index] = clips.write(self._folder, name, clip)
            except (OSError, AedstreamError):
                clips.remove_pending(self._folder, name)
        return written

    def _remove_pending_clips(self) -> None:
        for row in self._database.execute("SELECT name FROM pending_clips").fetchall():
            clips.remove_pending(self._folder, row["name"])
        self._database.execute("DELETE FROM pending_clips")

    def _number_of_open(self, event: Event) -> int | None:
        row = self._database.execute(
            "SELECT number FROM events WHERE (run, id) = (?, ?) AND end_position IS NULL",
            (event.run, event.id),
        ).fetchone()
        return row["number"] if row else None

    def _was_deleted(self, event: Event) -> bool:
        """Whether a user deleted it while it was open, or deleted its time before it came here."""
        if self._number_of_open(event):
            return False
        if deletions.has_open_event(self._database, event.run, event.id):
            return True
        source, label = as_storable(event.source), as_storable(event.label)
        if not deletions.has_onset(self._database, source, label, _time_of(event)):
            return False
        if event.phase == "start":
            deletions.add_open_event(self._database, event.run, event.id)
        return True

    def _holds_deleted_time(self, event: Event, clip: WrittenClip) -> bool:
        clock_zero_s = _time_of(event) - event.onset
        return deletions.has_audio(
            self._database, self._folder, clip, as_storable(event.source), clock_zero_s
        )

    def _insert_event(self, event: Event, clip: WrittenClip | None) -> int:
        """Return the message's position."""
        execute = self._database.execute
        position = execute("INSERT INTO messages (body) VALUES (?)", [wire.encode(event)]).lastrowid
        assert position
        started = self._number_of_open(event)
        number = started or position
        if not started:
            execute(
                "INSERT INTO events (number, run, id, source, label, time, onset, confidence)"
                " VALUES (:number, :run, :id, :source, :label, :time, :onset, :confidence)",
                {
                    **vars(event),
                    "number": number,
                    "source": as_storable(event.source),
                    "label": as_storable(event.label),
                    "time": _time_of(event),
                },
            )
        if event.phase == "end":
            execute(
                "UPDATE events SET (end_position, confidence, reason, onset, offset)"
                " = (?, ?, ?, ?, ?) WHERE number = ?",
                (position, event.confidence, event.reason, event.onset, event.offset, number),
            )
        execute(
            "UPDATE events SET (level_dbfs, level_db_spl) = (?, ?) WHERE number = ?",
            (event.level_dbfs, event.level_db_spl, number),
        )
        if clip:
            clips.attach(self._database, number, clip)
            execute("DELETE FROM pending_clips WHERE name = ?", [clip.name])
        return position

    def catch_up(self) -> bool:
        """Return whether another connection has changed the store since the last call."""
        if self._number("PRAGMA data_version") == self._data_version:
            return False
        self._count_bytes()
        return True

    def n_bytes(self) -> int:
        """What the database and its clips take up, without what was imported."""
        return used_bytes(self._database) - self._imported_bytes + self._clip_bytes

    def remove_expired(self, oldest_s: float) -> bool:
        """Remove some of what is older than a Unix time. Return whether any event went."""
        # The plus keeps SQLite to the index by time.
        events = self._database.execute(
            f"{_ENDED_EVENTS} AND +{_IS_LIVE} AND time < ? LIMIT ?", (oldest_s, _EXPIRED_AT_ONCE)
        ).fetchall()
        self._remove_events(events, oldest_s)
        return bool(events)

    def remove_oldest(self) -> bool:
        """Remove the oldest clip, or else some of the oldest events. Return whether any went."""
        with_clip = self._database.execute(
            f"{_ENDED_EVENTS} AND {_IS_LIVE} AND clip_bytes IS NOT NULL ORDER BY number LIMIT 1"
        ).fetchone()
        if with_clip:
            # The file goes first: after a crash, a row without its file harms nothing.
            clips.remove(self._folder, with_clip)
            with self._database:
                clips.detach(self._database, with_clip["number"])
            self._clip_bytes -= with_clip["clip_bytes"]
            return True
        events = self._database.execute(
            f"{_ENDED_EVENTS} AND {_IS_LIVE} ORDER BY number LIMIT ?", [_EXCESS_AT_ONCE]
        ).fetchall()
        self._remove_events(events, events[-1]["time"] if events else time.time())
        return bool(events)

    def _remove_events(self, events: Sequence[sqlite3.Row], oldest_s: float) -> None:
        """The record of listening before oldest_s goes too."""
        for event in events:
            clips.remove(self._folder, event)
        with self._database:
            past_events.remember(self._database, self._folder, events)
            for event in events:
                self._database.execute("DELETE FROM events WHERE number = ?", [event["number"]])
            if events:
                self._database.execute(
                    "DELETE FROM hours WHERE count = 0 AND hour <= ?", [oldest_s / 3600]
                )
            listening.remove_before(self._database, oldest_s)
            deletions.remove_before(self._database, oldest_s)
        self._clip_bytes -= sum(event["clip_bytes"] or 0 for event in events)

    def close(self) -> None:
        self._database.close()
