"""The kernel that finds beep patterns. patterns.py prepares its templates.

A *group* of beeps is found in one band, by a template of windows in time. A second group at the
same pitch, after a pause of the right length, confirms the pattern. Times are in frames.
"""

from typing import Any, NamedTuple

import numpy as np

from ..kernels.cache import inline_kernel, kernel
from ..model.patterns import TONE_REACH
from .spectrum import decibels
from .stage import DECISION

# A band's level, and its tone: how far it stands above nearby bands. Both are in dB.
_LEVEL = 0
_TONE = 1
N_MEASURES = 2
# Keeps the level of digital silence finite.
_LEAST_POWER = np.float32(1e-9)
# The shortest beeps last ten frames, so looking at every second one misses none.
_FRAMES_PER_LOOK = 2

# In dB: a beep's tone, how far the gaps dip below the beeps, and how far the quiet around them.
_MIN_TONE_DB = 4.0
_MIN_DIP_DB = 3.0
_MIN_QUIET_DB = 6.0
# An echo can nearly fill the gaps, so no dip need be deep. What tells the pattern from a loud one
# with another rhythm is proportion: that half fills some windows, which spreads the beeps' levels
# and makes the dips unequal. benchmarks/smoke_alarm.py measures both kinds of mistake.
_DIP_PER_SPREAD = 0.8
_QUIET_BEFORE_PER_SPREAD = 1.6
_LEAST_DIP_PER_MEAN_DIP = 0.5
_QUIET_BEFORE_PER_DIP = 0.45
_QUIET_AFTER_PER_DIP = 0.7

# What a window should hold: part of a beep, the gap after one, or the quiet around the group.
BEEP, GAP, BEFORE, AFTER = range(4)
WINDOW = np.dtype([("youngest", np.int64), ("oldest", np.int64), ("holds", np.int64)])
# One pattern, at one tempo, in one band. The ages are those of the group's ends when it matches.
TEMPLATE = np.dtype(
    [
        ("pattern", np.int64),
        ("band", np.int64),
        ("first_window", np.int64),
        ("end_window", np.int64),
        ("onset_age", np.int64),
        ("offset_age", np.int64),
    ]
)
# One pattern. Its event ends when no group has come for patience frames.
RULE = np.dtype([(name, np.int64) for name in ("label", "min_pause", "max_pause", "patience")])
# The latest group of one pattern in one band.
GROUP = np.dtype([("onset", np.float64), ("offset", np.float64), ("n_matches", np.int64)])
# One label's event.
TRACK = np.dtype(
    [("is_open", np.bool_), ("onset", np.int64), ("offset", np.int64), ("expires", np.int64)]
)


class BeepState(NamedTuple):
    """bands lists the spectrum's bands that matter, and every other band index counts within it.

    The fields from clock on are carried forward. totals (stream, slot, band, measure) is a ring of
    running totals, groups is (stream, pattern, band), and tracks is (stream, label).
    """

    bands: np.ndarray
    templates: np.ndarray
    windows: np.ndarray
    rules: np.ndarray
    first_label: int
    step_frames: int
    clock: np.ndarray
    totals: np.ndarray
    groups: np.ndarray
    tracks: np.ndarray


@inline_kernel
def _add_frame(
    totals: np.ndarray, bands: np.ndarray, power: np.ndarray, level: np.ndarray, now: int
) -> None:
    """level is scratch, shaped like power (n_bands,)."""
    mask = totals.shape[0] - 1
    slot = now & mask
    previous = (now - 1) & mask
    for band in bands:
        level[band] = decibels(power[band] + _LEAST_POWER)
    for i in range(TONE_REACH, bands.size - TONE_REACH):
        band = bands[i]
        # A tone leaks into the very next bands, so those are left out.
        below = level[band - TONE_REACH] + level[band - 2]
        around = (below + level[band + 2] + level[band + TONE_REACH]) / 4
        totals[slot, i, _LEVEL] = totals[previous, i, _LEVEL] + level[band]
        totals[slot, i, _TONE] = totals[previous, i, _TONE] + level[band] - around


@inline_kernel
def _mean(totals: np.ndarray, now: int, window: Any, band: int, measure: int) -> float:
    mask = totals.shape[0] - 1
    at_end = totals[(now - window.youngest) & mask, band, measure]
    at_start = totals[(now - window.oldest) & mask, band, measure]
    return (at_end - at_start) / (window.oldest - window.youngest)


@kernel
def _matches(
    template: Any, windows: np.ndarray, totals: np.ndarray, now: int, measure: int
) -> bool:
    """Whether, by this measure, there are tonal beeps, dips between them, and quiet around them."""
    weakest = least_dip = np.inf
    strongest = loudest_before = loudest_after = -np.inf
    sum_of_parts = sum_of_beeps = sum_of_dips = 0.0
    n_parts = n_beeps = 0
    for number in range(template.first_window, template.end_window):
        window = windows[number]
        value = _mean(totals, now, window, template.band, measure)
        if window.holds == BEEP:
            if _mean(totals, now, window, template.band, _TONE) < _MIN_TONE_DB:
                return False
            weakest = min(weakest, value)
            strongest = max(strongest, value)
            sum_of_parts += value
            n_parts += 1
        elif window.holds == GAP:
            beep = sum_of_parts / n_parts
            least_dip = min(least_dip, beep - value)
            sum_of_dips += beep - value
            sum_of_beeps += beep
            n_beeps += 1
            sum_of_parts = 0.0
            n_parts = 0
        elif window.holds == BEFORE:
            loudest_before = max(loudest_before, value)
        else:
            loudest_after = max(loudest_after, value)
    spread = strongest - weakest
    mean_dip = sum_of_dips / n_beeps
    quiet_before = weakest - loudest_before
    quiet_after = sum_of_beeps / n_beeps - loudest_after
    return (
        mean_dip >= _MIN_DIP_DB
        and mean_dip >= _DIP_PER_SPREAD * spread
        and least_dip >= _LEAST_DIP_PER_MEAN_DIP * mean_dip
        and min(quiet_before, quiet_after) >= _MIN_QUIET_DB
        and quiet_before >= _QUIET_BEFORE_PER_SPREAD * spread
        and quiet_before >= _QUIET_BEFORE_PER_DIP * mean_dip
        and quiet_after >= _QUIET_AFTER_PER_DIP * mean_dip
    )


@kernel
def _note_group(template: Any, rule: Any, group: Any, track: Any, now: int) -> None:
    """Update the band's latest group, and start or prolong the label's event."""
    onset = max(0, now - template.onset_age)
    offset = now - template.offset_age
    is_confirmed = track.is_open or track.expires >= now
    is_new_group = onset > group.offset
    if is_new_group:
        if not is_confirmed and rule.min_pause <= onset - group.offset <= rule.max_pause:
            is_confirmed = True
            track.onset = max(round(group.onset), track.offset)
        group.onset = group.offset = group.n_matches = 0
    # One group matches at several moments and tempos, whose mean places it best.
    group.n_matches += 1
    group.onset += (onset - group.onset) / group.n_matches
    group.offset += (offset - group.offset) / group.n_matches
    if is_confirmed:
        track.offset = round(group.offset)
        track.expires = now + rule.patience


@inline_kernel
def _look_for_groups(state: BeepState, totals: np.ndarray, stream: int, now: int) -> None:
    templates = state.templates
    windows = state.windows
    for number in range(templates.size):
        template = templates[number]
        # The tone of the first beep alone turns nearly every template away.
        if _mean(totals, now, windows[template.first_window], template.band, _TONE) < _MIN_TONE_DB:
            continue
        # An echo keeps the gaps tonal, and other sounds keep them loud, so either measure will do.
        is_group = _matches(template, windows, totals, now, _LEVEL)
        if is_group or _matches(template, windows, totals, now, _TONE):
            rule = state.rules[template.pattern]
            group = state.groups[stream, template.pattern, template.band]
            _note_group(template, rule, group, state.tracks[stream, rule.label], now)


@kernel
def advance_beeps(state: BeepState, power: np.ndarray) -> np.ndarray:
    """Return the decisions that power (n_streams, n_frames, n_bands) leads to."""
    n_streams, n_frames, n_bands = power.shape
    tracks = state.tracks
    level = np.zeros(n_bands)
    decisions = np.empty(tracks.size * (n_frames // state.step_frames), DECISION)
    n_decisions = 0
    now = state.clock[0]
    for frame in range(n_frames):
        now += 1
        for stream in range(n_streams):
            totals = state.totals[stream]
            _add_frame(totals, state.bands, power[stream, frame], level, now)
            if now % _FRAMES_PER_LOOK == 0:
                _look_for_groups(state, totals, stream, now)
            if now % state.step_frames:
                continue
            for label in range(tracks.shape[1]):
                track = tracks[stream, label]
                is_sounding = track.expires >= now
                if is_sounding == track.is_open:
                    continue
                track.is_open = is_sounding
                decision = decisions[n_decisions]
                decision.stream = stream
                decision.label = state.first_label + label
                decision.is_end = not is_sounding
                decision.onset = track.onset
                decision.offset = track.offset
                decision.decided = now
                decision.confidence = 1.0
                n_decisions += 1
    state.clock[0] = now
    return decisions[:n_decisions]
