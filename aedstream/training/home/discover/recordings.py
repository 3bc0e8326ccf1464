"""What discover listens to: files and a store's clips, with the time at which each began."""

import re
import sqlite3
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from math import inf
from pathlib import Path

from ....errors import AedstreamError
from ....labels.spans import Span
from ....messages.events import UNCLAIMED
from ....sinks.settings import is_speech
from ....store import clips
from ....store.history import History, Query

# As in 20270102_093000, 2027-01-02 09.30 or 2027-01-02T09:30:00+01:00.
_DATE_AND_TIME = re.compile(
    r"(?<!\d)(?P<year>20\d\d)(?P<dash>[-_.]?)(?P<month>\d\d)(?P=dash)(?P<day>\d\d)[-_ T]?"
    r"(?P<hour>\d\d)(?P<colon>[-_.:h]?)(?P<minute>\d\d)(?:(?:(?P=colon)|m)(?P<second>\d\d))?(?!\d)"
    r"(?:(?P<offset>Z(?![a-z])|\+\d\d:?\d\d|-\d\d:\d\d)|(?P<store>-[0-9a-f]{12}$))?"
)
# A clip that discover wrote is named for its recording, so a time in that name is not the clip's.
_WRITTEN_BY_DISCOVER = re.compile(r".*-[0-9a-f]{6}-\d+\.\d\ds")
_FIELDS = ("year", "month", "day", "hour", "minute", "second")
_PAGE_ROWS = 1000
# A store's event may be placed this much inside its sound.
_EVENT_SLACK_S = 0.2


@dataclass(frozen=True, slots=True)
class Recording:
    """start_s is the Unix time of the first sample, if that is known.

    A store's clip has a lead-in that other clips may share, so only the sounds from first_s to
    last_s count. heard_as is the label that the daemon gave them.
    """

    path: str
    start_s: float | None = None
    first_s: float = 0
    last_s: float = inf
    heard_as: str | None = None


def is_own_clip(path: Path) -> bool:
    """Whether it has the kind of name that discover gives its clips."""
    return path.suffix == ".wav" and bool(_WRITTEN_BY_DISCOVER.fullmatch(path.stem))


def from_file(path: str) -> Recording:
    return Recording(path, _start_in_name(Path(path).stem))


def _start_in_name(name: str) -> float | None:
    """A time is local unless it has an offset. A store names its clips in UTC."""
    found = _DATE_AND_TIME.search(name)
    if not found or _WRITTEN_BY_DISCOVER.fullmatch(name):
        return None
    year, month, day, hour, minute, second = (int(found[field] or 0) for field in _FIELDS)
    if not found["colon"] and not found["second"]:
        return None  # four digits after a date may be a count of takes
    try:
        zone = UTC if found["store"] else None
        if found["offset"]:
            zone = datetime.strptime(found["offset"], "%z").tzinfo  # type: ignore[assignment]
        return datetime(year, month, day, hour, minute, second, tzinfo=zone).timestamp()
    except ValueError:
        return None  # it was a serial number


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
        )
        recordings.append(recording)
    if not recordings:
        raise AedstreamError(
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
