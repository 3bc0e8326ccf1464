"""What discover listens to: files and a store's clips, with the time at which each began."""

import sqlite3
from collections.abc import Iterator
from dataclasses import dataclass
from math import inf
from pathlib import Path

from ....errors import AedstreamError
from ....labels.spans import Span
from ....messages.events import UNCLAIMED
from ....sinks.settings import is_speech
from ....sources.dated_names import WRITTEN_BY_DISCOVER
from ....sources.dates import Dating
from ....store import clips
from ....store.history import History, Query

_PAGE_ROWS = 1000
# A store's event may be placed this much inside its sound.
_EVENT_SLACK_S = 0.2


class NoClipsError(AedstreamError):
    pass


@dataclass(frozen=True, slots=True)
class Recording:
    """start_s is the Unix time of the first sample, if that is known.

    A store's clip has a lead-in that other clips may share, so only the sounds from first_s to
    last_s count. heard_as is the label that the daemon gave them, and event_number is the store's.
    """

    path: str
    start_s: float | None = None
    first_s: float = 0
    last_s: float = inf
    heard_as: str | None = None
    event_number: int | None = None


def is_own_clip(path: Path) -> bool:
    """Whether it has the kind of name that discover gives its clips."""
    return path.suffix == ".wav" and bool(WRITTEN_BY_DISCOVER.fullmatch(path.stem))


def from_file(path: str) -> Recording:
    try:
        start = Dating().start_of(path)
    except AedstreamError:
        start = None  # its hour is in doubt, and the groups do not depend on it
    return Recording(path, start.timestamp() if start else None)


def from_store(store: Path) -> list[Recording]:
    """One for each event that has a clip, oldest first. Events that overlap are one sound."""
    recordings = []
    # By run and source, since each has a clock of its own.
    last_kept: dict[tuple[str, str], list[Span]] = {}
    for event in _events_newest_first(store):
        path = clips.find(store, event)
        if not path or is_speech(event["label"]):
            continue
        span = Span(event["onset"], event["offset"], UNCLAIMED)
        clock = event["run"], event["source"]
        if span.overlaps_any(last_kept.get(clock, [])):
            continue
        last_kept[clock] = [span]
        lead_in_s = event["onset"] - event["clip_start"]
        recording = Recording(
            path=str(path),
            start_s=event["time"] - lead_in_s,
            first_s=lead_in_s - _EVENT_SLACK_S,
            last_s=event["offset"] - event["clip_start"] + _EVENT_SLACK_S,
            heard_as=None if event["label"] == UNCLAIMED else event["label"],
            event_number=event["number"],
        )
        recordings.append(recording)
    if not recordings:
        raise NoClipsError(
            f"{store}: the store has no clips; keep some with listen --sensitivity {UNCLAIMED}=0.5"
        )
    return recordings[::-1]


def _events_newest_first(store: Path) -> Iterator[sqlite3.Row]:
    history = History(store)
    before = None
    while True:
        try:
            rows, before = history.events(Query(before=before, limit=_PAGE_ROWS))
        except sqlite3.Error as error:
            raise AedstreamError(f"{store}: the store cannot be read ({error})") from None
        if rows and "clip_name" not in rows[0].keys():  # noqa: SIM118 (a Row is no mapping)
            raise AedstreamError(
                f"{store}: the store has an earlier format; listen with it once, to upgrade it"
            )
        yield from rows
        if before is None:
            return
