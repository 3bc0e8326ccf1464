"""The default decoder stage: each step votes for when a sound began, and when it last sounded.

A class sleeps until its probability reaches its floor. Awake, it gathers votes and evidence. It
starts an event once the evidence reaches its threshold and the onset has stopped moving. It ends
the event once the offset is a merge gap old. Lengths here are in frames.
"""

from typing import Any, NamedTuple

import numpy as np

from ..kernels.cache import kernel
from ..model.decoders import VoteSpec
from ..model.forests import ForestScores
from .accumulators import PEAK_RADIUS, cast, find_peak, grow_older, refute, share_younger
from .decoder import LONG_AGO, Decoder, announce
from .stage import DECISION

# An onset that moves by no more than this in a step has settled.
_SETTLED_FRAMES = 3
# An onset that does not settle delays a start by at most this.
_MAX_WAIT_FRAMES = 8
# After a start, its onset is refined for this long.
_REFINE_FRAMES = 60
# It takes this long to notice a sound resuming, so an end waits for it beyond the merge gap.
_RESUME_FRAMES = 3
# An offset that nothing has voted for since it passed may be a mere lapse, and waits this long.
_LAPSE_FRAMES = 60
# What is left of a vote after a step. Offset votes must outlast the merge gap.
_ONSET_DECAY = 0.95
_OFFSET_DECAY = 0.98
# An onset peak counts if it has this share of one vote. Less is what spills from a far onset.
_LEAST_PEAK_SHARE = 0.3
# A class goes back to sleep, which costs nothing, when its evidence is this share of its floor.
_SLEEP_SHARE = 0.125
# Holding more steps back would save little, and delay the level meter.
_MAX_SPARE_STEPS = 2


class VoteState(NamedTuple):
    """The fields from clock on are carried forward. Both votes are (stream, class, age)."""

    onset_edges: np.ndarray
    offset_edges: np.ndarray
    floors: np.ndarray
    rates: np.ndarray
    thresholds: np.ndarray
    gap_frames: np.ndarray
    step_frames: int
    clock: np.ndarray
    spare_steps: np.ndarray
    tracks: np.ndarray
    onset_votes: np.ndarray
    offset_votes: np.ndarray


@kernel
def _wake(track: Any, now: int, step_frames: int) -> None:
    track.is_awake = True
    track.evidence = 0.0
    track.woke_at = now - step_frames
    track.onset = LONG_AGO
    track.offset = now
    track.voted_at = now
    track.frames_over_threshold = 0


@kernel
def _vote_for_offset(
    track: Any, votes: np.ndarray, edges: np.ndarray, offset: np.ndarray, weight: float, now: int
) -> None:
    # A sound that is clearly heard now refutes every earlier offset, however many votes that had.
    refute(votes, edges, offset)
    cast(votes, edges, offset, weight, 0, now - max(0, track.previous_offset))
    age, mass = find_peak(votes)
    if mass > 0:
        track.offset = now - age
        track.voted_at = now


@kernel
def _vote_for_onset(
    track: Any, votes: np.ndarray, edges: np.ndarray, onset: np.ndarray, weight: float, now: int
) -> None:
    youngest = now - track.started_at + 1 if track.is_open else 1
    earliest = max(0, track.previous_offset)
    cast(votes, edges, onset, weight, youngest, now - earliest + 1)
    age, mass = find_peak(votes)
    if mass > _LEAST_PEAK_SHARE * weight:
        track.onset = now - age
    else:
        # The sound began out of the forest's reach, so take when it was first believed.
        track.onset = max(track.woke_at, earliest)


@kernel
def _try_to_end(track: Any, gap_frames: int, now: int) -> bool:
    is_offset_confirmed = track.voted_at - track.offset >= PEAK_RADIUS
    wait_frames = gap_frames + (_RESUME_FRAMES if is_offset_confirmed else _LAPSE_FRAMES)
    if now - track.offset < wait_frames:
        return False
    track.onset = min(track.onset, track.offset - 1)
    track.previous_offset = track.offset
    track.is_open = False
    track.is_awake = False
    return True


@kernel
def _try_to_start(track: Any, earlier_onset: int, step_frames: int, now: int) -> bool:
    track.frames_over_threshold += step_frames
    is_settled = abs(track.onset - earlier_onset) <= _SETTLED_FRAMES
    if not is_settled and track.frames_over_threshold <= _MAX_WAIT_FRAMES:
        return False
    track.is_open = True
    track.started_at = now
    track.best_evidence = track.evidence
    track.near_evidence = 0.0
    return True


@kernel
def _take_step(
    state: VoteState, scores: ForestScores, stream: int, step: int, c: int, now: int
) -> bool:
    """Update one class with one step. Return whether an event started or ended."""
    track = state.tracks[stream, c]
    onset_votes = state.onset_votes[stream, c]
    offset_votes = state.offset_votes[stream, c]
    if not track.is_awake:
        _wake(track, now, state.step_frames)
        onset_votes[:] = 0
        offset_votes[:] = 0
    grow_older(onset_votes, state.step_frames, _ONSET_DECAY)
    grow_older(offset_votes, state.step_frames, _OFFSET_DECAY)

    earlier_onset = track.onset
    probability = scores.probability[stream, step, c]
    weight = 0.0
    if probability >= state.floors[c]:
        onset = scores.onset[stream, step, c]
        offset = scores.offset[stream, step, c]
        # A class stays likely for a while after its end, and that is no new evidence.
        since_last_event = now - track.previous_offset - PEAK_RADIUS
        chance_is_new_sound = share_younger(state.offset_edges, offset, since_last_event)
        weight = probability * chance_is_new_sound
        _vote_for_offset(track, offset_votes, state.offset_edges, offset, weight, now)
        if not track.is_open or now - track.started_at <= _REFINE_FRAMES:
            _vote_for_onset(track, onset_votes, state.onset_edges, onset, weight, now)
    track.evidence += state.rates[c] * (weight - track.evidence)

    if track.is_open:
        track.best_evidence = max(track.best_evidence, track.evidence)
        return _try_to_end(track, state.gap_frames[c], now)
    if track.evidence >= state.thresholds[c]:
        return _try_to_start(track, earlier_onset, state.step_frames, now)
    if track.evidence > track.near_evidence:
        track.near_evidence = track.evidence
        track.near_onset = track.onset
        track.near_at = now
    track.frames_over_threshold = 0
    track.is_awake = weight > 0 or track.evidence > _SLEEP_SHARE * state.floors[c]
    return False


@kernel
def _steps_to_spare(track: Any, rate: float, threshold: float) -> int:
    """How many steps cannot start an event, even if the forests are certain at each."""
    evidence = track.evidence if track.is_awake else 0.0
    for n_steps in range(_MAX_SPARE_STEPS):
        evidence += rate * (1 - evidence)
        # A class that has just woken has no onset yet that could have settled.
        if evidence >= threshold and (track.is_awake or n_steps > 0):
            return n_steps
    return _MAX_SPARE_STEPS


@kernel
def advance_votes(state: VoteState, scores: ForestScores) -> np.ndarray:
    """Return the decisions that scores lead to, with evidence in place of confidence."""
    probability = scores.probability
    tracks = state.tracks
    floors = state.floors
    n_streams, n_steps, n_classes = probability.shape
    decisions = np.empty(probability.size, DECISION)
    n_decisions = 0
    now = state.clock[0]
    for step in range(n_steps):
        now += state.step_frames
        for stream in range(n_streams):
            for c in range(n_classes):
                track = tracks[stream, c]
                if not track.is_awake and probability[stream, step, c] < floors[c]:
                    continue
                if _take_step(state, scores, stream, step, c, now):
                    announce(track, stream, c, now, decisions[n_decisions])
                    n_decisions += 1
    state.clock[0] = now

    n_spare = _MAX_SPARE_STEPS
    for stream in range(n_streams):
        for c in range(n_classes):
            track = tracks[stream, c]
            if track.is_open:
                frames_to_end = state.gap_frames[c] + _RESUME_FRAMES - (now - track.offset)
                n_spare = min(n_spare, max(0, (frames_to_end - 1) // state.step_frames))
            else:
                n_spare = min(n_spare, _steps_to_spare(track, state.rates[c], state.thresholds[c]))
    state.spare_steps[0] = n_spare
    return decisions[:n_decisions]


class VoteDecoder(Decoder[VoteSpec]):
    def __init__(self, spec: VoteSpec, step_frames: int, n_streams: int = 1) -> None:
        super().__init__(spec, step_frames, n_streams)
        # The open-ended last offset class votes as if it were as wide as the one before it.
        last_width = spec.offset_edges[-1] - spec.offset_edges[-2]
        offset_edges = (*spec.offset_edges, spec.offset_edges[-1] + last_width)
        self.state = VoteState(
            onset_edges=np.array(spec.onset_edges),
            offset_edges=np.array(offset_edges),
            floors=np.array(spec.floors, np.float32),
            rates=np.array(spec.rates, np.float64),
            thresholds=self.thresholds,
            gap_frames=self.gap_frames,
            step_frames=step_frames,
            clock=self.clock,
            spare_steps=np.zeros(1, np.int64),
            tracks=self.tracks,
            onset_votes=self._new_votes(spec.onset_edges[-1]),
            offset_votes=self._new_votes(offset_edges[-1]),
        )

    def _new_votes(self, longest_distance: int) -> np.ndarray:
        n_ages = longest_distance + _REFINE_FRAMES + self.step_frames
        return np.zeros((*self.tracks.shape, n_ages), np.float32)

    def decide(self, scores: ForestScores) -> np.ndarray:
        return advance_votes(self.state, scores)

    def class_state(self) -> list[np.ndarray]:
        return [self.state.onset_votes, self.state.offset_votes]

    @property
    def spare_steps(self) -> int:
        return self.state.spare_steps.item()

    def reset(self) -> None:
        super().reset()
        self.state.spare_steps[0] = 0
