"""What the Now view shows. It follows the daemon's messages whether or not a page is open."""

import logging
import threading
import time
from collections import defaultdict, deque
from collections.abc import Callable, Iterable
from math import inf
from pathlib import Path
from typing import Any, NamedTuple

from ...messages.events import Event, State, Status
from ...messages.ranks import Rank, is_warning, name_of, rank_of
from ...messages.wire import Message
from ...sinks.alerts import Alert, Alerts, SourceInfo
from ...store.totals import Stretch
from .standing_warnings import StandingWarnings

log = logging.getLogger(__name__)
# A status comes every second. Without one for this long, a source's state is not known.
_STALE_S = 3.5
# For a daemon without a store: changes of each source's state.
_STATES_KEPT = 200
# Enough for a baby who cries all day.
_ONSETS_KEPT = 2000


class _SourceState(NamedTuple):
    """since_s is Unix time, and told_at is monotonic."""

    state: State
    since_s: float
    told_at: float

    def until(self, source: str, time_s: float) -> Stretch:
        return Stretch(source, self.since_s, time_s, is_heard=self.state == "listening")


def describe_label(label: str) -> dict[str, Any]:
    return {"label": label, "name": name_of(label), "rank": rank_of(label)}


def onsets_wanted(label: str) -> int:
    """How many of its latest onsets the Now view goes by."""
    return 1 if rank_of(label) is Rank.EVERYDAY else _ONSETS_KEPT


class Board:
    """A sink of the daemon. on_change is called, on any thread, whenever what it shows changes."""

    name = "page warnings"
    dropped = 0

    def __init__(
        self, folder: Path, source_named: Callable[[str], SourceInfo], on_change: Callable[[], None]
    ) -> None:
        self.failing = False
        self._source_named = source_named
        self._on_change = on_change
        self._lock = threading.Lock()
        self._saving = threading.Lock()
        self._sensors = Alerts({}, is_warning)
        self._warnings = StandingWarnings(folder)
        self._saved = self._warnings.encode()
        self.is_unsaved = False
        self._states: dict[str, _SourceState] = {}
        # Both are by source and label: when each sensor that is on began, and the latest onsets.
        self._sounding: dict[tuple[str, str], float] = {}
        self._onsets_s: dict[tuple[str, str], deque[float]] = {}
        self._past_states: defaultdict[str, deque[Stretch]] = defaultdict(
            lambda: deque(maxlen=_STATES_KEPT)
        )
        self.n_state_changes = 0

    def send(self, message: Message) -> None:
        with self._lock:
            if isinstance(message, Status):
                has_changed = self._note_status(message)
            else:
                has_changed = self._note_event(message)
        if has_changed:
            self._on_change()

    def _note_event(self, event: Event) -> bool:
        if event.phase == "start" and event.time:
            none_yet: deque[float] = deque(maxlen=onsets_wanted(event.label))
            onsets_s = self._onsets_s.setdefault((event.source, event.label), none_yet)
            onsets_s.appendleft(event.time.timestamp())
        return self._note_alerts(self._sensors.note_event(event, time.monotonic()))

    def _note_status(self, status: Status) -> bool:
        now = time.monotonic()
        last = self._states.get(status.source)
        is_new = last is None or last.state != status.state
        since_s = last.since_s if last and not is_new else status.time.timestamp()
        if last and is_new:
            self._past_states[status.source].append(last.until(status.source, since_s))
            self.n_state_changes += 1
        self._states[status.source] = _SourceState(status.state, since_s, now)
        is_file = self._source_named(status.source).kind == "file"
        alerts = self._sensors.note_status(status, now, is_file=is_file)
        return self._note_alerts(alerts) or is_new

    def _note_alerts(self, alerts: list[Alert]) -> bool:
        for alert in alerts:
            event = alert.event
            if is_warning(event.label):
                self._warnings.note(alert, time.time())
                self.is_unsaved = True
            elif alert.state == "on" and event.time:
                self._sounding[event.source, event.label] = event.time.timestamp()
            else:
                self._sounding.pop((event.source, event.label), None)
        return bool(alerts)

    def dismiss(self, ids: Iterable[str]) -> None:
        with self._lock:
            self._warnings.dismiss(set(ids))
            self.is_unsaved = True
        self._on_change()

    def save(self) -> None:
        """It waits for the disk, so no source's thread may call it."""
        with self._saving:
            with self._lock:
                encoded = self._warnings.encode()
                self.is_unsaved = False
            try:
                if encoded != self._saved:
                    self._warnings.save(encoded)
            except OSError as error:
                if not self.failing:
                    log.error("the page's warnings cannot be saved: %s", error.strerror)
                self.is_unsaved = True
                self.failing = True
            else:
                self._saved = encoded
                self.failing = False

    def onsets_s(self) -> dict[tuple[str, str], list[float]]:
        """The latest of each source and label, newest first."""
        with self._lock:
            return {key: list(times) for key, times in self._onsets_s.items()}

    def stretches(self) -> list[Stretch]:
        """When each source was heard, and when not, since the daemon started."""
        with self._lock:
            past = [stretch for own in self._past_states.values() for stretch in own]
            return past + [state.until(name, inf) for name, state in self._states.items()]

    def describe(self, source_names: Iterable[str]) -> dict[str, Any]:
        """Times are Unix seconds."""
        with self._lock:
            sources = [self._describe_source(name) for name in source_names]
            warnings = [
                describe_label(warning.label)
                | {
                    "id": warning.id,
                    "source": warning.source,
                    "began": warning.began_s,
                    "changed": warning.changed_s,
                    "state": warning.state,
                    "is_dismissed": warning.is_dismissed,
                }
                for warning in self._warnings.shown()
            ]
            alarmed = {each["source"] for each in warnings if each["state"] == "sounding"}
            sounds = [
                describe_label(label) | {"source": source, "began": onset_s}
                for (source, label), onset_s in self._sounding.items()
                if not (label == "beep" and source in alarmed)  # the alarm's own beeps
            ]
        sounds.sort(key=lambda sound: (sound["rank"], sound["began"]))
        return {"sources": sources, "warnings": warnings, "sounds": sounds}

    def _describe_source(self, name: str) -> dict[str, Any]:
        known = self._states.get(name)
        if not known:
            return {"name": name, "state": "starting", "since": None}
        if known.state in ("listening", "silent") and time.monotonic() - known.told_at > _STALE_S:
            return {"name": name, "state": "unknown", "since": None}
        return {"name": name, "state": known.state, "since": known.since_s}
