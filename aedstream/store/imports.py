"""Adds the events of audio files to a store, each file whole or not at all."""

import json
import secrets
import sqlite3
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from ..messages.events import Event
from . import clips, deletions
from .clips import Clip, WrittenClip
from .database import as_storable, used_bytes
from .guest import Guest

# Files that follow each other may overlap this much, since their starts are rounded.
_ROUNDING_S = 2.0


class Recording(NamedTuple):
    """A file in the store. Times are Unix seconds, and name is its path when it was imported.

    settings has, for each label that was looked for, a digest of how that was done.
    """

    digest: str
    name: str
    source: str
    began: float
    ended: float
    settings: Mapping[str, str]
    number: int | None = None


def _as_recording(row: sqlite3.Row | None) -> Recording | None:
    if row is None:
        return None
    values = {field: row[field] for field in Recording._fields}
    return Recording(**values | {"settings": json.loads(row["settings"])})


class Imports:
    def __init__(self, guest: Guest) -> None:
        self._guest = guest
        self._execute = guest.database.execute

    def find(self, digest: str) -> Recording | None:
        row = self._execute("SELECT * FROM recordings WHERE digest = ?", [digest]).fetchone()
        return _as_recording(row)

    def overlapping(self, recording: Recording) -> Recording | None:
        """Another file of the same source that covers some of the same time."""
        row = self._execute(
            "SELECT * FROM recordings WHERE source = ? AND ended > ? AND began < ? AND digest != ?"
            " ORDER BY ended LIMIT 1",
            (
                as_storable(recording.source),
                recording.began + _ROUNDING_S,
                recording.ended - _ROUNDING_S,
                recording.digest,
            ),
        ).fetchone()
        return _as_recording(row)

    def onsets(self, recording: Recording) -> list[tuple[str, float]]:
        """The label and the onset of each of its events."""
        query = "SELECT label, onset FROM events WHERE recording = ?"
        return [(label, onset) for label, onset in self._execute(query, [recording.number])]

    def has_lost(self, recording: Recording, label: str) -> bool:
        """Whether the user deleted that label from the whole of it."""
        whole = recording.number, recording.began, recording.ended
        return deletions.has_whole_label(self._guest.database, as_storable(label), *whole)

    def n_bytes(self) -> int:
        """What the whole store takes up, with what was heard live."""
        query = "SELECT total(clip_bytes) FROM events WHERE clip_bytes IS NOT NULL"
        return used_bytes(self._guest.database) + int(self._execute(query).fetchone()[0])

    def write_clips(
        self, began: float, ends: Sequence[Event], cut: Iterable[tuple[Event, Clip]]
    ) -> dict[int, WrittenClip]:
        """Write the clips of those ends, and return them by event id. They last only if saved."""
        names = {end.id: clips.new_name(began + end.onset) for end in ends}
        self._guest.reserve_clips(names.values())
        written = {}
        for end, clip in cut:
            if end.id in names:
                written[end.id] = clips.write(self._guest.folder, names[end.id], clip)
        return written

    def move(self, recording: Recording, source: str, began: float) -> Recording:
        """Its events keep their numbers, clips and verdicts."""
        shift_s = began - recording.began
        values = {
            "number": recording.number,
            "source": as_storable(source),
            "began": began,
            "shift": shift_s,
        }
        with self._guest.transaction():
            self._execute(
                "UPDATE recordings SET source = :source, began = :began, ended = ended + :shift"
                " WHERE number = :number",
                values,
            )
            for table in ("silences", "deletions"):
                self._execute(
                    f"UPDATE {table} SET began = began + :shift, ended = ended + :shift"
                    " WHERE recording = :number",
                    values,
                )
            self._execute(
                "UPDATE events SET source = :source, time = round(:began + onset, 6)"
                " WHERE recording = :number",
                values,
            )
        return recording._replace(source=source, began=began, ended=recording.ended + shift_s)

    def save(
        self,
        recording: Recording,
        labels: Iterable[str],
        ends: Sequence[Event],
        written: Mapping[int, WrittenClip],
        silences: Iterable[tuple[float, float]],
    ) -> None:
        """If the recording has a number, ends take the place of its events with those labels.

        silences are in seconds from its start. What a user has deleted from it is left out.
        """
        with self._guest.transaction() as database:
            bytes_before = used_bytes(database)
            number = self._save_row(recording)
            earlier = self._execute("SELECT * FROM events WHERE recording = ?", [number]).fetchall()
            replaced = set(map(as_storable, labels))
            self._guest.delete_events(row for row in earlier if row["label"] in replaced)
            recording = recording._replace(number=number)
            ends = [end for end in ends if not self._was_deleted(recording, end)]
            self._insert_events(recording, ends, self._without_deleted_time(recording, written))
            self._execute("DELETE FROM silences WHERE recording = ? AND NOT is_deleted", [number])
            for first_s, last_s in silences:
                self._execute(
                    "INSERT INTO silences (recording, began, ended) VALUES (?, ?, ?)",
                    (number, recording.began + first_s, recording.began + last_s),
                )
            self._execute(
                "UPDATE recordings SET n_bytes = n_bytes + ? WHERE number = ?",
                (used_bytes(database) - bytes_before, number),
            )

    def _was_deleted(self, recording: Recording, end: Event) -> bool:
        label = as_storable(end.label)
        onset_s = recording.began + end.onset
        return deletions.has_onset(self._guest.database, None, label, onset_s, recording.number)

    def _without_deleted_time(
        self, recording: Recording, written: Mapping[int, WrittenClip]
    ) -> dict[int, WrittenClip]:
        database, folder = self._guest.database, self._guest.folder
        kept = {}
        for event_id, clip in written.items():
            if not deletions.has_audio(
                database, folder, clip, None, recording.began, recording.number
            ):
                kept[event_id] = clip
        return kept

    def _save_row(self, recording: Recording) -> int:
        number = (
            recording.number or self._execute("INSERT INTO recordings DEFAULT VALUES").lastrowid
        )
        assert number
        self._execute(
            "UPDATE recordings SET (digest, name, source, began, ended, settings)"
            " = (:digest, :name, :source, :began, :ended, :settings) WHERE number = :number",
            {
                **recording._asdict(),
                "number": number,
                "name": as_storable(recording.name),
                "source": as_storable(recording.source),
                "settings": json.dumps(recording.settings, separators=(",", ":")),
            },
        )
        return number

    def _insert_events(
        self, recording: Recording, ends: Sequence[Event], written: Mapping[int, WrittenClip]
    ) -> None:
        first_number = self._execute("SELECT next_imported FROM about").fetchone()[0]
        self._execute("UPDATE about SET next_imported = next_imported + ?", [len(ends)])
        run = secrets.token_hex(4)  # a run has one clock, and each file's begins at zero
        for number, end in enumerate(ends, first_number):
            self._execute(
                "INSERT INTO events (number, end_position, recording, run, id, source, label, time,"
                " onset, offset, confidence, reason, level_dbfs, level_db_spl)"
                " VALUES (:number, :number, :recording, :run, :id, :source, :label, :time,"
                " :onset, :offset, :confidence, :reason, :level_dbfs, :level_db_spl)",
                {
                    **vars(end),
                    "number": number,
                    "recording": recording.number,
                    "run": run,
                    "source": as_storable(recording.source),
                    "label": as_storable(end.label),
                    "time": round(recording.began + end.onset, 6),
                },
            )
            if end.id in written:
                clips.attach(self._guest.database, number, written[end.id])
                self._guest.keep_clip(written[end.id].name)
