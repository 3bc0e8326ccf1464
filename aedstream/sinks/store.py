"""Writes to the store on a thread of its own, and keeps it working whatever befalls its files."""

import logging
import sqlite3
import threading
import time
from collections.abc import Mapping, Sequence

from ..errors import AedstreamError
from ..messages.events import Event, Status
from ..queued import QueuedSink
from ..retries import Retries
from ..store import deleted_labels
from ..store.clips import Clip
from ..store.database import DATABASE, is_damage, is_disk_full, set_aside
from ..store.listening import ListeningChange
from ..store.lock import FolderLock
from ..store.stamps import stamp_of
from ..store.writer import Entry, EventKey, Writer
from .listening_record import ListeningRecord
from .settings import Storage

log = logging.getLogger(__name__)
# What may wait in memory while the store cannot write. A clip holds up to a few MB.
_QUEUE_EVENTS = 10_000
_QUEUE_CLIPS = 50
# How often an idle store checks that its files are still there, and a failing one tries again.
_CHECK_S = 1.0
_LONGEST_RETRY_S = 4.0
# How often it removes what has expired and notes that it is alive. Each write wears a flash card.
_TIDY_S = 60.0
_DAY_S = 86_400


class Store(QueuedSink[Entry | ListeningChange | None]):
    """position is that of the last message that has been committed. id is empty until it opens."""

    def __init__(self, settings: Storage) -> None:
        super().__init__("store", _QUEUE_EVENTS)
        self.settings = settings
        self.id = ""
        self.position = 0
        self.n_outside_changes = 0
        self.n_listening_changes = 0
        # Set when a taught label has been taken out of the models. Whoever reloads them clears it.
        self.has_lost_label = threading.Event()
        self._folder = settings.path
        self._deleted_labels_stamp = deleted_labels.stamp(self._folder)
        self._lock = FolderLock(self._folder)
        self._writer: Writer | None = None
        self._record = ListeningRecord()
        self._sounding: set[EventKey] = set()
        self._may_be_damaged = False
        self._tidy_due = 0.0
        try:
            self._open()
        except (AedstreamError, OSError, sqlite3.Error) as error:
            # A full disk must not keep the daemon from listening.
            if not is_disk_full(error):
                self._lock.release()
                if isinstance(error, AedstreamError):
                    raise
                raise AedstreamError(f"cannot open the store in {self._folder}: {error}") from None
        self._thread.start()

    def add(self, event: Event, clip: Clip | None = None) -> None:
        with self._changed:
            if clip and self._n_waiting_clips() >= _QUEUE_CLIPS:
                self.dropped += 1
                clip = None
            self._put(Entry(event, clip))

    def _n_waiting_clips(self) -> int:
        return sum(1 for item in self._items if isinstance(item, Entry) and item.clip)

    def describe(self, labels: Mapping[str, Sequence[str]]) -> None:
        """Say what each source listens for."""
        self._record.labels = labels

    def status(self, status: Status) -> None:
        """Called with every status of every source. Only changes are stored."""
        for change in self._record.changes_in(status):
            self._put(change)

    def wake(self) -> None:
        """Have it empty the write-ahead log now, instead of at its next check."""
        with self._changed:
            if not self._items:
                self._put(None)

    def report(self, error: sqlite3.Error) -> None:
        """A reader may meet damage in a part of the database that the writer never reads."""
        if is_damage(error):
            self._may_be_damaged = True

    def _open(self) -> Writer:
        self._lock.claim()
        try:
            writer = self._begin()
        except sqlite3.Error as error:
            if not is_damage(error):
                raise
            log.warning(
                "the store's database is damaged (%s); it is now %s, its clips stay, and a new one"
                " begins",
                error,
                set_aside(self._folder),
            )
            writer = self._begin()
        self._may_be_damaged = False
        self._writer = writer
        self.position = writer.position
        self.id = writer.id
        return writer

    def _begin(self) -> Writer:
        writer = Writer(self._folder, verify=self._may_be_damaged)
        try:
            # A file that was only touched or moved goes on as it was.
            if writer.id != self.id or writer.position != self.position:
                writer.begin_session(self._sounding)
            writer.checkpoint()
        except BaseException:
            writer.close()
            raise
        return writer

    def _close_writer(self) -> None:
        if self._writer:
            self._writer.close()
            self._writer = None

    def _working_writer(self) -> Writer:
        """Open the store again if it is no longer the one that was opened, or may be damaged."""
        if self._writer and (not self._lock.is_held() or self._writer.is_replaced()):
            self.failing = True
            log.warning(
                "the store in %s was deleted, replaced or changed by another program; opening what"
                " is there now, or making a new one",
                self._folder,
            )
            self._close_writer()
            self._may_be_damaged = True
            self._wait_until_still()
        if self._writer and not self._may_be_damaged:
            return self._writer
        self.failing = True
        self._close_writer()
        return self._open()

    def _wait_until_still(self) -> None:
        """A backup that is still being copied in would look damaged."""
        while True:
            stamp = stamp_of(self._folder / DATABASE)
            if self._closing.wait(_CHECK_S) or stamp_of(self._folder / DATABASE) == stamp:
                return

    def _work(self) -> None:
        retries = Retries(self._closing, first_s=_CHECK_S, longest_s=_LONGEST_RETRY_S)
        batch: list[Entry | ListeningChange] = []
        while batch or self._running():
            batch = batch or [item for item in self._take(_CHECK_S) if item]
            self._watch_deleted_labels()
            try:
                writer = self._working_writer()
                if batch:
                    self._commit(writer, batch)
                    batch = []
                if writer.catch_up():
                    self.n_outside_changes += 1
                self._tidy(writer)
                writer.checkpoint()
            except (AedstreamError, OSError, sqlite3.Error) as error:
                self.failing = True
                if is_damage(error):
                    self._may_be_damaged = True
                    self._close_writer()
                if self._closing.is_set():
                    self.dropped += len(batch) + len(self._items)
                    break
                retries.wait(f"the store cannot write ({error}); holding events until it can")
                continue
            if self.failing:
                log.info("the store is writing again")
                retries.reset()
                # A state may have been lost with the old database, or from a full queue.
                self._record.begin_again()
                self.failing = False
        self._close_writer()
        self._lock.release()

    def _watch_deleted_labels(self) -> None:
        stamp = deleted_labels.stamp(self._folder)
        if stamp and stamp != self._deleted_labels_stamp:
            self._deleted_labels_stamp = stamp
            self.has_lost_label.set()

    def _commit(self, writer: Writer, batch: Sequence[Entry | ListeningChange]) -> None:
        n_unwritten = writer.add(batch)
        self.position = writer.position
        with self._changed:
            self.dropped += n_unwritten
        for item in batch:
            if isinstance(item, Entry):
                key = EventKey(item.event.run, item.event.id)
                if item.event.phase == "start":
                    self._sounding.add(key)
                else:
                    self._sounding.discard(key)
            else:
                self.n_listening_changes += 1

    def _tidy(self, writer: Writer) -> None:
        """It stops early for new events, and goes on after them."""
        max_bytes = self.settings.max_mb * 1e6
        if time.monotonic() < self._tidy_due and writer.n_bytes() <= max_bytes:
            return
        writer.add([])  # notes that the daemon is alive
        oldest_s = time.time() - _DAY_S * self.settings.max_days
        while writer.remove_expired(oldest_s) or (
            writer.n_bytes() > max_bytes and writer.remove_oldest()
        ):
            writer.checkpoint()
            if self._items:
                return
        self._tidy_due = time.monotonic() + _TIDY_S
