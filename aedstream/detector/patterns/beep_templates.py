"""Lays beep patterns out as the templates that the kernel in beeps.py looks for."""

from collections.abc import Sequence
from functools import lru_cache
from itertools import pairwise
from math import inf
from typing import NamedTuple

import numpy as np

from ...model.features import FeatureSpec
from ...model.patterns import BeepPattern
from . import beeps
from .totals import N_MEASURES

# A pattern's lengths are tried at these multiples, since real alarms stray from the standard.
_TEMPOS = (0.82, 0.88, 0.94, 1.0, 1.06, 1.13)
# The part of each interval that is measured, which leaves room for tempo and echoes. A gap is
# measured late, when the echo has faded most.
_BEEP_PART = (0.15, 0.85)
_GAP_PART = (0.35, 0.85)
_AFTER_PART = (0.2, 0.8)
# The quiet before a group runs from this share of the shortest pause, to this share of a gap.
_BEFORE_PAUSE_SHARE = 0.65
_BEFORE_GAP_SHARE = 0.3
_FEWEST_WINDOWS_BEFORE = 5
_MOST_WINDOWS_BEFORE = 14
# A group whose gaps are filled must begin sharply, after quiet in this part of a gap's length.
_JUST_BEFORE_PART = (-0.7, -0.3)
# A beep of this many frames is measured in three parts instead of two.
_LONG_BEEP_FRAMES = 20
_PATIENCE_MARGIN_S = 0.5

# (start, end, what it holds), in frames since the group began.
_Span = tuple[float, float, int]


class _Rhythm(NamedTuple):
    """A pattern at one tempo: rows of beeps.WINDOW, and the ages of the group's two ends."""

    windows: list[tuple[int, int, int]]
    onset_age: int
    offset_age: int


def _beeps_and_gaps(count: int, on: float, off: float) -> list[_Span]:
    n_parts = 3 if on >= _LONG_BEEP_FRAMES else 2
    spans = []
    for number in range(count):
        # Each part of a beep must sound, or a shorter beep would pass.
        beep_start = number * (on + off)
        edges = beep_start + on * np.linspace(*_BEEP_PART, n_parts + 1)
        spans += [(start, end, beeps.BEEP) for start, end in pairwise(edges)]
        gap_start = beep_start + on
        spans.append((gap_start + _GAP_PART[0] * off, gap_start + _GAP_PART[1] * off, beeps.GAP))
    return spans


def _quiet_before(min_pause: float, on: float, off: float) -> list[_Span]:
    """Windows about a beep long, so that no earlier beep can hide in an average."""
    before = _BEFORE_PAUSE_SHARE * min_pause
    n_edges = int(np.clip(before / on, _FEWEST_WINDOWS_BEFORE, _MOST_WINDOWS_BEFORE))
    edges = np.linspace(-before, -_BEFORE_GAP_SHARE * off, n_edges)
    return [(start, end, beeps.BEFORE) for start, end in pairwise(edges)]


def _lay_out(pattern: BeepPattern, frames_per_s: float) -> _Rhythm:
    on = pattern.on_s * frames_per_s
    off = pattern.off_s * frames_per_s
    period = on + off
    before = _quiet_before(pattern.min_pause_s * frames_per_s, on, off)
    # One more beep would fall here.
    next_beep = pattern.count * period
    if pattern.min_repetition is None:
        group = _beeps_and_gaps(pattern.count, on, off)
        after = next_beep + _AFTER_PART[0] * on, next_beep + _AFTER_PART[1] * on, beeps.AFTER
    else:
        # Each beep is measured together with its gap.
        edges = period * np.arange(pattern.count + 1)
        group = [(start, end, beeps.BEEP) for start, end in pairwise(edges)]
        before.append((_JUST_BEFORE_PART[0] * off, _JUST_BEFORE_PART[1] * off, beeps.BEFORE))
        after = next_beep, next_beep + period, beeps.AFTER

    # The group is matched as its last window ends.
    now = after[1]
    windows = []
    for start, end, holds in (*group, *before, after):
        youngest = round(now - end)
        windows.append((youngest, max(round(now - start), youngest + 1), holds))
    return _Rhythm(windows, onset_age=round(now), offset_age=round(now - next_beep + off))


def _limit(value: float | None, default: float) -> float:
    return default if value is None else value


def _rule(pattern: BeepPattern, finding: int, frames_per_s: float) -> np.void:
    """A row of beeps.RULE. One group in a row may be drowned out without ending the event."""
    group_s = pattern.count * (pattern.on_s + pattern.off_s) - pattern.off_s
    patience_s = 2 * (pattern.max_pause_s + group_s) + _PATIENCE_MARGIN_S
    rule: np.void = np.zeros(1, beeps.RULE)[0]
    rule["finding"] = finding
    rule["min_pause"] = round(pattern.min_pause_s * frames_per_s)
    rule["max_pause"] = round(pattern.max_pause_s * frames_per_s)
    rule["patience"] = round(patience_s * frames_per_s)
    rule["min_tone_db"] = pattern.min_tone_db
    rule["min_rise_db"] = pattern.min_rise_db
    rule["max_spread_db"] = _limit(pattern.max_spread_db, inf)
    rule["max_wobble"] = _limit(pattern.max_wobble_bands, inf)
    rule["max_droop"] = _limit(pattern.max_droop, inf)
    rule["min_clear_db"] = _limit(pattern.min_clear_db, -inf)
    rule["min_fill"] = _limit(pattern.min_fill, -inf)
    rule["min_lead_db"] = _limit(pattern.min_lead_db, -inf)
    rule["min_next_rise_db"] = _limit(pattern.min_next_rise_db, -inf)
    rule["min_repetition"] = _limit(pattern.min_repetition, -inf)
    return rule


@lru_cache(8)
def _tables(
    patterns: tuple[tuple[int, BeepPattern], ...], features: FeatureSpec
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The templates, windows and rules, which all streams share."""
    frames_per_s = features.frame_rate_hz
    rules = []
    templates = []
    windows: list[tuple[int, int, int]] = []
    for number, (finding, pattern) in enumerate(patterns):
        rules.append(_rule(pattern, finding, frames_per_s))
        bands = pattern.bands(features)
        band_span = bands[0], bands[-1] + 1
        for tempo in _TEMPOS:
            rhythm = _lay_out(pattern, frames_per_s * tempo)
            first_window = len(windows)
            windows += rhythm.windows
            in_beeps = [i for i in range(first_window, len(windows)) if windows[i][2] == beeps.BEEP]
            window_numbers = first_window, len(windows), in_beeps[len(in_beeps) // 2]
            ages = rhythm.onset_age, rhythm.offset_age
            n_sounding = round(pattern.count * pattern.on_s * frames_per_s * tempo)
            templates.append((number, *band_span, *window_numbers, *ages, n_sounding))
    return (
        np.array(templates, beeps.TEMPLATE),
        np.array(windows, beeps.WINDOW),
        np.array(rules, beeps.RULE),
    )


def prepare_beeps(
    patterns: Sequence[tuple[int, BeepPattern]], features: FeatureSpec, n_streams: int
) -> beeps.BeepState:
    """patterns come with the numbers of their findings."""
    templates, windows, rules = _tables(tuple(patterns), features)
    n_slots = 1 << int(windows["oldest"].max(initial=0)).bit_length()
    n_bands = features.n_bands if patterns else 0
    return beeps.BeepState(
        templates=templates,
        windows=windows,
        rules=rules,
        scratch=np.zeros((N_MEASURES, n_bands), np.float32),
        totals=np.empty((n_streams, n_slots, N_MEASURES, n_bands), np.int32),
        groups=np.empty((n_streams, len(patterns), n_bands), beeps.GROUP),
    )
