"""The context stage: what the last minute has held makes each class more or less likely.

Every cue comes from an earlier stage, and none from this stage's own output. So an event
that was found only with its help makes no other likelier.
"""

from math import exp, log
from typing import NamedTuple

import numpy as np

from ..kernels.cache import inline_kernel, kernel
from ..kernels.ramp import ramp
from ..model.context import CUES
from ..model.forests import ForestScores
from ..model.model import Model
from .stage import Stage

_BOUT, _CLATTER, _TELEVISION, _NARROWBAND = range(len(CUES))
# A class must stay sure for a few steps, so its probability is averaged at this rate.
_AVERAGING_RATE = 0.4
# A sound is over when that average has fallen to this.
_OVER_PROBABILITY = 0.1
# Speech and music must both fill the first share of the time to count as television, and count in
# full at the second. So no programme can make the stage deafer than another does.
_TELEVISION_SHARES = (0.05, 0.22)
# In audio that was sampled at 8 kHz, every band in the first range has this many times the power
# of any above the second. No real sound has such a cliff for more than a moment.
_BELOW_CLIFF_HZ = (2400, 3300)
_ABOVE_CLIFF_HZ = 4800
_CLIFF_RATIO = 10
_NARROWBAND_SHARES = (0.3, 0.7)
NO_POWER = np.empty((0, 0, 0), np.float32)
# Each is the recent share of the time in which it was heard.
_ROOM = np.dtype([(name, np.float64) for name in ("clatter", "speech", "music", "narrowband")])
_BOUT_MEMORY = np.dtype([("average", np.float64), ("was_sure", np.bool_), ("cue", np.float64)])


class ContextState(NamedTuple):
    """rooms (stream,) and bouts (stream, class) are carried forward.

    Each decay is what a step leaves of a memory.
    """

    weights: np.ndarray
    sure: float
    floors: np.ndarray
    class_columns: np.ndarray
    any_sound_column: int
    speech_column: int
    music_column: int
    bands_below_cliff: np.ndarray
    bands_above_cliff: np.ndarray
    bout_decay: float
    clatter_decay: float
    television_decay: float
    narrowband_decay: float
    rooms: np.ndarray
    bouts: np.ndarray


@inline_kernel
def _chance(log_odds: float) -> float:
    return 1 / (1 + exp(min(-log_odds, 50)))


@inline_kernel
def _hear_room(state: ContextState, stream: int, row: np.ndarray) -> None:
    room = state.rooms[stream]
    likeliest = -np.inf
    for column in state.class_columns:
        likeliest = max(likeliest, row[column])
    unclaimed = _chance(row[state.any_sound_column]) * _chance(-likeliest)
    room.clatter += (1 - state.clatter_decay) * (unclaimed - room.clatter)
    rate = 1 - state.television_decay
    room.speech += rate * (_chance(row[state.speech_column]) - room.speech)
    room.music += rate * (_chance(row[state.music_column]) - room.music)


@inline_kernel
def _hear_bandwidth(state: ContextState, stream: int, power: np.ndarray) -> None:
    """power is one frame's."""
    weakest_below = np.inf
    for band in state.bands_below_cliff:
        weakest_below = min(weakest_below, power[band])
    strongest_above = 0.0
    for band in state.bands_above_cliff:
        strongest_above = max(strongest_above, power[band])
    has_cliff = _CLIFF_RATIO * strongest_above < weakest_below < np.inf
    room = state.rooms[stream]
    room.narrowband += (1 - state.narrowband_decay) * (has_cliff - room.narrowband)


@inline_kernel
def _follow_bout(state: ContextState, stream: int, c: int, probability: float) -> None:
    bout = state.bouts[stream, c]
    bout.average += _AVERAGING_RATE * (probability - bout.average)
    bout.cue *= state.bout_decay
    if bout.average >= state.sure:
        bout.was_sure = True
    elif bout.was_sure and bout.average < _OVER_PROBABILITY:
        # The cue is set only now, so that a sound cannot vouch for itself.
        bout.was_sure = False
        bout.cue = 1.0


@kernel
def advance_cues(
    state: ContextState, rows: np.ndarray, probability: np.ndarray, power: np.ndarray
) -> np.ndarray:
    """From rows (stream, step, column) and probability, to cues (stream, step, class, cue).

    power is (stream, frame, band). If it is empty, the audio is taken to have its treble.
    """
    n_streams, n_steps, _ = probability.shape
    n_classes = len(state.weights)
    cues = np.empty((n_streams, n_steps, n_classes, len(CUES)), np.float32)
    if n_classes == 0:
        return cues
    for stream in range(n_streams):
        room = state.rooms[stream]
        for step in range(n_steps):
            _hear_room(state, stream, rows[stream, step])
            if power.size:
                _hear_bandwidth(state, stream, power[stream, step * (power.shape[1] // n_steps)])
            television = ramp(min(room.speech, room.music), _TELEVISION_SHARES)
            narrowband = ramp(room.narrowband, _NARROWBAND_SHARES)
            for c in range(n_classes):
                _follow_bout(state, stream, c, probability[stream, step, c])
                cues[stream, step, c, _BOUT] = state.bouts[stream, c].cue
                cues[stream, step, c, _CLATTER] = room.clatter
                cues[stream, step, c, _TELEVISION] = television
                cues[stream, step, c, _NARROWBAND] = narrowband
    return cues


@kernel
def advance_context(
    state: ContextState, rows: np.ndarray, scores: ForestScores, power: np.ndarray
) -> ForestScores:
    """The same steps vote as before, since only those have boundaries. Their weight changes."""
    cues = advance_cues(state, rows, scores.probability, power)
    probability = scores.probability.copy()
    n_streams, n_steps, n_classes, n_cues = cues.shape
    for stream in range(n_streams):
        for step in range(n_steps):
            for c in range(n_classes):
                before = probability[stream, step, c]
                if before < state.floors[c]:
                    continue
                shift = 0.0
                for cue in range(n_cues):
                    shift += state.weights[c, cue] * cues[stream, step, c, cue]
                raised = before * exp(shift)
                after = raised / (raised + 1 - before)
                probability[stream, step, c] = max(after, state.floors[c])
    return ForestScores(probability, scores.onset, scores.offset)


class Context(Stage):
    """In a model without a context, it passes the scores on unchanged."""

    reads = "forests"

    def __init__(self, model: Model, n_streams: int = 1, *, has_spectrum: bool = False) -> None:
        self.also_reads = ("nets", "spectrum") if has_spectrum else ("nets",)
        spec = model.context
        centres_hz = model.features.band_centres_hz()
        is_below_cliff = (_BELOW_CLIFF_HZ[0] < centres_hz) & (centres_hz < _BELOW_CLIFF_HZ[1])
        self._spec = spec
        step_s = model.step_frames / model.features.frame_rate_hz

        def decay(half_life_s: float) -> float:
            return exp(-log(2) * step_s / half_life_s)

        self.state = ContextState(
            weights=np.array(spec.weights, np.float64).reshape(-1, len(CUES)),
            sure=spec.sure,
            floors=np.array(model.decoder.vote_floors, np.float32),
            class_columns=np.array(spec.class_columns, np.int64),
            any_sound_column=spec.any_sound_column,
            speech_column=spec.speech_column,
            music_column=spec.music_column,
            bands_below_cliff=np.flatnonzero(is_below_cliff),
            bands_above_cliff=np.flatnonzero(centres_hz > _ABOVE_CLIFF_HZ),
            bout_decay=decay(spec.bout_half_life_s),
            clatter_decay=decay(spec.clatter_half_life_s),
            television_decay=decay(spec.television_half_life_s),
            narrowband_decay=decay(spec.narrowband_half_life_s),
            rooms=np.zeros(n_streams, _ROOM),
            bouts=np.zeros((n_streams, len(spec.weights)), _BOUT_MEMORY),
        )

    def push(  # type: ignore[override]
        self, scores: ForestScores, rows: np.ndarray, power: np.ndarray = NO_POWER
    ) -> ForestScores:
        return advance_context(self.state, np.ascontiguousarray(rows, np.float32), scores, power)

    def reset(self) -> None:
        self.state.rooms[:] = 0
        self.state.bouts[:] = 0

    def take_over(self, old: "Context") -> None:
        """Keep what old remembers, if it means the same here."""
        if self._spec == old._spec:
            self.state.rooms[:] = old.state.rooms
            self.state.bouts[:] = old.state.bouts
