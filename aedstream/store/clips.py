"""The audio files in a store's clips/, which may also hold files that are not the store's."""

import os
import secrets
import sqlite3
import wave
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

CLIPS = "clips"


@dataclass(frozen=True)
class Clip:
    """encode returns a WAV file that begins at start_s on the source's clock."""

    start_s: float
    encode: Callable[[], bytes]


class WrittenClip(NamedTuple):
    name: str
    n_bytes: int
    start_s: float


def new_name(time_s: float) -> str:
    """Random, because an event's number comes round again in a new or restored database."""
    return f"{datetime.fromtimestamp(time_s, UTC):%Y%m%d-%H%M%S}-{secrets.token_hex(6)}.wav"


def write(folder: Path, name: str, clip: Clip) -> WrittenClip:
    """Nothing reads it until its event is committed, so it needs no rename."""
    (folder / CLIPS).mkdir(0o700, exist_ok=True)
    with (folder / CLIPS / name).open("xb") as file:
        n_bytes = file.write(clip.encode())
        file.flush()
        os.fsync(file.fileno())
    return WrittenClip(name, n_bytes, clip.start_s)


def attach(database: sqlite3.Connection, event_number: int, clip: WrittenClip) -> None:
    database.execute(
        "UPDATE events SET (clip_name, clip_bytes, clip_start) = (?, ?, ?) WHERE number = ?",
        (*clip, event_number),
    )


def detach(database: sqlite3.Connection, event_number: int) -> None:
    database.execute(
        "UPDATE events SET clip_bytes = NULL, clip_name = NULL WHERE number = ?", [event_number]
    )


def is_plain_name(name: str) -> bool:
    """Whether it names something directly inside a folder."""
    return name not in ("", "..") and Path(name).name == name and "\0" not in name


def length_s(path: Path) -> float:
    """Of a WAV file that the store wrote. One that is damaged has none."""
    try:
        with wave.open(str(path)) as audio:
            return audio.getnframes() / audio.getframerate()
    except (EOFError, FileNotFoundError, wave.Error):
        return 0.0


def find(folder: Path, event: sqlite3.Row) -> Path | None:
    """The event's clip, if the file with its name is still the size that the store wrote."""
    if not event["clip_bytes"] or not is_plain_name(event["clip_name"]):
        return None
    path = folder / CLIPS / event["clip_name"]
    try:
        return path if path.lstat().st_size == event["clip_bytes"] else None
    except (FileNotFoundError, NotADirectoryError):
        return None


def remove(folder: Path, event: sqlite3.Row) -> None:
    path = find(folder, event)
    if path:
        path.unlink(missing_ok=True)


def remove_pending(folder: Path, name: str) -> None:
    if is_plain_name(name) and (folder / CLIPS / name).exists():
        (folder / CLIPS / name).unlink()
