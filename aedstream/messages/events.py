"""The event and status types. Times are seconds on the source's sample clock."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal

Reason = Literal["offset", "gap", "lost", "shutdown"]
State = Literal["listening", "silent", "lost", "ended"]
# Sounds that mean danger. Outputs put these first, and never guess that one has stopped.
WARNINGS = frozenset({"alarm", "co_alarm", "smoke_alarm"})
# The built-in model's label for any distinct sound that no other label claims.
UNCLAIMED = "sound"
# Ordinary rooms are full of these, so finding one in unlabelled audio is no false alarm.
COMMONPLACE = ("beep", "music", "running_water", "speech")


@dataclass(frozen=True, kw_only=True)
class Event:
    """The start or end of a sound. (run, id) pairs the two; seq counts each label's messages.

    decided is the last sample that the decision needed. time is the onset on the wall clock, for
    live sources. An end may refine its start's onset, and alone has an offset and a reason.
    level_dbfs is that of its loudest 125 ms so far, and level_db_spl the same for a calibrated
    source. position is its place in a store, when it was read from one.
    """

    run: str
    seq: int
    id: int
    phase: Literal["start", "end"]
    source: str
    label: str
    confidence: float
    onset: float
    offset: float | None
    decided: float
    time: datetime | None = None
    reason: Reason | None = None
    position: int | None = None
    level_dbfs: float | None = None
    level_db_spl: float | None = None


@dataclass(frozen=True)
class OpenEvent:
    id: int
    label: str
    onset: float


@dataclass(frozen=True, kw_only=True)
class Status:
    """A source's health.

    The publisher fills in seq, and latest: the last seq of this topic and of every label's.
    shed is True while a source is lost because the daemon is overloaded.
    """

    run: str
    seq: int = 0
    source: str
    state: State
    level_dbfs: float
    clock: float
    dropped_seconds: float
    overruns: int
    time: datetime
    open: tuple[OpenEvent, ...]
    latest: Mapping[str, int] = field(default_factory=dict)
    dropped_messages: Mapping[str, int] = field(default_factory=dict)
    store: str | None = None
    replay: str | None = None
    shed: bool | None = None
