"""The templates stage: fixed sounds, such as one doorbell, found by the peaks of one recording.

Each template has events of its own. The merger joins those of one label, and its forests'.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ...kernels.cache import kernel
from ...model.decoders import logit
from ...model.model import Model
from ...model.templates import CELL, MAP_STEPS, STEP_SAMPLES, Template
from ..decoder import Decoder
from ..stage import DECISION, NO_DECISIONS, DecidingStage
from .following import SOUND, TRACK, follow, has_ended, take_match
from .matching import MATCH, MatchState, match_templates, new_match_state, resume_matching
from .peaks import MAX_PEAKS, PEAK, PeakState, draw, find_peaks, new_peak_state, slide
from .waking import WakeState, new_wake_state, watch_bands

# Sensitivity moves a class's threshold in log-odds. Each unit of that, up to a limit, moves its
# templates' thresholds by 12%: from 0.7 times their own to 1.4 times.
_LOG_SCORE_PER_LOG_ODDS = 0.12
_MAX_LOG_ODDS_MOVED = 3.0
# However strict the setting, a clear playing of the sound is found.
_MAX_SHARE_OF_BEST_SCORE = 0.85
# In log-odds, confidence is 0.8 at a template's own threshold, and 0.99 at 0.2 over it.
_CONFIDENCE_AT_THRESHOLD = 1.4
_CONFIDENCE_SLOPE = 16.0


class TemplateState(NamedTuple):
    """clock (1,) counts steps. sounds is by template, and tracks is (stream, template).

    class_thresholds and gap_frames are the decoder's own arrays, so a user's settings move both.
    usual_log_odds holds the first of them as it is at the default sensitivity.
    """

    clock: np.ndarray
    waking: WakeState
    peaks: PeakState
    matching: MatchState
    sounds: np.ndarray
    outlines: np.ndarray
    tracks: np.ndarray
    class_thresholds: np.ndarray
    usual_log_odds: np.ndarray
    gap_frames: np.ndarray


@kernel
def _thresholds(state: TemplateState) -> np.ndarray:
    """Each template's, at its class's sensitivity."""
    thresholds = np.empty(state.sounds.size)
    for number, sound in enumerate(state.sounds):
        probability = state.class_thresholds[sound.label]
        moved = np.log(probability / (1 - probability)) - state.usual_log_odds[sound.label]
        moved = min(max(moved, -_MAX_LOG_ODDS_MOVED), _MAX_LOG_ODDS_MOVED)
        strictest = _MAX_SHARE_OF_BEST_SCORE * state.matching.templates[number].best_score
        threshold = sound.threshold * np.exp(_LOG_SCORE_PER_LOG_ODDS * moved)
        thresholds[number] = min(threshold, max(strictest, sound.threshold))
    return thresholds


@kernel
def _announce(track: Any, sound: Any, stream: int, n_steps: int, decision: Any) -> None:
    """Overwrite decision with the start of a track that is open, or the end of one that is not."""
    decision.stream = stream
    decision.label = sound.label
    decision.is_end = not track.is_open
    decision.onset = track.onset
    decision.offset = track.offset
    decision.decided = n_steps * sound.step_frames
    log_odds = _CONFIDENCE_AT_THRESHOLD + _CONFIDENCE_SLOPE * (track.best_score - sound.threshold)
    decision.confidence = 1 / (1 + np.exp(-log_odds))


@kernel
def _decide(
    state: TemplateState, stream: int, step: int, matches: np.ndarray, decisions: np.ndarray
) -> int:
    """Fill the start of decisions with one step's, at most two a template. Return how many."""
    row = state.matching.peak_map[stream, step % MAP_STEPS]
    n_decisions = 0
    for number, sound in enumerate(state.sounds):
        track = state.tracks[stream, number]
        match = matches[number]
        if track.is_open and has_ended(track, sound, match, state.gap_frames[sound.label], step):
            track.is_open = False
            track.is_following = False
            track.previous_offset = track.offset
            _announce(track, sound, stream, step + 1, decisions[n_decisions])
            n_decisions += 1
        was_open = track.is_open
        if match.score:
            take_match(track, sound, match, step)
        if track.is_following:
            follow(track, sound, state.outlines, row, step)
        if track.is_open and not was_open:
            _announce(track, sound, stream, step + 1, decisions[n_decisions])
            n_decisions += 1
    return n_decisions


@kernel
def _is_awake(state: TemplateState, stream: int) -> bool:
    is_awake = state.waking.steps_left[stream] > 0
    for track in state.tracks[stream]:
        is_awake |= track.is_open
    return is_awake


@kernel
def _match(state: TemplateState, stream: int, step: int) -> np.ndarray:
    """Draw one step's row of the peak map, and return each template's MATCH."""
    peaks = np.empty(MAX_PEAKS, PEAK)
    n_peaks = find_peaks(state.peaks, stream, step, peaks)
    draw(peaks[:n_peaks], state.matching.peak_map[stream, step % MAP_STEPS])
    matches = np.empty(state.sounds.size, MATCH)
    match_templates(state.matching, stream, step, _thresholds(state), matches)
    return matches


@kernel
def advance_templates(state: TemplateState, samples: np.ndarray, power: np.ndarray) -> np.ndarray:
    """Return the decisions that samples (n_streams, whole steps) and their mel power lead to."""
    n_steps = samples.shape[1] // STEP_SAMPLES
    if not state.tracks.size:
        state.clock[0] += n_steps
        return np.empty(0, DECISION)
    step_frames = state.sounds[0].step_frames
    decisions = np.empty(2 * state.tracks.size * n_steps, DECISION)
    n_decisions = 0
    for index in range(n_steps):
        step = state.clock[0]
        state.clock[0] += 1
        for stream in range(len(samples)):
            slide(state.peaks.windows[stream], samples[stream, index * STEP_SAMPLES :])
            was_awake = _is_awake(state, stream)
            first_frame = index * step_frames
            watch_bands(
                state.waking, stream, power[stream, first_frame : first_frame + step_frames]
            )
            if not _is_awake(state, stream):
                continue
            if not was_awake:
                resume_matching(state.matching, stream, step)
            matches = _match(state, stream, step)
            n_decisions += _decide(state, stream, step, matches, decisions[n_decisions:])
    return decisions[:n_decisions]


def _describe(model: Model, templates: Sequence[Template]) -> np.ndarray:
    sounds = np.zeros(len(templates), SOUND)
    first_cell = 0
    for sound, template in zip(sounds, templates, strict=True):
        sound["label"] = model.labels.index(template.label)
        sound["threshold"] = template.spec.threshold
        sound["onset_frame"] = template.spec.onset_frame
        sound["offset_frame"] = template.spec.offset_frame
        sound["first_cell"] = first_cell
        sound["n_steps"], sound["cells_per_step"] = template.outline.shape
        sound["first_note_steps"] = template.parts["last_step"][0] + 1
        sound["step_frames"] = model.step_frames
        first_cell += template.outline.size
    return sounds


class TemplateMatcher(DecidingStage):
    """Runs the templates of some of a model's labels, with the decoder's settings for those."""

    reads = "samples"
    also_reads = ("spectrum",)

    def __init__(
        self, model: Model, labels: Sequence[str], decoder: Decoder[Any], n_streams: int = 1
    ) -> None:
        self._templates = [each for each in model.templates if each.label in labels]
        # With no template it only keeps time, for a model that takes over from this one.
        self._n_streams = n_streams if self._templates else 0
        outlines = [template.outline.ravel() for template in self._templates]
        self.state = TemplateState(
            clock=np.zeros(1, np.int64),
            waking=new_wake_state(model.features, self._n_streams),
            peaks=new_peak_state(self._n_streams),
            matching=new_match_state(self._templates, self._n_streams),
            sounds=_describe(model, self._templates),
            outlines=np.concatenate([np.empty(0, CELL), *outlines]),
            tracks=np.zeros((self._n_streams, len(self._templates)), TRACK),
            class_thresholds=decoder.thresholds,
            usual_log_odds=logit(model.decoder.thresholds),
            gap_frames=decoder.gap_frames,
        )

    def push(self, samples: np.ndarray, power: np.ndarray) -> np.ndarray:  # type: ignore[override]
        if not self._templates:  # which spares compiling the kernel
            self.state.clock[0] += samples.shape[1] // STEP_SAMPLES
            return NO_DECISIONS
        return advance_templates(self.state, np.ascontiguousarray(samples, np.float32), power)

    def _open_tracks(self) -> list[list[int]]:
        """(stream, template)"""
        return np.argwhere(self.state.tracks["is_open"]).tolist()

    def open_events(self) -> list[tuple[int, int]]:
        labels = self.state.sounds["label"].tolist()
        return [(stream, labels[number]) for stream, number in self._open_tracks()]

    def flush(self) -> np.ndarray:
        state = self.state
        open_tracks = self._open_tracks()
        state.tracks["is_open"] = False
        ends = np.empty(len(open_tracks), DECISION)
        for end, (stream, number) in zip(ends, open_tracks, strict=True):
            _announce(
                state.tracks[stream, number], state.sounds[number], stream, state.clock[0], end
            )
        self.reset()
        return ends

    def reset(self) -> None:
        state = self.state
        state.clock[0] = 0
        state.peaks.copy_from(new_peak_state(self._n_streams))
        state.waking.averages[:] = 0
        state.waking.steps_left[:] = 0
        state.tracks[:] = 0

    def take_over(self, old: "TemplateMatcher", labels: dict[int, int]) -> None:
        """A template that both have goes on as it was, and a new one starts from now."""
        state = self.state
        state.clock[0] = old.state.clock[0]
        if not (self._templates and old._templates):
            return
        state.peaks.copy_from(old.state.peaks)
        state.waking.averages[:] = old.state.waking.averages
        state.waking.steps_left[:] = old.state.waking.steps_left
        state.matching.peak_map[:] = old.state.matching.peak_map
        old_numbers = {each.identity(): number for number, each in enumerate(old._templates)}
        for number, template in enumerate(self._templates):
            old_number = old_numbers.get(template.identity())
            if old_number is not None:
                state.matching.candidates[:, number] = old.state.matching.candidates[:, old_number]
                state.tracks[:, number] = old.state.tracks[:, old_number]
