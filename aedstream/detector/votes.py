"""Online onset and offset voting: one bounded accumulator of each for every class.

An accumulator is indexed by age: slot a holds the votes for a frames before now.
"""

from typing import Any

import numpy as np

from ..kernels.cache import kernel
from .decoder import DECISION, LONG_AGO, Decoder, announce
from .forests import Ballots

# In frames. Votes within _PEAK_RADIUS of each other support one peak, and a peak that moves by
# _STILL or less has stopped. A restless onset peak delays a start by at most _MAX_WAIT.
_PEAK_RADIUS, _STILL, _MAX_WAIT = 16, 3, 8
# A start's onset is refined for _REFINE frames. It takes _LAG frames to notice a sound resuming.
_REFINE, _LAG = 60, 3
# An offset that nothing has voted for since it passed is a lapse of belief, and gets _PATIENCE.
_PATIENCE = 60
_ONSET_DECAY, _OFFSET_DECAY = 0.95, 0.98
_MAX_SPARE_STEPS = 2


@kernel
def _age(votes: np.ndarray, n_frames: int, decay: float) -> None:
    for age in range(votes.size - 1, n_frames - 1, -1):
        votes[age] = votes[age - n_frames] * decay
    votes[:n_frames] = 0


@kernel
def _cast(
    votes: np.ndarray,
    edges: np.ndarray,
    ballot: np.ndarray,
    weight: float,
    youngest: int,
    oldest: int,
) -> None:
    """Spread each distance class evenly over its ages, keeping youngest <= age < oldest."""
    for k in range(edges.size - 1):
        share = weight * ballot[k] / (edges[k + 1] - edges[k])
        for age in range(max(edges[k], youngest), min(edges[k + 1], oldest)):
            votes[age] += share


@kernel
def _share_younger(edges: np.ndarray, ballot: np.ndarray, age: int) -> float:
    share = 0.0
    for k in range(edges.size - 1):
        if edges[k + 1] > age:
            break
        share += ballot[k]
    return share


@kernel
def _find_peak(votes: np.ndarray) -> tuple[int, float]:
    """Return the age and mass of the heaviest cluster of votes; its age is their median."""
    width = 2 * _PEAK_RADIUS + 1
    mass = total = 0.0
    last = 0
    for age in range(votes.size):
        total += votes[age] - (votes[age - width] if age >= width else 0.0)
        if total > mass:
            mass, last = total, age
    total = 0.0
    for age in range(max(0, last - width + 1), last):
        total += votes[age]
        if total >= mass / 2:
            return age, mass
    return last, mass


@kernel
def _vote_offset(
    track: Any, votes: np.ndarray, edges: np.ndarray, ballot: np.ndarray, weight: float, now: int
) -> None:
    # A sound that is clearly heard now refutes every earlier offset, however many votes that had.
    refuting, k = 0.0, 0
    for age in range(votes.size):
        while k < edges.size - 1 and edges[k + 1] <= age - _PEAK_RADIUS:
            refuting += ballot[k]
            k += 1
        votes[age] *= max(0.0, 1 - refuting**2)
    _cast(votes, edges, ballot, weight, 0, now - max(0, track.previous_offset))
    age, mass = _find_peak(votes)
    if mass > 0:
        track.offset, track.voted = now - age, now


@kernel
def _vote_onset(
    track: Any, votes: np.ndarray, edges: np.ndarray, ballot: np.ndarray, weight: float, now: int
) -> None:
    youngest = now - track.started + 1 if track.open else 1
    earliest = max(0, track.previous_offset)
    _cast(votes, edges, ballot, weight, youngest, now - earliest + 1)
    age, mass = _find_peak(votes)
    # With no peak the sound began out of reach, and the best onset is when it was first believed.
    track.onset = now - age if mass > 0.3 * weight else max(track.woke, earliest)


@kernel
def _steps_to_spare(tracks: np.ndarray, rules: np.ndarray, now: int, step_frames: int) -> int:
    """How many steps can bring no start, whatever they hold, and no end at the present offsets."""
    spare = _MAX_SPARE_STEPS
    for stream in range(tracks.shape[0]):
        for c in range(tracks.shape[1]):
            track, rule = tracks[stream, c], rules[c]
            if track.open:
                n_frames = rule.gap + _LAG - (now - track.offset)
                spare = min(spare, max(0, (n_frames - 1) // step_frames))
                continue
            evidence = track.evidence * track.awake
            for n_steps in range(spare):
                evidence += rule.rate * (1 - evidence)
                # A class that has just woken has no peak yet that could have stopped moving.
                if evidence >= rule.threshold and (track.awake or n_steps):
                    spare = n_steps
                    break
    return spare


@kernel
def advance_votes(
    state: Any, probability: np.ndarray, onset: np.ndarray, offset: np.ndarray
) -> np.ndarray:
    """Return the decisions that ballots lead to.

    The clock, tracks (n_streams, n_classes) and both votes (n_streams, n_classes, n_ages) are
    carried forward.
    """
    (
        onset_edges,
        offset_edges,
        rules,
        step_frames,
        clock,
        tracks,
        onset_votes,
        offset_votes,
    ) = state
    start, clock[0] = clock[0], clock[0] + probability.shape[1] * step_frames
    out = np.empty(probability.size, DECISION)
    count = 0
    for step in range(probability.shape[1]):
        now = start + (step + 1) * step_frames
        for stream in range(probability.shape[0]):
            for c in range(probability.shape[2]):
                track, rule, weight = tracks[stream, c], rules[c], probability[stream, step, c]
                floor = rule.floor
                if weight < floor and not track.awake:
                    continue
                onsets, offsets = onset_votes[stream, c], offset_votes[stream, c]
                if not track.awake:
                    track.awake, track.evidence, track.woke = True, 0.0, now - step_frames
                    track.onset, track.offset, track.voted, track.ready = LONG_AGO, now, now, 0
                    onsets[:] = 0
                    offsets[:] = 0
                _age(onsets, step_frames, _ONSET_DECAY)
                _age(offsets, step_frames, _OFFSET_DECAY)
                earlier_onset = track.onset
                if weight >= floor:
                    ballot = offset[stream, step, c]
                    # A class stays active for a while after its end; that is no new evidence.
                    weight *= _share_younger(
                        offset_edges, ballot, now - track.previous_offset - _PEAK_RADIUS
                    )
                    _vote_offset(track, offsets, offset_edges, ballot, weight, now)
                    if not track.open or now - track.started <= _REFINE:
                        _vote_onset(track, onsets, onset_edges, onset[stream, step, c], weight, now)
                else:
                    weight = 0.0
                track.evidence += rule.rate * (weight - track.evidence)

                if track.open:
                    track.best = max(track.best, track.evidence)
                    has_peak = track.voted - track.offset >= _PEAK_RADIUS
                    if now - track.offset < rule.gap + (_LAG if has_peak else _PATIENCE):
                        continue
                    track.onset = min(track.onset, track.offset - 1)
                    track.open, track.awake, track.previous_offset = False, False, track.offset
                elif track.evidence >= rule.threshold:
                    track.ready += step_frames
                    if abs(track.onset - earlier_onset) > _STILL and track.ready <= _MAX_WAIT:
                        continue
                    track.open, track.started, track.best = True, now, track.evidence
                else:
                    track.ready, track.awake = 0, track.evidence > floor / 8 or weight > 0
                    continue
                announce(track, stream, c, now, out[count])
                count += 1
    clock[1] = _steps_to_spare(tracks, rules, clock[0], step_frames)
    return out[:count]


class VoteAccumulator(Decoder):
    """Each step votes with its whole distribution, for how long ago a class began and sounded."""

    def _prepare(self) -> None:
        spec = self.spec
        # The open-ended last offset class votes as if it were as wide as the one before it.
        offset_edges = [*spec.offset_edges, 2 * spec.offset_edges[-1] - spec.offset_edges[-2]]
        edges = np.array(spec.onset_edges), np.array(offset_edges)
        settings = *edges, self.rules, self.step_frames
        self._votes = votes = [
            np.zeros((*self.tracks.shape, last + _REFINE + self.step_frames), np.float32)
            for last in (spec.onset_edges[-1], offset_edges[-1])
        ]
        self.state = *settings, self._clock, self.tracks, *votes

    def _class_state(self) -> tuple[np.ndarray, ...]:
        return self.tracks, *self._votes

    def _decide(self, ballots: Ballots) -> np.ndarray:
        return advance_votes(self.state, *ballots)
