"""Finds and removes files in a store's corrections/, without ever following a link in it."""

import os
import re
import sqlite3
from collections.abc import Iterable
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

from ..daemon.near_misses import MARGIN_S
from ..labels.dataset import DENIAL, label_of_folder
from ..labels.spans import label_key
from ..sources.files import is_audio
from ..store import clips
from ..store.past_events import CORRECTIONS, example_name
from ..store.selection import Selection, events_with_ids, list_events

# The two sorts of name that the store gives: an event's run and id, and a time in UTC.
_OF_EVENT = re.compile(r"[0-9a-f]+-(?P<id>\d{1,18})\.wav")
_OF_TIME = re.compile(r"(?P<time>\d{8}-\d{6}-\d{6}).*\.wav")


def folders(store: Path) -> list[Path]:
    """Some may be links."""
    return sorted(path for path in (store / CORRECTIONS).glob("[!.]*") if path.is_dir())


def label_of(folder: Path) -> str:
    """The label that its examples are, or are not."""
    return label_of_folder(folder.name).removeprefix(DENIAL)


def is_about(folder: Path, labels: Iterable[str]) -> bool:
    return label_key(label_of(folder)) in map(label_key, labels)


def every(store: Path) -> list[Path]:
    """Those directly in a label's folder, which is where the store puts them."""
    real = [folder for folder in folders(store) if not folder.is_symlink()]
    return [path for folder in real for path in sorted(folder.glob("*.wav")) if path.is_file()]


def all_within(folder: Path) -> list[Path]:
    """Whatever training would read there. A link stands for all that it leads to."""
    if folder.is_symlink():
        return [folder]
    found: list[Path] = []
    for parent, inner_folders, names in os.walk(folder):
        found += filter(Path.is_symlink, (Path(parent, name) for name in inner_folders))
        found += filter(is_audio, (Path(parent, name) for name in names))
    return sorted(found)


def selected(database: sqlite3.Connection, store: Path, selection: Selection) -> list[Path]:
    """Those that were cut from the selection's events, or hold audio from its range."""
    paths = every(store)
    if selection.numbers:
        names = set(map(example_name, list_events(database, selection)))
        return [path for path in paths if path.name in names]
    matches = (_OF_EVENT.fullmatch(path.name) for path in paths)
    ids = {int(found["id"]) for found in matches if found}
    events = {example_name(event): event for event in events_with_ids(database, ids)}
    return [path for path in paths if _is_in_range(path, events.get(path.name), selection)]


def _is_in_range(path: Path, event: sqlite3.Row | None, selection: Selection) -> bool:
    if event:
        if selection.source not in (None, event["source"]):
            return False
        if selection.labels:
            is_in_time = selection.overlaps(event["time"], event["time"])
            return is_in_time and event["label"] in selection.labels
        first_s = event["time"] - MARGIN_S
        return selection.overlaps(first_s, max(event["time"], first_s + clips.length_s(path)))
    if selection.labels and not is_about(path.parent, selection.labels):
        return False
    saved_s = _saved_s(path)
    return saved_s is not None and selection.overlaps(saved_s - clips.length_s(path), saved_s)


def _saved_s(path: Path) -> float | None:
    """None for a file that the store did not name."""
    if _OF_EVENT.fullmatch(path.name):
        return path.lstat().st_mtime
    found = _OF_TIME.fullmatch(path.name)
    if found:
        with suppress(ValueError):
            saved = datetime.strptime(found["time"], "%Y%m%d-%H%M%S-%f")
            return saved.replace(tzinfo=UTC).timestamp()
    return None


def remove(store: Path, paths: Iterable[Path]) -> None:
    """A folder that is left empty goes too, since it has the label's name."""
    for path in paths:
        path.unlink(missing_ok=True)
        inner_folders = path.relative_to(store / CORRECTIONS).parents[:-1]
        with suppress(OSError):  # it is not empty
            for folder in inner_folders:
                (store / CORRECTIONS / folder).rmdir()
