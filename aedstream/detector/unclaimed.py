"""The label `sound`. Its class hears every distinct sound, and this keeps the nameless ones."""

from collections.abc import Sequence
from math import ceil
from typing import NamedTuple

import numpy as np

from ..messages.events import UNCLAIMED
from ..model.model import Model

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
        self.reset()

    def reset(self) -> None:
        self._held: list[_Held] = []
        self._reported: Decision | None = None
        self._open_labels: set[str] = set()
        self._last_claimed_frame = 0

    @property
    def is_holding(self) -> bool:
        """If not, a push without decisions does nothing."""
        return bool(self._held)

    def push(self, decisions: Sequence[Decision], now: int) -> list[Decision]:
        """now is the frame that the audio has reached."""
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
        return passed

    def flush(self, decisions: Sequence[Decision]) -> list[Decision]:
        """Take the last decisions, release what is still held, and reset."""
        passed = self.push(decisions, now=0)
        if self._held:
            passed += self._release(self._held[-1].due)
        self.reset()
        return passed

    def take_over(self, old: "UnclaimedSounds", going_on: set[str]) -> None:
        """Go on from where old is. going_on holds the labels whose open events are kept."""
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
        return [start._replace(is_end=True, offset=offset, decided=claim.decided)]

    def _take_sound(self, decision: Decision) -> list[Decision]:
        if not decision.is_end:
            if not self._open_labels and decision.onset >= self._last_claimed_frame:
                n_steps = ceil((decision.onset + self._wait_frames) / self._step_frames)
                due = max(decision.decided, n_steps * self._step_frames)
                self._held.append(_Held(decision, due))
        elif self._reported:
            self._reported = None
            return [decision]
        elif self._held and self._held[-1].end is None:
            self._held[-1] = self._held[-1]._replace(end=decision)
        return []

    def _release(self, now: int) -> list[Decision]:
        released = []
        while self._held and self._held[0].due <= now:
            start, due, end = self._held.pop(0)
            start = start._replace(decided=due)
            released.append(start)
            if end:
                released.append(end._replace(decided=due))
            else:
                self._reported = start
        return released
