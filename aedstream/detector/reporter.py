"""Turns one stream's decisions, in frames, into events with ids, seconds and levels."""

import itertools
import secrets
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..messages.events import Event, OpenEvent, Reason
from ..model.model import Model
from .levels import LevelMeter, as_spl, check_spl_offset
from .options import DEFAULT_OPTIONS
from .unclaimed import Decision, UnclaimedSounds, named, reports_unclaimed


class Run:
    """Names events. Detectors that share one give ids that are unique across their sources."""

    def __init__(self) -> None:
        self.name = secrets.token_hex(4)
        self.ids = itertools.count(1)


class Place(NamedTuple):
    """Where decisions were made: the source, and its clock at frame 0 and now."""

    source: str
    origin_s: float
    clock_s: float


def labels_that_only_claim(model: Model, labels: Sequence[str]) -> set[str]:
    """Those that are detected besides labels, so that their sounds are not reported as `sound`."""
    if not reports_unclaimed(model, labels):
        return set()
    return set(DEFAULT_OPTIONS.chosen_labels(model)) - set(labels)


class Reporter:
    """Push the samples to meter before the decisions that they led to. open is by label."""

    def __init__(
        self,
        model: Model,
        labels: Sequence[str],
        run: Run,
        longest_gap_frames: float,
        spl_offset_db: float | None,
    ) -> None:
        check_spl_offset(spl_offset_db)
        self.meter = LevelMeter(model.features, longest_gap_frames)
        self.open: dict[str, OpenEvent] = {}
        # Whether a sound is waiting to be claimed, so that even a push of nothing may release it.
        self.is_holding = False
        self._model = model
        self._run = run
        self._spl_offset_db = spl_offset_db
        self._unclaimed = UnclaimedSounds(model) if reports_unclaimed(model, labels) else None
        self._unreported = labels_that_only_claim(model, labels)
        # Events that began under an earlier model, perhaps longer ago than this one has heard.
        self._inherited: dict[str, OpenEvent] = {}
        self._counts: Counter[str] = Counter()

    def push(self, records: np.ndarray, now: int, place: Place) -> list[Event]:
        """Take DECISION records. now is the frame that the audio has reached."""
        decisions = named(records, self._model)
        if self._unclaimed:
            decisions = self._unclaimed.push(decisions, now)
            self.is_holding = self._unclaimed.is_holding
        return self._describe(decisions, "offset", place)

    def flush(self, records: np.ndarray, reason: Reason, place: Place) -> list[Event]:
        """Take a stream's last DECISION records, and begin another."""
        decisions = named(records, self._model)
        if self._unclaimed:
            decisions = self._unclaimed.flush(decisions)
            self.is_holding = False
        events = self._describe(decisions, reason, place)
        self.meter.reset()
        return events

    def reset(self) -> None:
        """Begin another stream, and report no more of this one."""
        self.meter.reset()
        self.open.clear()
        self._inherited.clear()
        self.is_holding = False
        if self._unclaimed:
            self._unclaimed = UnclaimedSounds(self._model)

    def seconds(self, frame: int, place: Place) -> float:
        elapsed_s = frame / self._model.features.frame_rate_hz
        return round(min(place.origin_s + elapsed_s, place.clock_s), 6)

    def has_same_claims(self, old: "Reporter") -> bool:
        both_or_neither = bool(self._unclaimed) == bool(old._unclaimed)
        return both_or_neither and self._unreported == old._unreported

    def take_over(self, old: "Reporter", going_on: set[str]) -> None:
        """Go on from where old is. going_on holds the labels whose open events are kept."""
        self._inherited = dict(old._inherited)
        self.open = {label: event for label, event in old.open.items() if label in going_on}
        self.meter.take_over(old.meter, going_on)
        if self._unclaimed and old._unclaimed:
            self._unclaimed.take_over(old._unclaimed, going_on)
            self.is_holding = self._unclaimed.is_holding

    def inherit(self, old: "Reporter") -> None:
        """An event that is open in both goes on as old's, though their frames count differently."""
        self._inherited = {label: old.open[label] for label in self.open.keys() & old.open}
        self.open |= self._inherited
        self.meter.inherit(old.meter, self._inherited)

    def _describe(self, decisions: Sequence[Decision], reason: Reason, place: Place) -> list[Event]:
        reported = [each for each in decisions if each.label not in self._unreported]
        return [self._as_event(decision, reason, place) for decision in reported]

    def _as_event(self, decision: Decision, reason: Reason, place: Place) -> Event:
        label, is_end, onset, offset, decided, confidence = decision
        onset_s = self.seconds(onset, place)
        if is_end:
            event_id = self.open.pop(label).id
            if label in self._inherited:
                onset_s = min(onset_s, self._inherited.pop(label).onset)
        else:
            event_id = next(self._run.ids)
            self.open[label] = OpenEvent(event_id, label, onset_s)
        self._counts[label] += 1
        level_dbfs = self.meter.measure(decision)
        return Event(
            run=self._run.name,
            seq=self._counts[label],
            id=event_id,
            phase="end" if is_end else "start",
            source=place.source,
            label=label,
            confidence=round(confidence, 3),
            onset=onset_s,
            offset=self.seconds(offset, place) if is_end else None,
            decided=self.seconds(decided, place),
            reason=reason if is_end else None,
            level_dbfs=level_dbfs,
            level_db_spl=as_spl(level_dbfs, self._spl_offset_db),
        )
