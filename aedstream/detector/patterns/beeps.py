"""The kernel that finds beep patterns. beep_templates.py prepares its templates.

A *group* of beeps is found in one band, by a template of windows in time. A second group at the
same pitch, after a pause of the right length, confirms the pattern. Times are in frames.
"""

from typing import Any, NamedTuple

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from ...kernels.cache import inline_kernel, lean_kernel
from ...kernels.simd import LANES, lanes_reaching, maximum, minimum, splat
from ..decoder import LONG_AGO
from .findings import holds
from .totals import LEVEL, PITCH, TONE, add_frame, mean_before, window_mean, window_means

# The shortest beeps last ten frames, so looking at every second one misses none.
_FRAMES_PER_LOOK = 2
# A gap is searched for stray beeps in moments of this many frames.
_MOMENT_FRAMES = 4

# In dB: how far the gaps dip below the beeps, and how far the quiet after them.
_MIN_DIP_DB = 3.0
_MIN_QUIET_AFTER_DB = 6.0
# A frame of a group is loud within this many dB of its beeps.
_LOUD_DB = 8.0
# An echo can nearly fill the gaps, so no dip need be deep. What tells the pattern from a loud one
# with another rhythm is proportion: that half fills some windows, which spreads the beeps' levels
# and makes the dips unequal. benchmarks/warning_signals.py measures both kinds of mistake.
_DIP_PER_SPREAD = 0.8
_QUIET_BEFORE_PER_SPREAD = 1.6
_LEAST_DIP_PER_MEAN_DIP = 0.5
_QUIET_BEFORE_PER_DIP = 0.45
_QUIET_AFTER_PER_DIP = 0.7
# Where an echo fills the gaps, the level still changes by this many dB (RMS) in this many frames.
_MIN_RIPPLE_DB = 2.0
_RIPPLE_FRAMES = 2
# It falls by this much in the period after the last beep, and by less from the second to the last.
_STOP_DB = 3.5
# Another band began with the beeps if it rose by this many dB, as speech or music seldom does.
_RIVAL_RISE_DB = 15.0

# What a window should hold: part of a beep, the gap after one, or the quiet around the group.
BEEP, GAP, BEFORE, AFTER = range(4)
WINDOW = np.dtype([("youngest", np.int64), ("oldest", np.int64), ("holds", np.int64)])
# One pattern, at one tempo, in some bands. The ages are those of the group's ends when it matches,
# and its beeps add up to n_sounding frames. middle_window is the middle one of those in beeps.
TEMPLATE = np.dtype(
    [
        ("pattern", np.int64),
        ("first_band", np.int64),
        ("end_band", np.int64),
        ("first_window", np.int64),
        ("end_window", np.int64),
        ("middle_window", np.int64),
        ("onset_age", np.int64),
        ("offset_age", np.int64),
        ("n_sounding", np.int64),
    ]
)
# One pattern. Its event ends when no group has come for patience frames.
RULE = np.dtype(
    [(name, np.int64) for name in ("finding", "min_pause", "max_pause", "patience")]
    + [(name, np.float64) for name in ("min_tone_db", "min_rise_db", "min_next_rise_db")]
    + [(name, np.float64) for name in ("max_spread_db", "max_wobble", "max_droop")]
    + [(name, np.float64) for name in ("min_clear_db", "min_fill", "min_lead_db", "min_repetition")]
)
# The latest group of one pattern in one band. If it came a pause after another, pair_onset is when
# that one began. Otherwise it is LONG_AGO.
GROUP = np.dtype(
    [(name, np.float64) for name in ("onset", "offset", "pair_onset")] + [("n_matches", np.int64)]
)


class BeepState(NamedTuple):
    """totals has each stream's, and groups is (stream, pattern, band). Both are carried forward."""

    templates: np.ndarray
    windows: np.ndarray
    rules: np.ndarray
    scratch: np.ndarray
    totals: np.ndarray
    groups: np.ndarray

    def reset(self) -> None:
        self.totals.fill(0)
        self.groups[:] = LONG_AGO


@lean_kernel
def _matches(
    rule: Any, windows: np.ndarray, totals: np.ndarray, now: int, band: int, measure: int
) -> bool:
    """Whether, by this measure, there are tonal beeps, dips between them, and quiet around them."""
    weakest = least_dip = np.inf
    strongest = loudest_before = loudest_after = -np.inf
    sum_of_parts = sum_of_beeps = sum_of_dips = 0.0
    n_parts = n_beeps = 0
    for window in windows:
        value = window_mean(totals, now, window, band, measure)
        if window.holds == BEEP:
            if window_mean(totals, now, window, band, TONE) < rule.min_tone_db:
                return False
            weakest = min(weakest, value)
            strongest = max(strongest, value)
            sum_of_parts += value
            n_parts += 1
        elif window.holds == GAP:
            beep = sum_of_parts / n_parts
            least_dip = min(least_dip, beep - value)
            # The limits below imply this one, which turns most sounds away at their first gap.
            if least_dip < _LEAST_DIP_PER_MEAN_DIP * _MIN_DIP_DB:
                return False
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
        and quiet_before >= rule.min_rise_db
        and quiet_after >= _MIN_QUIET_AFTER_DB
        and quiet_before >= _QUIET_BEFORE_PER_SPREAD * spread
        and quiet_before >= _QUIET_BEFORE_PER_DIP * mean_dip
        and quiet_after >= _QUIET_AFTER_PER_DIP * mean_dip
    )


@lean_kernel
def _level_and_rise(
    windows: np.ndarray, totals: np.ndarray, now: int, band: int
) -> tuple[float, float]:
    """The beeps' mean level, and how far it stands above the quiet before the group."""
    sum_of_parts = 0.0
    n_parts = 0
    loudest_before = -np.inf
    for window in windows:
        level = window_mean(totals, now, window, band, LEVEL)
        if window.holds == BEEP:
            sum_of_parts += level
            n_parts += 1
        elif window.holds == BEFORE:
            loudest_before = max(loudest_before, level)
    beep = sum_of_parts / n_parts
    return beep, beep - loudest_before


@lean_kernel
def _ripple(totals: np.ndarray, end: int, band: int) -> float:
    """How far the level rose in the _RIPPLE_FRAMES before end."""
    return mean_before(totals, LEVEL, end, 1, band) - mean_before(
        totals, LEVEL, end - _RIPPLE_FRAMES, 1, band
    )


@lean_kernel
def _matches_in_an_echo(
    rule: Any, windows: np.ndarray, totals: np.ndarray, now: int, band: int
) -> bool:
    """Whether a tone starts, ripples alike with each beep, and stops. There are no GAP windows."""
    count = 0
    while windows[count].holds == BEEP:
        if window_mean(totals, now, windows[count], band, TONE) < rule.min_tone_db:
            return False
        count += 1
    # The first beep is unlike the others, since no echo comes before it.
    second = windows[1]
    last = windows[count - 1]
    last_db = window_mean(totals, now, last, band, LEVEL)
    has_faded = window_mean(totals, now, second, band, LEVEL) - last_db >= _STOP_DB
    has_stopped = last_db - window_mean(totals, now, windows[-1], band, LEVEL) >= _STOP_DB
    _, rise_db = _level_and_rise(windows, totals, now, band)
    if has_faded or not has_stopped or rise_db < rule.min_rise_db:
        return False

    period = round((windows[0].oldest - last.youngest) / count)
    ends = range(now - second.youngest + 1, now - last.youngest + 1)
    product = late_energy = early_energy = 0.0
    for end in ends:
        late = _ripple(totals, end, band)
        early = _ripple(totals, end - period, band)
        product += late * early
        late_energy += late * late
        early_energy += early * early
    energy = np.sqrt(late_energy * early_energy)
    return energy >= len(ends) * _MIN_RIPPLE_DB**2 and product >= rule.min_repetition * energy


@lean_kernel
def _leads(rule: Any, windows: np.ndarray, totals: np.ndarray, now: int, band: int) -> bool:
    """Whether the band is a main part of its sound. A bell's faint partials beat in any rhythm."""
    own_db, _ = _level_and_rise(windows, totals, now, band)
    for other in range(totals.shape[2]):
        other_db, rise_db = _level_and_rise(windows, totals, now, other)
        if rise_db >= _RIVAL_RISE_DB and own_db - other_db < rule.min_lead_db:
            return False
    return True


@lean_kernel
def _is_steady(rule: Any, windows: np.ndarray, totals: np.ndarray, now: int, band: int) -> bool:
    """Whether the beeps keep their level and their pitch, as struck notes do not."""
    weakest = lowest = np.inf
    strongest = highest = -np.inf
    sum_of_droops = sum_of_dips = 0.0
    least_late_droop = np.inf
    n_beeps = 0
    first_part = previous_part = last_part = 0.0
    is_first_part = True
    for window in windows:
        level = window_mean(totals, now, window, band, LEVEL)
        if window.holds == BEEP:
            pitch = window_mean(totals, now, window, band, PITCH)
            lowest = min(lowest, pitch)
            highest = max(highest, pitch)
            weakest = min(weakest, level)
            strongest = max(strongest, level)
            if is_first_part:
                first_part = level
            previous_part = last_part
            last_part = level
            is_first_part = False
        elif window.holds == GAP:
            sum_of_droops += first_part - last_part
            least_late_droop = min(least_late_droop, previous_part - last_part)
            n_beeps += 1
            sum_of_dips += (first_part + last_part) / 2 - level
            is_first_part = True
    # Notes that are struck a little late have weak first parts, but every one fades at its end.
    if n_beeps:
        sum_of_droops = max(sum_of_droops, n_beeps * least_late_droop)
    return (
        strongest - weakest <= rule.max_spread_db
        and highest - lowest <= rule.max_wobble
        and sum_of_droops / max(sum_of_dips, _MIN_DIP_DB) <= rule.max_droop
    )


@lean_kernel
def _is_crisp(
    template: Any, rule: Any, windows: np.ndarray, totals: np.ndarray, now: int, band: int
) -> bool:
    """Whether the gaps are empty and the beeps are whole, which the means of windows can hide."""
    beep_db, _ = _level_and_rise(windows, totals, now, band)
    loudest_moment_db = -np.inf
    for window in windows:
        if window.holds == BEEP:
            continue
        for end in range(now - window.oldest + _MOMENT_FRAMES, now - window.youngest + 1):
            loudest_moment_db = max(
                loudest_moment_db, mean_before(totals, LEVEL, end, _MOMENT_FRAMES, band)
            )
    n_loud = 0
    for end in range(now - template.onset_age, now):
        n_loud += mean_before(totals, LEVEL, end, 1, band) >= beep_db - _LOUD_DB
    is_whole = n_loud / template.n_sounding >= rule.min_fill
    return is_whole and beep_db - loudest_moment_db >= rule.min_clear_db


@lean_kernel
def _is_group(
    template: Any, rule: Any, windows: np.ndarray, totals: np.ndarray, now: int, band: int
) -> bool:
    """windows are the template's own."""
    if np.isfinite(rule.min_repetition):
        has_rhythm = _matches_in_an_echo(rule, windows, totals, now, band)
    else:
        # An echo keeps the gaps tonal, and other sounds keep them loud, so either measure will do.
        has_rhythm = _matches(rule, windows, totals, now, band, LEVEL)
        has_rhythm = has_rhythm or _matches(rule, windows, totals, now, band, TONE)
    return (
        has_rhythm
        and _is_steady(rule, windows, totals, now, band)
        and _is_crisp(template, rule, windows, totals, now, band)
        and _leads(rule, windows, totals, now, band)
    )


@lean_kernel
def _note_group(template: Any, rule: Any, group: Any, now: int) -> None:
    """Add a match to the band's latest group, or begin a new group with it."""
    onset = max(0, now - template.onset_age)
    offset = now - template.offset_age
    if onset > group.offset:
        is_paired = rule.min_pause <= onset - group.offset <= rule.max_pause
        group.pair_onset = group.onset if is_paired else LONG_AGO
        group.onset = group.offset = group.n_matches = 0
    # One group matches at several moments and tempos, whose mean places it best.
    group.n_matches += 1
    group.onset += (onset - group.onset) / group.n_matches
    group.offset += (offset - group.offset) / group.n_matches


@lean_kernel
def _update_finding(rule: Any, group: Any, rise_db: float, finding: Any, now: int) -> None:
    """A pair of groups starts it, and any group prolongs it."""
    if not holds(finding, now):
        if group.pair_onset == LONG_AGO or rise_db < rule.min_next_rise_db:
            return
        finding.onset = max(round(group.pair_onset), finding.offset)
    finding.offset = round(group.offset)
    finding.expires = now + rule.patience


@inline_kernel
def _rises(totals: np.ndarray, now: int, beep: Any, before: Any, band: int) -> Any:
    """For a vector of bands: how far a beep stands above the quiet before, by either measure."""
    level_db = window_means(totals, now, beep, band, LEVEL)
    level_rise_db = level_db - window_means(totals, now, before, band, LEVEL)
    tone_db = window_means(totals, now, beep, band, TONE)
    tone_rise_db = tone_db - window_means(totals, now, before, band, TONE)
    return maximum(level_rise_db, tone_rise_db)


@inline_kernel
def _least_rises(windows: np.ndarray, totals: np.ndarray, now: int, band: int, measure: int) -> Any:
    """For a vector of bands: how far the weakest part of a beep stands above all before it."""
    weakest = splat(np.inf)
    loudest_before = splat(-np.inf)
    for window in windows:
        if window.holds == BEEP:
            weakest = minimum(weakest, window_means(totals, now, window, band, measure))
        elif window.holds == BEFORE:
            values = window_means(totals, now, window, band, measure)
            loudest_before = maximum(loudest_before, values)
    return weakest - loudest_before


@inline_kernel
def _likely_bands(
    template: Any, rule: Any, windows: np.ndarray, totals: np.ndarray, now: int, band: int
) -> int:
    """Bit i says whether band + i passes some quick tests, which nearly every sound fails.

    A middle beep must be tonal, and both it and the first must stand out from the quiet before.
    Unless echoes fill the gaps, so must all the others.
    """
    middle = windows[template.middle_window - template.first_window]
    before = windows[windows.size - 2]
    likely = (1 << min(LANES, template.end_band - band)) - 1
    likely &= lanes_reaching(window_means(totals, now, middle, band, TONE), rule.min_tone_db)
    if likely:
        likely &= lanes_reaching(_rises(totals, now, middle, before, band), rule.min_rise_db)
    if likely:
        likely &= lanes_reaching(_rises(totals, now, windows[0], before, band), rule.min_rise_db)
    if likely and not np.isfinite(rule.min_repetition):
        by_level = _least_rises(windows, totals, now, band, LEVEL)
        by_tone = _least_rises(windows, totals, now, band, TONE)
        likely &= lanes_reaching(maximum(by_level, by_tone), rule.min_rise_db)
    return likely


@inline_kernel
def look_for_beeps(
    state: BeepState, power: np.ndarray, findings: np.ndarray, stream: int, now: int
) -> None:
    """Take the frame power (n_bands,) that ends at now. findings are this stream's."""
    if not state.rules.size:
        return
    totals = state.totals[stream]
    add_frame(totals, power, state.scratch, now)
    if now % _FRAMES_PER_LOOK:
        return
    for template in state.templates:
        rule = state.rules[template.pattern]
        windows = state.windows[template.first_window : template.end_window]
        for first_band in range(template.first_band, template.end_band, LANES):
            likely = _likely_bands(template, rule, windows, totals, now, first_band)
            while likely:
                band = first_band + trailing_zeros(likely)
                likely &= likely - 1
                if _is_group(template, rule, windows, totals, now, band):
                    group = state.groups[stream, template.pattern, band]
                    _note_group(template, rule, group, now)
                    _, rise_db = _level_and_rise(windows, totals, now, band)
                    _update_finding(rule, group, rise_db, findings[rule.finding], now)
