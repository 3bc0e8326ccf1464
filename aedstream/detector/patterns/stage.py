"""The patterns stage: warning signals, found by rule, since they outlast what the net remembers.

Each kind of pattern has a file of its own, whose kernel keeps a *finding* up to date. A label's
event lasts while any finding that raises it holds.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np

from ...kernels.cache import inline_kernel, kernel, lean_kernel
from ...model.model import Model
from ...model.patterns import BeepPattern, ChirpPattern, OverlapPattern, PatternSpec, TonePattern
from ..stage import DECISION, DecidingStage
from . import overlaps, tones
from .beep_templates import prepare_beeps
from .beeps import BeepState, look_for_beeps
from .chirps import ChirpState, look_for_chirps, prepare_chirps
from .findings import FINDING, TRACK, Reporting, update_track
from .history import LEAST_POWER, History, new_history, remember

Kind = TypeVar("Kind", bound=PatternSpec)


class PatternState(NamedTuple):
    """clock (1,) is the frame that has been reached."""

    step_frames: int
    clock: np.ndarray
    history: History
    beeps: BeepState
    overlaps: overlaps.OverlapState
    tones: tones.ToneState
    chirps: ChirpState
    reporting: Reporting


@inline_kernel
def _take_frame(state: PatternState, power: np.ndarray, stream: int, now: int) -> None:
    findings = state.reporting.findings[stream]
    look_for_beeps(state.beeps, power, findings, stream, now)
    history = state.history
    if not history.power.size:
        return
    remember(history.power[stream], power, history.slot_frames, now)
    if now % history.slot_frames:
        return
    slot = now // history.slot_frames
    look_for_chirps(state.chirps, history, findings, stream, slot)
    if slot % tones.LOOK_SLOTS == 0:
        tones.look_for_tones(state.tones, history, findings, stream, slot)
    if slot % overlaps.LOOK_SLOTS == 0:
        overlaps.look_for_overlaps(state.overlaps, history, findings, stream, slot)


@lean_kernel
def _take_frames(state: PatternState, power: np.ndarray, decisions: np.ndarray) -> int:
    """Fill the start of decisions, and return how many there are."""
    n_streams, n_frames, _ = power.shape
    reporting = state.reporting
    n_decisions = 0
    now = state.clock[0]
    for frame in range(n_frames):
        now += 1
        for stream in range(n_streams):
            _take_frame(state, power[stream, frame], stream, now)
            if now % state.step_frames:
                continue
            for number in range(reporting.findings.shape[1]):
                finding = reporting.findings[stream, number]
                finding.is_open = finding.expires >= now
            for label in range(reporting.labels.size):
                if not update_track(reporting, stream, label, now):
                    continue
                track = reporting.tracks[stream, label]
                decision = decisions[n_decisions]
                decision.stream = stream
                decision.label = reporting.labels[label]
                decision.is_end = not track.is_open
                decision.onset = track.onset
                decision.offset = track.offset
                decision.decided = now
                decision.confidence = 1.0
                n_decisions += 1
    state.clock[0] = now
    return n_decisions


@kernel
def advance_patterns(state: PatternState, power: np.ndarray) -> np.ndarray:
    """Return the decisions that power (n_streams, n_frames, n_bands) leads to."""
    n_steps = power.shape[1] // state.step_frames
    decisions = np.empty(state.reporting.tracks.size * n_steps, DECISION)
    return decisions[: _take_frames(state, power, decisions)]


def _number_findings(patterns: Sequence[PatternSpec]) -> list[int]:
    """Each pattern's finding. Beeps with the same labels share one, and so prolong each other."""
    numbers: dict[Any, int] = {}
    keys = [each.labels if isinstance(each, BeepPattern) else each for each in patterns]
    return [numbers.setdefault(key, len(numbers)) for key in keys]


class PatternMatcher(DecidingStage):
    """Reports some of the labels that a model's patterns raise.

    gap_frames has a merge gap for each of the model's classes, which holds here for those too.
    """

    reads = "spectrum"

    def __init__(
        self, model: Model, labels: Sequence[str], gap_frames: np.ndarray, n_streams: int = 1
    ) -> None:
        raised = {label for pattern in model.patterns for label in pattern.labels}
        self._labels = [label for label in labels if label in raised]
        # All run or none, so that a label's events do not depend on which others are reported.
        self._patterns = model.patterns if self._labels else ()
        self._finding_numbers = _number_findings(self._patterns)
        features = model.features
        needs_history = any(not isinstance(each, BeepPattern) for each in self._patterns)
        self.state = PatternState(
            step_frames=model.step_frames,
            clock=np.empty(1, np.int64),
            history=new_history(features, n_streams, is_needed=needs_history),
            beeps=prepare_beeps(self._numbered(BeepPattern), features, n_streams),
            overlaps=overlaps.prepare_overlaps(tuple(self._numbered(OverlapPattern)), features),
            tones=tones.prepare_tones(self._numbered(TonePattern), features, n_streams),
            chirps=prepare_chirps(self._numbered(ChirpPattern), features, n_streams),
            reporting=self._new_reporting(model, gap_frames, n_streams),
        )
        self.reset()

    def _numbered(self, kind: type[Kind]) -> list[tuple[int, Kind]]:
        """The patterns of one kind, each with the number of its finding."""
        numbered = zip(self._finding_numbers, self._patterns, strict=True)
        return [(number, pattern) for number, pattern in numbered if isinstance(pattern, kind)]

    def _new_reporting(self, model: Model, gap_frames: np.ndarray, n_streams: int) -> Reporting:
        n_findings = len(set(self._finding_numbers))
        raises = np.zeros((len(self._labels), n_findings), bool)
        for number, pattern in self._numbered(PatternSpec):
            raises[:, number] = [label in pattern.labels for label in self._labels]
        gaps = dict(zip(model.labels, gap_frames, strict=True))
        return Reporting(
            labels=np.array([model.all_labels.index(label) for label in self._labels], np.int64),
            gap_frames=np.array([gaps.get(label, 0) for label in self._labels], np.int64),
            raises=raises,
            findings=np.empty((n_streams, n_findings), FINDING),
            tracks=np.empty((n_streams, len(self._labels)), TRACK),
        )

    def push(self, power: np.ndarray) -> np.ndarray:
        return advance_patterns(self.state, power)

    def open_events(self) -> list[tuple[int, int]]:
        reporting = self.state.reporting
        places = np.argwhere(reporting.tracks["is_open"]).tolist()
        return [(stream, int(reporting.labels[label])) for stream, label in places]

    def flush(self) -> np.ndarray:
        now = self.state.clock[0]
        reporting = self.state.reporting
        ends = []
        for (stream, number), track in np.ndenumerate(reporting.tracks):
            if track["is_open"]:
                label = reporting.labels[number]
                ends.append((stream, label, True, track["onset"], track["offset"], now, 1.0))
        self.reset()
        return np.array(ends, DECISION)

    def reset(self) -> None:
        state = self.state
        state.clock[0] = 0
        state.history.power.fill(LEAST_POWER)
        state.beeps.reset()
        state.tones.reset()
        state.chirps.reset()
        state.reporting.findings[:] = 0
        state.reporting.tracks[:] = 0

    def _memory(self) -> list[np.ndarray]:
        """The arrays that are carried forward and depend on the patterns alone."""
        state = self.state
        return [
            state.history.power,
            state.reporting.findings,
            state.beeps.totals,
            state.beeps.groups,
            state.tones.runs,
            state.chirps.chirps,
            state.chirps.awaited,
            state.chirps.power,
        ]

    def take_over(self, old: "PatternMatcher", labels: dict[int, int]) -> None:
        self.state.clock[0] = old.state.clock[0]
        if self._patterns == old._patterns:
            for array, old_array in zip(self._memory(), old._memory(), strict=True):
                array[:] = old_array
        else:
            self._inherit_findings(old)
        reporting = self.state.reporting
        for number, label in enumerate(self._labels):
            if label in old._labels:
                reporting.tracks[:, number] = old.state.reporting.tracks[
                    :, old._labels.index(label)
                ]

    def _inherit_findings(self, old: "PatternMatcher") -> None:
        """Each pattern goes on from the old finding of its label that would have held longest."""
        findings = self.state.reporting.findings
        for number, pattern in self._numbered(PatternSpec):
            for old_number, old_pattern in old._numbered(PatternSpec):
                if pattern.label in old_pattern.labels:
                    old_findings = old.state.reporting.findings[:, old_number]
                    holds_longer = old_findings["expires"] > findings["expires"][:, number]
                    findings[holds_longer, number] = old_findings[holds_longer]
