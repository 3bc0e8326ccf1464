"""Finds two alarms that sound out of step at one pitch, so that neither has clean gaps.

The last 12.8 s of the loudest band make an envelope, from 0 (quiet) to 1 (loud). Each alarm is
one of many *shapes*: the pattern at some tempo, with some echo, shifted in time. The pair of
shapes that together fit the envelope best must fit it well.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ...kernels.cache import kernel
from ...model.features import FeatureSpec
from ...model.patterns import N_SLOTS, SLOT_S, OverlapPattern
from ..spectrum import decibels
from .findings import holds, prolong
from .history import History, lead_db, loudest_band, pitch_bands, quantile, tone_db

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
# The correlation that starts an event, and that which prolongs one.
_FIT_TO_START = 0.82
_FIT_TO_HOLD = 0.7
# Each alarm's shape is chosen given the other's, by turns.
_N_TURNS = 4
# Even beeps, as of a reversing truck, fit two alarms too. But they repeat well within a few bins,
# and hardly better over a whole cycle.
_BEEP_LAGS = (4, 24)
_CYCLE_LAGS = (30, 48)
_EVEN_REPETITION = 0.8
_LEAST_GAIN_OVER_CYCLE = 0.06
# So does a long note that is played again and again, but it dips below this height too seldom.
_DIP = 0.6
_FEWEST_DIPS = 5
# Loud noise may spoil the fit for this long without ending the event.
_PATIENCE_SLOTS = 350

# One pattern. It has the shapes from first_shape to before end_shape.
RULE = np.dtype(
    [(name, np.int64) for name in ("finding", "low_band", "high_band", "first_shape", "end_shape")]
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


def prepare_overlaps(
    patterns: Sequence[tuple[int, OverlapPattern]], features: FeatureSpec
) -> OverlapState:
    """patterns come with the numbers of their findings."""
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
        rules.append((finding, bands[0], bands[-1], first_shape, len(shapes)))
    return OverlapState(
        rules=np.array(rules, RULE),
        shapes=np.array(shapes).reshape(len(shapes), n_bins),
        cycle_bins=np.array(cycle_bins, np.int64),
    )


@kernel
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
    bins = np.zeros((_N_BINS, ring.shape[1]), np.float32)
    for i in range(_N_BINS * _BIN_SLOTS):
        for band in range(ring.shape[1]):
            bins[i // _BIN_SLOTS, band] += ring[(first + i) % N_SLOTS, band]
    return bins


@kernel
def _envelope(bins: np.ndarray, band: int) -> np.ndarray:
    envelope = np.empty(_N_BINS)
    for i in range(_N_BINS):
        envelope[i] = decibels(bins[i, band])
    top_db = quantile(envelope, _TOP_SHARE)
    for i in range(_N_BINS):
        envelope[i] = min(max(1 + (envelope[i] - top_db) / _RANGE_DB, 0), 1)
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
    wobble = quantile(np.abs(pitch - quantile(pitch, 0.5)), 0.5)
    return (
        quantile(tones_db, 0.5) >= _MIN_TONE_DB
        and quantile(leads_db, 0.5) >= _MIN_LEAD_DB
        and wobble <= _MAX_WOBBLE_BANDS
    )


@kernel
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
    return (n * sum_xy - sum_x * sum_y) / np.sqrt(max(variances, 1e-9))


@kernel
def _repetition(envelope: np.ndarray, lags: tuple[int, int]) -> float:
    """The envelope's best correlation with itself, at whole and half lags in this range."""
    halfway = (envelope[:-1] + envelope[1:]) / 2
    best = -1.0
    for lag in range(lags[0], lags[1]):
        later = envelope[lag:]
        best = max(best, _fit(later, envelope, envelope), _fit(later, halfway, halfway))
    return best


@kernel
def _is_too_even(envelope: np.ndarray) -> bool:
    n_dips = 0
    for i in range(1, _N_BINS):
        n_dips += envelope[i] < _DIP <= envelope[i - 1]
    if n_dips < _FEWEST_DIPS:
        return True
    over_beeps = _repetition(envelope, _BEEP_LAGS)
    gain = _repetition(envelope, _CYCLE_LAGS) - over_beeps
    return over_beeps >= _EVEN_REPETITION and gain < _LEAST_GAIN_OVER_CYCLE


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
        band = loudest_band(bins.sum(axis=0), rule.low_band, rule.high_band)
        envelope = _envelope(bins, band)
        loud = np.nonzero(envelope >= _LOUD)[0]
        if not _is_like_a_horn(rule, bins, band, loud, history.lowest_rival):
            continue
        if _is_too_even(envelope):
            continue
        finding = findings[rule.finding]
        least_fit = _FIT_TO_HOLD if holds(finding, now * frames) else _FIT_TO_START
        if _best_fit(state, rule, envelope) >= least_fit:
            onset = (first - 1 + loud[0] * _BIN_SLOTS) * frames
            offset = (first - 1 + (loud[-1] + 1) * _BIN_SLOTS) * frames
            prolong(finding, onset, offset, (now + _PATIENCE_SLOTS) * frames, now * frames)
