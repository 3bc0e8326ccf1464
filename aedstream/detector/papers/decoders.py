"""The decoders of Xia et al. 2018 and Yu et al. 2017, made to run online. A step is one frame."""

from typing import Any, NamedTuple

import numpy as np

from ...kernels.cache import kernel
from ...model.forests import ForestScores
from ...model.papers import XiaDecoderSpec, YuDecoderSpec
from ..decoder import Decoder, announce
from ..stage import DECISION

# The mass of onset votes at which evidence is one half.
_HALF_MASS = 0.2
# With less than this mass at its onset peak, a class goes back to sleep.
_SLEEP_MASS = 0.02
# An offset may lie this many frames past the last frame that its class won.
_OVERRUN_FRAMES = 2
# Room in a ring for a peak's neighbours, and for the slot that is being cleared.
_SPARE_SLOTS = 8
_NO_ONSET = -1


class _XiaState(NamedTuple):
    """Both votes are (stream, class, slot): rings, indexed by frame."""

    onset_edges: np.ndarray
    offset_edges: np.ndarray
    floors: np.ndarray
    rates: np.ndarray
    thresholds: np.ndarray
    gap_frames: np.ndarray
    lag_frames: int
    clock: np.ndarray
    tracks: np.ndarray
    onset_votes: np.ndarray
    offset_votes: np.ndarray


@kernel
def _find_peak(votes: np.ndarray, first: int, last: int) -> tuple[int, float]:
    """The frame in first..last with most votes on and beside it, and that mass."""
    mask = votes.size - 1
    best_frame = first
    best_mass = 0.0
    best_score = 0.0
    for frame in range(first, last + 1):
        mass = votes[(frame - 1) & mask] + votes[frame & mask] + votes[(frame + 1) & mask]
        # Its own votes count twice, or it would tie with both neighbours.
        score = mass + votes[frame & mask]
        if score > best_score:
            best_frame = frame
            best_mass = mass
            best_score = score
    return best_frame, best_mass


@kernel
def _take_xia_frame(
    state: _XiaState, scores: ForestScores, stream: int, step: int, c: int, frame: int
) -> bool:
    """Update one class with one frame. Return whether an event started or ended."""
    track = state.tracks[stream, c]
    onset_votes = state.onset_votes[stream, c]
    offset_votes = state.offset_votes[stream, c]
    mask = onset_votes.size - 1
    earliest = frame - state.onset_edges[-1] - 1
    latest = frame + state.offset_edges[-1] + 2
    if not track.is_awake:
        track.is_awake = True
        track.onset = _NO_ONSET
        onset_votes[:] = 0
        offset_votes[:] = 0
    for slot in range(mask + 1):
        onset_votes[slot] *= 1 - state.rates[c]
        offset_votes[slot] *= 1 - state.rates[c]
    onset_votes[(frame + 1) & mask] = 0
    offset_votes[(latest + 1) & mask] = 0

    if scores.probability[stream, step, c] >= state.floors[c]:
        # The frame votes for its likeliest distance to each boundary, with that one's chance.
        track.voted_at = frame + 1
        onset = scores.onset[stream, step, c]
        k = onset.argmax()
        onset_votes[max(0, frame - state.onset_edges[k]) & mask] += onset[k]
        offset = scores.offset[stream, step, c]
        k = offset.argmax()
        offset_votes[(frame + 1 + state.offset_edges[k]) & mask] += offset[k]
    onset_peak, mass = _find_peak(onset_votes, max(0, track.previous_offset, earliest), frame)
    track.evidence = mass**2 / (mass**2 + _HALF_MASS**2)

    if track.is_open:
        track.best_evidence = max(track.best_evidence, track.evidence)
        offset_peak, mass = _find_peak(offset_votes, max(track.onset + 1, earliest), latest)
        if mass > 0:
            track.offset = min(offset_peak, track.voted_at + _OVERRUN_FRAMES)
        if frame + 1 - track.offset < max(1, state.gap_frames[c]):
            return False
        track.is_open = False
        track.is_awake = False
        track.previous_offset = track.offset
        return True
    is_settled = abs(onset_peak - track.onset) <= 1
    track.onset = onset_peak
    if track.evidence >= state.thresholds[c] and is_settled:
        track.is_open = True
        track.best_evidence = track.evidence
        track.offset = frame + 1
        return True
    track.is_awake = mass > _SLEEP_MASS
    return False


@kernel
def _advance_xia(state: _XiaState, scores: ForestScores) -> np.ndarray:
    n_streams, n_steps, n_classes = scores.probability.shape
    decisions = np.empty(scores.probability.size, DECISION)
    n_decisions = 0
    for step in range(n_steps):
        state.clock[0] += 1
        now = state.clock[0]
        frame = now - 1 - state.lag_frames
        if frame < 0:
            continue
        for stream in range(n_streams):
            for c in range(n_classes):
                track = state.tracks[stream, c]
                if not track.is_awake and scores.probability[stream, step, c] < state.floors[c]:
                    continue
                if _take_xia_frame(state, scores, stream, step, c, frame):
                    announce(track, stream, c, now, decisions[n_decisions])
                    n_decisions += 1
    return decisions[:n_decisions]


class XiaDecoder(Decoder[XiaDecoderSpec]):
    """Starts at a heavy onset peak that has stopped moving; ends after the offset peak."""

    def __init__(self, spec: XiaDecoderSpec, step_frames: int, n_streams: int = 1) -> None:
        super().__init__(spec, step_frames, n_streams)
        reach_frames = spec.onset_edges[-1] + spec.offset_edges[-1]
        n_slots = 1 << (reach_frames + _SPARE_SLOTS).bit_length()
        self._state = _XiaState(
            onset_edges=np.array(spec.onset_edges),
            offset_edges=np.array(spec.offset_edges),
            floors=np.array(spec.floors, np.float32),
            rates=np.array(spec.rates, np.float64),
            thresholds=self.thresholds,
            gap_frames=self.gap_frames,
            lag_frames=spec.lag_frames,
            clock=self.clock,
            tracks=self.tracks,
            onset_votes=np.zeros((*self.tracks.shape, n_slots)),
            offset_votes=np.zeros((*self.tracks.shape, n_slots)),
        )

    def decide(self, scores: ForestScores) -> np.ndarray:
        return _advance_xia(self._state, scores)

    def class_state(self) -> list[np.ndarray]:
        return [self._state.onset_votes, self._state.offset_votes]


class _YuState(NamedTuple):
    """recent (stream, class, slot) is a ring of the window's probabilities."""

    thresholds: np.ndarray
    gap_frames: np.ndarray
    min_active_frames: int
    lag_frames: int
    clock: np.ndarray
    tracks: np.ndarray
    recent: np.ndarray


@kernel
def _take_yu_window(state: _YuState, track: Any, window: np.ndarray, c: int, centre: int) -> bool:
    """Update one class with the window around a frame. Return whether an event started or ended."""
    n_active = 0
    total = 0.0
    for probability in window:
        if probability >= state.thresholds[c]:
            n_active += 1
            total += probability
    track.evidence = total / max(n_active, state.min_active_frames + 1)
    if n_active > state.min_active_frames and centre >= 0:
        track.offset = centre + 1
        if track.is_open:
            track.best_evidence = max(track.best_evidence, track.evidence)
            return False
        track.is_open = True
        track.onset = centre
        track.best_evidence = track.evidence
        return True
    if track.is_open and centre + 1 - track.offset >= state.gap_frames[c]:
        track.is_open = False
        return True
    return False


@kernel
def _advance_yu(state: _YuState, probability: np.ndarray) -> np.ndarray:
    n_streams, n_steps, n_classes = probability.shape
    window_frames = state.recent.shape[2]
    decisions = np.empty(probability.size, DECISION)
    n_decisions = 0
    for step in range(n_steps):
        state.clock[0] += 1
        now = state.clock[0]
        frame = now - 1 - state.lag_frames
        if frame < 0:
            continue
        for stream in range(n_streams):
            for c in range(n_classes):
                track = state.tracks[stream, c]
                window = state.recent[stream, c]
                window[now % window_frames] = probability[stream, step, c]
                if _take_yu_window(state, track, window, c, frame - window_frames // 2):
                    announce(track, stream, c, now, decisions[n_decisions])
                    n_decisions += 1
    return decisions[:n_decisions]


class YuDecoder(Decoder[YuDecoderSpec]):
    """Marks the centre of any window that holds enough active frames."""

    def __init__(self, spec: YuDecoderSpec, step_frames: int, n_streams: int = 1) -> None:
        super().__init__(spec, step_frames, n_streams)
        self._state = _YuState(
            thresholds=self.thresholds,
            gap_frames=self.gap_frames,
            min_active_frames=spec.min_active_frames,
            lag_frames=spec.lag_frames,
            clock=self.clock,
            tracks=self.tracks,
            recent=np.zeros((*self.tracks.shape, spec.window_frames), np.float32),
        )

    def decide(self, scores: ForestScores) -> np.ndarray:
        return _advance_yu(self._state, scores.probability)

    def class_state(self) -> list[np.ndarray]:
        return [self._state.recent]
