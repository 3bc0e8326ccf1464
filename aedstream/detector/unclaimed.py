"""The label `sound`. Its class hears every distinct sound, and this keeps the nameless ones."""

from collections.abc import Sequence
from copy import deepcopy
from math import ceil
from typing import NamedTuple

import numpy as np

from ..messages.events import UNCLAIMED
from ..model.model import Model
from .levels import LevelMeter

# The slowest labels need about this long to be sure of a sound.
_WAIT_S = 1.2


class Decision(NamedTuple):
    """A start or an end. Times are in frames."""

    label: str
    is_end: bool
    onset: int
    offset: int
    decided: int
    confidence: float
    level_dbfs: float | None = None


def named(decisions: np.ndarray, model: Model) -> list[Decision]:
    """From one stream's DECISION records."""
    return [Decision(model.all_labels[label], *rest) for _, label, *rest in decisions.tolist()]


def reports_unclaimed(model: Model, labels: Sequence[str]) -> bool:
    """In a user's own model, a label of that name is like any other."""
    return UNCLAIMED in labels and UNCLAIMED in model.optional_labels


class _Held(NamedTuple):
    """A sound that may yet be claimed. end is None while it goes on."""

    start: Decision
    due: int
    end: Decision | None = None


class UnclaimedSounds:
    """Holds each sound back, and drops it if another label's event overlaps it by then.

    After that, another label's start ends it, so that its clip never runs on into talk. The
    decisions of other labels pass at once.
    """

    def __init__(self, model: Model) -> None:
        self._step_frames = model.step_frames
        self._wait_frames = round(_WAIT_S * model.features.frame_rate_hz)
        # A flat battery's event stays open through the silence between its chirps.
        self._never_claiming = set(model.pattern_labels)
        self._meter = LevelMeter(model.features)
        self.reset()

    def reset(self) -> None:
        self._meter.reset()
        self._held: list[_Held] = []
        self._reported: Decision | None = None
        self._open_labels: set[str] = set()
        self._last_claimed_frame = 0

    def push(self, samples: np.ndarray, decisions: Sequence[Decision], now: int) -> list[Decision]:
        """decisions are those that samples led to, and now is the frame that they reached."""
        self._meter.push(samples)
        passed = []
        for decision in decisions:
            passed += self._release(decision.decided - 1)
            if decision.label == UNCLAIMED:
                passed += self._take_sound(decision)
                continue
            if decision.label not in self._never_claiming:
                passed += self._take_claim(decision)
            passed.append(decision)
        passed += self._release(now)
        self._meter.trim(self._reported.onset if self._reported else None)
        return passed

    def flush(self, samples: np.ndarray, decisions: Sequence[Decision]) -> list[Decision]:
        """Take the last decisions, release what is still held, and reset."""
        passed = self.push(samples, decisions, now=0)
        if self._held:
            passed += self._release(self._held[-1].due)
        self.reset()
        return passed

    def take_over(self, old: "UnclaimedSounds", going_on: set[str]) -> None:
        """Go on from where old is. going_on holds the labels whose open events are kept."""
        self._meter = deepcopy(old._meter)
        self._held = [held for held in old._held if held.end or UNCLAIMED in going_on]
        self._reported = old._reported if UNCLAIMED in going_on else None
        self._open_labels = old._open_labels & going_on
        self._last_claimed_frame = old._last_claimed_frame

    def _take_claim(self, claim: Decision) -> list[Decision]:
        """Return the end of any sound that it cuts short."""
        if claim.is_end:
            self._open_labels.discard(claim.label)
            self._last_claimed_frame = max(self._last_claimed_frame, claim.offset)
            return []
        self._open_labels.add(claim.label)
        self._held = [held for held in self._held if held.end and held.end.offset <= claim.onset]
        if not self._reported:
            return []
        start = self._reported
        self._reported = None
        offset = claim.onset if claim.onset > start.onset else claim.decided
        end = start._replace(is_end=True, offset=offset, decided=claim.decided)
        return [self._with_level(end, offset)]

    def _take_sound(self, decision: Decision) -> list[Decision]:
        if not decision.is_end:
            if not self._open_labels and decision.onset >= self._last_claimed_frame:
                n_steps = ceil((decision.onset + self._wait_frames) / self._step_frames)
                due = max(decision.decided, n_steps * self._step_frames)
                self._held.append(_Held(decision, due))
        elif self._reported:
            self._reported = None
            return [self._with_level(decision, decision.offset)]
        elif self._held and self._held[-1].end is None:
            self._held[-1] = self._held[-1]._replace(end=decision)
        return []

    def _release(self, now: int) -> list[Decision]:
        released = []
        while self._held and self._held[0].due <= now:
            start, due, end = self._held.pop(0)
            start = start._replace(decided=due)
            if end:
                released.append(self._with_level(start, end.offset))
                released.append(self._with_level(end._replace(decided=due), end.offset))
            else:
                released.append(self._with_level(start, due))
                self._reported = start
        return released

    def _with_level(self, decision: Decision, until: int) -> Decision:
        return decision._replace(level_dbfs=self._meter.peak_dbfs(decision.onset, until))
