"""Finds two alarms that sound out of step at one pitch, so that neither has clean gaps.

The last 12.8 s of the loudest band make an envelope, from 0 (quiet) to 1 (loud). Each alarm is
one of many *shapes*: the pattern at some tempo, with some echo, shifted in time. The pair of
shapes that together fit the envelope best must fit it well. Two shapes can also fit even beeps, a
long note, a struck note, a tremolo or a stretch of Morse, so each of those is ruled out first.
"""

from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from ...kernels.cache import kernel, lean_kernel
from ...model.features import FeatureSpec
from ...model.patterns import N_SLOTS, SLOT_S, OverlapPattern
from ..spectrum import decibels
from .findings import holds, prolong
from .history import (
    LEAST_ENERGY,
    History,
    changes_over,
    fading_share,
    lead_db,
    loudest_band,
    pitch_bands,
    places_reaching,
    quantile,
    sum_of_slots,
    tone_db,
    wobble_bands,
)

LOOK_SLOTS = 50
# The envelope has bins of 100 ms.
_BIN_SLOTS = 5
_N_BINS = 128
# Steps of 1% keep a shape within half a bin of the truth, from end to end.
_TEMPOS = np.arange(0.79, 1.13, 0.01)
# How long an echo takes to fall through the envelope's range.
_ECHOES_S = (0.15, 0.45)
# The envelope spans this many dB, below the level that a quarter of its bins exceed.
_RANGE_DB = 25.0
_TOP_SHARE = 0.75
_LOUD = 0.75
# A sound that is loud for more or less of the time than this is no pair of alarms.
_LOUD_SHARES = (0.28, 0.92)
# What a piezo horn is like while it is loud. See TonePattern.
_MIN_TONE_DB = 12.0
_MIN_LEAD_DB = 3.0
_MAX_WOBBLE_BANDS = 0.1
# The correlation with the best pair of shapes that starts an event. A horn whose pitch drifts is
# too uneven in a room for that, so a poor fit will do if its cycles repeat, or to prolong an event.
_GOOD_FIT = 0.82
_POOR_FIT = 0.7
# Each alarm's shape is chosen given the other's, by turns.
_N_TURNS = 4
# In slots: the lags at which single beeps repeat, and those at which a whole cycle does.
_BEEP_LAGS = (20, 120)
_CYCLE_LAGS = (155, 230)
# Rhythms are compared by the level's changes over 60 ms, which a drift in level hardly touches.
_CHANGE_SLOTS = 3
# They may repeat this much sooner or later than the level does.
_SLACK_SLOTS = 2
# Cycles repeat if their changes have this correlation.
_CYCLE_REPETITION = 0.55
# A tremolo's changes have this correlation at some lag from these slots to this share of a beep's.
_TREMOLO_REPETITION = 0.65
_SHORTEST_TREMOLO_SLOTS = 7
_LONGEST_TREMOLO_SHARE = 0.75
# Even beeps, as of a reversing truck, repeat from beep to beep, and hardly better over a cycle.
_EVEN_DB = 4.0
_LEAST_GAIN_OVER_CYCLE_DB = 0.8
# A sound that repeats this closely in less than a cycle is even, however well its cycles repeat.
_VERY_EVEN_DB = 2.5
# A peak is the highest level of a second, which no gap between beeps lowers.
_PEAK_BINS = 10
# Morse's peaks are all within this of each other, and now and then its letters nearly repeat.
# To count at all, the level of such a sound must differ this little over a cycle, on average. To
# count with a poor fit, its changes must have this correlation.
_ONE_LEVEL_DB = 1.5
_ONE_LEVEL_OVER_CYCLE_DB = 2.0
_ONE_LEVEL_CYCLE_REPETITION = 0.85
# Peaks are compared between these shares of them, which leaves out the pauses.
_PEAK_SHARES = (0.4, 0.9)
# An alarm's peaks rise as often as they fall, by this much in this many bins. A struck note's fall
# more often, by over this share of the time.
_FADE_DB = 0.5
_FADE_BINS = 5
_MAX_FADING_SHARE = 0.25
# A long note dips below this height too seldom.
_DIP = 0.6
_FEWEST_DIPS = 5
# Two alarms can merge into one too. But where it is within this of the top, its changes repeat with
# every beep, with this correlation.
_RIPPLE_RANGE_DB = 12.0
_MIN_RIPPLE_REPETITION = 0.35
# Loud noise may spoil the fit for this long without ending the event.
_PATIENCE_SLOTS = 350

# One pattern. It has the shapes from first_shape to before end_shape. From one beep to the next is
# beep_share of its cycle.
RULE = np.dtype(
    [(name, np.int64) for name in ("finding", "low_band", "high_band", "first_shape", "end_shape")]
    + [("beep_share", np.float64)]
)


class OverlapState(NamedTuple):
    """shapes is (shape, bin). Each can be shifted by less than its entry in cycle_bins."""

    rules: np.ndarray
    shapes: np.ndarray
    cycle_bins: np.ndarray


def _cycle_s(pattern: OverlapPattern) -> float:
    return pattern.count * (pattern.on_s + pattern.off_s) - pattern.off_s + pattern.pause_s


def _shape(pattern: OverlapPattern, tempo: float, echo_s: float, n_bins: int) -> np.ndarray:
    into_cycle_s = np.arange(n_bins * _BIN_SLOTS) * SLOT_S / tempo % _cycle_s(pattern)
    beep_period_s = pattern.on_s + pattern.off_s
    last_beep = np.minimum(into_cycle_s // beep_period_s, pattern.count - 1)
    since_beep_s = into_cycle_s - last_beep * beep_period_s - pattern.on_s
    height = np.clip(1 - since_beep_s / echo_s, 0, 1)
    return height.reshape(n_bins, _BIN_SLOTS).mean(axis=1)


@lru_cache(8)
def prepare_overlaps(
    patterns: tuple[tuple[int, OverlapPattern], ...], features: FeatureSpec
) -> OverlapState:
    """patterns come with the numbers of their findings. Nothing in it changes."""
    bin_s = _BIN_SLOTS * SLOT_S
    longest_s = max((_cycle_s(pattern) for _, pattern in patterns), default=0) * _TEMPOS[-1]
    n_bins = _N_BINS + round(longest_s / bin_s)
    rules = []
    shapes: list[np.ndarray] = []
    cycle_bins = []
    for finding, pattern in patterns:
        first_shape = len(shapes)
        for tempo in _TEMPOS:
            for echo_s in _ECHOES_S:
                shapes.append(_shape(pattern, tempo, echo_s, n_bins))
                cycle_bins.append(round(_cycle_s(pattern) * tempo / bin_s))
        bands = pattern.bands(features)
        beep_share = (pattern.on_s + pattern.off_s) / _cycle_s(pattern)
        rules.append((finding, bands[0], bands[-1], first_shape, len(shapes), beep_share))
    return OverlapState(
        rules=np.array(rules, RULE),
        shapes=np.array(shapes).reshape(len(shapes), n_bins),
        cycle_bins=np.array(cycle_bins, np.int64),
    )


@lean_kernel
def _has_tone(rule: Any, ring: np.ndarray, now: int) -> bool:
    """Whether there was one since the previous look."""
    for slot in range(now, now - LOOK_SLOTS, -2 * _BIN_SLOTS):
        power = ring[slot % N_SLOTS]
        if tone_db(power, loudest_band(power, rule.low_band, rule.high_band)) >= _MIN_TONE_DB:
            return True
    return False


@kernel
def _in_bins(ring: np.ndarray, first: int) -> np.ndarray:
    """Return power (bin, band), from this slot on."""
    bins = np.empty((_N_BINS, ring.shape[1]), np.float32)
    for number in range(_N_BINS):
        power = sum_of_slots(ring, first + number * _BIN_SLOTS, _BIN_SLOTS)
        for band in range(power.size):
            bins[number, band] = power[band]
    return bins


@kernel
def _levels_db(power: np.ndarray) -> np.ndarray:
    """Counted from the top of the envelope's range, and no lower than its bottom."""
    levels_db = np.empty(power.size)
    for i in range(power.size):
        levels_db[i] = decibels(power[i])
    top_db = quantile(levels_db, _TOP_SHARE)
    for i in range(power.size):
        levels_db[i] = max(levels_db[i] - top_db, -_RANGE_DB)
    return levels_db


@kernel
def _fine_levels_db(ring: np.ndarray, first: int, band: int) -> np.ndarray:
    """One for each slot, since a beep lasts no whole number of bins. Each is a mean of three."""
    power = np.empty(_N_BINS * _BIN_SLOTS, np.float32)
    for i in range(power.size):
        power[i] = ring[(first + i) % N_SLOTS, band]
    levels_db = _levels_db(power)
    fine_db = np.empty(levels_db.size - 2)
    for i in range(fine_db.size):
        fine_db[i] = (levels_db[i] + levels_db[i + 1] + levels_db[i + 2]) / 3
    return fine_db


@kernel
def _envelope(levels_db: np.ndarray) -> np.ndarray:
    envelope = np.empty(levels_db.size)
    for i in range(envelope.size):
        envelope[i] = min(1 + levels_db[i] / _RANGE_DB, 1)
    return envelope


@kernel
def _is_like_a_horn(
    rule: Any, bins: np.ndarray, band: int, loud: np.ndarray, lowest_rival: int
) -> bool:
    """loud holds the numbers of the loud bins."""
    if not _LOUD_SHARES[0] <= loud.size / _N_BINS <= _LOUD_SHARES[1]:
        return False
    tones_db = np.empty(loud.size)
    leads_db = np.empty(loud.size)
    pitch = np.empty(loud.size)
    for i in range(loud.size):
        power = bins[loud[i]]
        tones_db[i] = tone_db(power, band)
        leads_db[i] = lead_db(power, band, rule.low_band, rule.high_band, lowest_rival)
        pitch[i] = pitch_bands(power, band)
    return (
        quantile(tones_db, 0.5) >= _MIN_TONE_DB
        and quantile(leads_db, 0.5) >= _MIN_LEAD_DB
        and wobble_bands(pitch, 0.5) <= _MAX_WOBBLE_BANDS
    )


@lean_kernel
def _fit(envelope: np.ndarray, one: np.ndarray, other: np.ndarray) -> float:
    """The envelope's correlation with the louder of two shapes."""
    n = envelope.size
    sum_x = sum_y = sum_xx = sum_yy = sum_xy = 0.0
    for i in range(n):
        x = envelope[i]
        y = max(one[i], other[i])
        sum_x += x
        sum_y += y
        sum_xx += x * x
        sum_yy += y * y
        sum_xy += x * y
    variances = (n * sum_xx - sum_x * sum_x) * (n * sum_yy - sum_y * sum_y)
    return (n * sum_xy - sum_x * sum_y) / np.sqrt(max(variances, LEAST_ENERGY))


@lean_kernel
def _best_lag(fine_db: np.ndarray, lags: tuple[int, int]) -> tuple[int, float]:
    """The lag at which the level differs least from itself, and its mean difference there."""
    best_lag = 0
    least_db = np.inf
    for lag in range(lags[0], lags[1]):
        difference_db = 0.0
        for i in range(lag, fine_db.size):
            difference_db += abs(fine_db[i] - fine_db[i - lag])
        difference_db /= fine_db.size - lag
        if difference_db < least_db:
            best_lag = lag
            least_db = difference_db
    return best_lag, least_db


@lean_kernel
def _is_even(fine_db: np.ndarray, over_cycle_db: float) -> bool:
    _, over_beeps_db = _best_lag(fine_db, _BEEP_LAGS)
    if over_beeps_db < _VERY_EVEN_DB:
        return True
    return over_beeps_db < _EVEN_DB and over_beeps_db - over_cycle_db < _LEAST_GAIN_OVER_CYCLE_DB


@kernel
def _peaks_db(levels_db: np.ndarray) -> np.ndarray:
    peaks_db = np.empty(_N_BINS - _PEAK_BINS + 1)
    for i in range(peaks_db.size):
        peaks_db[i] = -np.inf
        for level_db in levels_db[i : i + _PEAK_BINS]:
            peaks_db[i] = max(peaks_db[i], level_db)
    return peaks_db


@lean_kernel
def _repetition(fine_db: np.ndarray, shortest: int, longest: int, floor_db: float) -> float:
    """The best correlation of the level's changes with themselves, over this range of lags.

    Changes that reach down to floor_db are left out.
    """
    best = -1.0
    for lag in range(shortest, longest + 1):
        product = 0.0
        late_energy = early_energy = LEAST_ENERGY
        for i in range(lag + _CHANGE_SLOTS, fine_db.size):
            before = i - _CHANGE_SLOTS
            lowest_db = min(fine_db[i], fine_db[before], fine_db[i - lag], fine_db[before - lag])
            if lowest_db > floor_db:
                late = fine_db[i] - fine_db[before]
                early = fine_db[i - lag] - fine_db[before - lag]
                product += late * early
                late_energy += late * late
                early_energy += early * early
        best = max(best, product / np.sqrt(late_energy * early_energy))
    return best


@kernel
def _is_struck(peaks_db: np.ndarray) -> bool:
    return fading_share(changes_over(peaks_db, _FADE_BINS), _FADE_DB) > _MAX_FADING_SHARE


@lean_kernel
def _is_one_long_note(envelope: np.ndarray, fine_db: np.ndarray, beep_lag: int) -> bool:
    n_dips = 0
    for i in range(1, _N_BINS):
        n_dips += envelope[i] < _DIP <= envelope[i - 1]
    if n_dips >= _FEWEST_DIPS:
        return False
    shortest = beep_lag - _SLACK_SLOTS
    longest = beep_lag + _SLACK_SLOTS
    return _repetition(fine_db, shortest, longest, -_RIPPLE_RANGE_DB) < _MIN_RIPPLE_REPETITION


@kernel
def _fit_to_start(
    rule: Any, peaks_db: np.ndarray, fine_db: np.ndarray, cycle_lag: int, over_cycle_db: float
) -> float:
    """The fit that is needed. It is infinite for Morse and for a tremolo."""
    spread_db = quantile(peaks_db, _PEAK_SHARES[1]) - quantile(peaks_db, _PEAK_SHARES[0])
    is_at_one_level = spread_db < _ONE_LEVEL_DB
    if is_at_one_level and over_cycle_db > _ONE_LEVEL_OVER_CYCLE_DB:
        return np.inf
    longest_tremolo = int(_LONGEST_TREMOLO_SHARE * rule.beep_share * cycle_lag)
    tremolo = _repetition(fine_db, _SHORTEST_TREMOLO_SLOTS, longest_tremolo, -np.inf)
    if tremolo >= _TREMOLO_REPETITION:
        return np.inf
    cycles = _repetition(fine_db, cycle_lag - _SLACK_SLOTS, cycle_lag + _SLACK_SLOTS, -np.inf)
    least_repetition = _ONE_LEVEL_CYCLE_REPETITION if is_at_one_level else _CYCLE_REPETITION
    return _POOR_FIT if cycles >= least_repetition else _GOOD_FIT


@kernel
def _best_fit(state: OverlapState, rule: Any, envelope: np.ndarray) -> float:
    best_fit = -1.0
    latest = np.zeros(_N_BINS)
    for _ in range(_N_TURNS):
        other = latest
        best_fit = -1.0
        for number in range(rule.first_shape, rule.end_shape):
            for shift in range(state.cycle_bins[number]):
                shape = state.shapes[number, shift:]
                fit = _fit(envelope, shape, other)
                if fit > best_fit:
                    best_fit = fit
                    latest = shape
    return best_fit


@kernel
def look_for_overlaps(
    state: OverlapState, history: History, findings: np.ndarray, stream: int, now: int
) -> None:
    """Call it every LOOK_SLOTS. findings are this stream's."""
    ring = history.power[stream]
    frames = history.slot_frames
    first = now - _N_BINS * _BIN_SLOTS + 1
    for number in range(state.rules.size):
        rule = state.rules[number]
        if not _has_tone(rule, ring, now):
            continue
        bins = _in_bins(ring, first)
        whole = sum_of_slots(ring, first, _N_BINS * _BIN_SLOTS)
        band = loudest_band(whole, rule.low_band, rule.high_band)
        levels_db = _levels_db(bins[:, band])
        envelope = _envelope(levels_db)
        loud = places_reaching(envelope, _LOUD)
        if not _is_like_a_horn(rule, bins, band, loud, history.lowest_rival):
            continue
        peaks_db = _peaks_db(levels_db)
        fine_db = _fine_levels_db(ring, first, band)
        cycle_lag, over_cycle_db = _best_lag(fine_db, _CYCLE_LAGS)
        if (
            _is_even(fine_db, over_cycle_db)
            or _is_struck(peaks_db)
            or _is_one_long_note(envelope, fine_db, round(rule.beep_share * cycle_lag))
        ):
            continue
        finding = findings[rule.finding]
        if holds(finding, now * frames):
            least_fit = _POOR_FIT
        else:
            least_fit = _fit_to_start(rule, peaks_db, fine_db, cycle_lag, over_cycle_db)
        if np.isfinite(least_fit) and _best_fit(state, rule, envelope) >= least_fit:
            onset = (first - 1 + loud[0] * _BIN_SLOTS) * frames
            offset = (first - 1 + (loud[-1] + 1) * _BIN_SLOTS) * frames
            prolong(finding, onset, offset, (now + _PATIENCE_SLOTS) * frames, now * frames)
