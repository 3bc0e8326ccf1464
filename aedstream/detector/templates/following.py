"""Turns one template's matches into an event, and follows its sound until that stops."""

from typing import Any

import numpy as np

from ...kernels.cache import kernel
from ...model.templates import BAND_WIDTH, MAX_SHIFT

# What following needs to know about a template. Its outline's cells begin at first_cell.
SOUND = np.dtype(
    [
        ("label", np.int64),
        ("threshold", np.float64),  # at the default sensitivity
        ("onset_frame", np.int64),
        ("offset_frame", np.int64),
        ("first_cell", np.int64),
        ("n_steps", np.int64),
        ("cells_per_step", np.int64),
        ("first_note_steps", np.int64),
        ("step_frames", np.int64),
    ]
)
# One template's latest event in one stream. onset and offset are in frames.
TRACK = np.dtype(
    [
        ("is_open", np.bool_),
        ("onset", np.int64),
        ("offset", np.int64),
        ("previous_offset", np.int64),
        ("best_score", np.float64),
        # The playing of the sound that is being followed. An event may have many.
        ("is_following", np.bool_),
        ("first_step", np.int64),
        ("shift", np.int64),
        ("score", np.float64),
        ("doubt", np.float64),  # how far its outline has fallen short since offset
        ("awaited_step", np.int64),  # until which another playing may yet be confirmed
    ]
)
# Candidates that began within this many steps of each other are one playing of the sound.
_SAME_PLAYING_STEPS = 4
# A match shows that most of its last note sounded, but not these last steps of it.
_UNSURE_STEPS = 3
# A step that covers less of the outline than this adds the difference to the doubt.
_SOUNDING_COVERAGE = 0.25
# That is about 0.6 s of nothing, so that a word or a slammed door does not end a tune.
_MAX_DOUBT = 3.5
# A sound that is out of tune may be out of time by as much.
_MAX_DRIFT = MAX_SHIFT * BAND_WIDTH


@kernel
def onset_of(sound: Any, first_step: int) -> int:
    return first_step * sound.step_frames + sound.onset_frame


@kernel
def _extend(track: Any, sound: Any, first_step: int, step: int) -> None:
    """The playing that began at first_step was heard in this step."""
    last_frame = first_step * sound.step_frames + sound.offset_frame
    # The middle of a window is near the start of its step.
    offset = min(step * sound.step_frames + 1, last_frame)
    track.offset = max(track.offset, offset, track.onset + 1)


@kernel
def take_match(track: Any, sound: Any, match: Any, step: int) -> None:
    """Open the event, or go on with it."""
    onset = onset_of(sound, match.first_step)
    leeway_frames = _SAME_PLAYING_STEPS * sound.step_frames
    if not track.is_open:
        if onset < track.previous_offset - leeway_frames:  # it belongs to the event that has ended
            return
        track.is_open = True
        track.is_following = False
        track.best_score = 0
        track.onset = max(onset, track.previous_offset)
    # A candidate that is a step early passes first, and the right one then scores higher.
    if match.score > track.best_score and abs(onset - track.onset) <= leeway_frames:
        track.onset = max(onset, track.previous_offset)
    track.best_score = max(track.best_score, match.score)

    if track.is_following and abs(match.first_step - track.first_step) <= _SAME_PLAYING_STEPS:
        is_better = match.score > track.score
    else:
        # A tune may repeat its opening and then go on, so one that is still heard is kept.
        is_better = not track.is_following or track.doubt > 0
    if is_better:
        track.is_following = True
        track.first_step = match.first_step
        track.shift = match.shift
        track.score = match.score
        track.doubt = 0
    if track.first_step == match.first_step:
        _extend(track, sound, match.first_step, step - _UNSURE_STEPS)


@kernel
def _coverage(sound: Any, outlines: np.ndarray, age: int, shift: int, row: np.ndarray) -> float:
    """How much of one step of the outline a row of the peak map holds; -1 if that is a rest."""
    coverage = 0.0
    weight = 0.0
    first = sound.first_cell + age * sound.cells_per_step
    for index in range(first, first + sound.cells_per_step):
        cell = outlines[index]
        coverage += cell.weight * row[cell.column + shift]
        weight += cell.weight
    return coverage if weight else -1.0


@kernel
def follow(track: Any, sound: Any, outlines: np.ndarray, row: np.ndarray, step: int) -> None:
    """Move the offset up to the last step at which the outline was heard, on balance."""
    age = step - track.first_step
    if age >= sound.n_steps or track.doubt > _MAX_DOUBT:
        track.is_following = False
        return
    coverage = _coverage(sound, outlines, age, track.shift, row)
    if coverage < 0:
        return
    slack = int(age * _MAX_DRIFT)
    for near in range(age - slack, min(age + slack + 1, sound.n_steps)):
        coverage = max(coverage, _coverage(sound, outlines, near, track.shift, row))
    track.doubt += _SOUNDING_COVERAGE - coverage
    if track.doubt <= 0:
        track.doubt = 0
        _extend(track, sound, track.first_step, step)


@kernel
def has_ended(track: Any, sound: Any, match: Any, gap_frames: int, step: int) -> bool:
    """Whether an open event can no longer go on. It notes any playing that must be awaited."""
    latest_onset = track.offset + gap_frames
    if match.score and onset_of(sound, match.first_step) > latest_onset:
        return not track.is_following or track.doubt > 0
    if match.due_step and onset_of(sound, match.promising_step) <= latest_onset:
        track.awaited_step = max(track.awaited_step, match.due_step)
    if track.is_following or step <= track.awaited_step or match.score:
        return False
    # A playing that began within the gap would by now have shown its first note.
    return onset_of(sound, step - sound.first_note_steps) > latest_onset
