"""Finds tones that go on without a pause: steady, pulsing or sweeping. Times are in slots."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ...kernels.cache import kernel, lean_kernel
from ...model.features import FeatureSpec
from ...model.patterns import N_SLOTS, SLOT_S, TonePattern
from ..decoder import LONG_AGO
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
    tone_db,
    wobble_bands,
)

# Every half second, the last three seconds are judged.
LOOK_SLOTS = 25
_WINDOW_SLOTS = 150
# Other sounds may spoil the looks of this long without breaking a run of good ones.
_LAPSE_SLOTS = 100
# An event outlasts other sounds that hide its tone for up to 3 s.
_PATIENCE_SLOTS = 150
# A slot is tonal at this many dB, or at its pattern's limit if that is lower. A tone that sounds
# on fills this share of every look's slots.
_TONAL_DB = 8.0
_TONAL_SHARE = 0.3
# A tone has stopped once it is this far below the level at which it was found.
_FADED_DB = 15.0
# A slot is loud within this many dB of the top level, which leaves out the loudest tenth.
_LOUD_DB = 14.0
_TOP_SHARE = 0.9
# Clocks pause between groups of beeps for longer than this.
_LONGEST_GAP_SLOTS = 12
# This share of the loud slots lies within the wobble of the middle pitch.
_WOBBLE_SHARE = 0.75
# Flutter and repetition are measured on changes over 60 ms, since an echo makes the level drift.
_CHANGE_SLOTS = 3
_CHANGE_RANGE_DB = 20.0
_SHORTEST_PERIOD_SLOTS = 7
_LONGEST_PERIOD_SLOTS = 60
# A clock's groups repeat better than its beeps do. An alarm's pulses come within this share.
_SHARE_OF_BEST_REPETITION = 0.8
# A smaller change than this is neither a rise nor a fall.
_FADE_DB = 1.0

# One pattern: the fields of TonePattern in bands and slots. A max_period of 0 asks for no period.
RULE = np.dtype(
    [(name, np.int64) for name in ("finding", "low_band", "high_band", "min_slots")]
    + [(name, np.int64) for name in ("min_period", "max_period")]
    + [(name, np.float64) for name in ("min_tone_db", "min_lead_db", "min_dbfs", "min_flutter_db")]
    + [(name, np.float64) for name in ("min_wobble", "max_wobble", "min_repetition")]
    + [(name, np.float64) for name in ("min_loud_share", "max_droop_db", "max_fading_share")]
)
# The latest run of good looks, and the tone's top level at the last of them.
RUN = np.dtype([("onset", np.int64), ("last_good", np.int64), ("level_db", np.float64)])


class ToneState(NamedTuple):
    """runs (stream, pattern) is carried forward."""

    rules: np.ndarray
    runs: np.ndarray

    def reset(self) -> None:
        self.runs[:] = LONG_AGO


class _Peaks(NamedTuple):
    """The loudest band of a pattern's range, at each slot of a window."""

    level_db: np.ndarray
    tone_db: np.ndarray
    lead_db: np.ndarray
    pitch: np.ndarray


def prepare_tones(
    patterns: Sequence[tuple[int, TonePattern]], features: FeatureSpec, n_streams: int
) -> ToneState:
    """patterns come with the numbers of their findings."""
    rules = np.zeros(len(patterns), RULE)
    for rule, (finding, pattern) in zip(rules, patterns, strict=True):
        bands = pattern.bands(features)
        rule["finding"] = finding
        rule["low_band"] = bands[0]
        rule["high_band"] = bands[-1]
        rule["min_slots"] = round(pattern.min_s / SLOT_S)
        rule["min_period"] = round(pattern.min_period_s / SLOT_S)
        rule["max_period"] = round((pattern.max_period_s or 0) / SLOT_S)
        rule["min_tone_db"] = pattern.min_tone_db
        rule["min_lead_db"] = pattern.min_lead_db
        rule["min_dbfs"] = pattern.min_dbfs
        rule["min_flutter_db"] = pattern.min_flutter_db
        rule["min_loud_share"] = pattern.min_loud_share
        rule["max_droop_db"] = pattern.max_droop_db
        rule["max_fading_share"] = pattern.max_fading_share
        rule["min_wobble"] = pattern.min_wobble_bands
        rule["max_wobble"] = pattern.max_wobble_bands
        rule["min_repetition"] = pattern.min_repetition
    return ToneState(rules, np.empty((n_streams, len(patterns)), RUN))


@lean_kernel
def _last_heard(rule: Any, ring: np.ndarray, least_db: float, now: int) -> int:
    """The last slot since the previous look with a tone of least_db, or 0 if too few had one."""
    n_tonal = last = 0
    tonal_db = min(_TONAL_DB, rule.min_tone_db)
    for slot in range(now - LOOK_SLOTS + 1, now + 1):
        power = ring[slot % N_SLOTS]
        band = loudest_band(power, rule.low_band, rule.high_band)
        if tone_db(power, band) >= tonal_db and decibels(power[band]) >= least_db:
            n_tonal += 1
            last = slot
        elif n_tonal + now - slot < _TONAL_SHARE * LOOK_SLOTS:
            return 0
    return last


@kernel
def _measure_peaks(rule: Any, ring: np.ndarray, lowest_rival: int, first: int) -> _Peaks:
    rows = np.empty((4, _WINDOW_SLOTS))
    peaks = _Peaks(rows[0], rows[1], rows[2], rows[3])
    for i in range(_WINDOW_SLOTS):
        power = ring[(first + i) % N_SLOTS]
        band = loudest_band(power, rule.low_band, rule.high_band)
        peaks.level_db[i] = decibels(power[band])
        peaks.tone_db[i] = tone_db(power, band)
        peaks.lead_db[i] = lead_db(power, band, rule.low_band, rule.high_band, lowest_rival)
        peaks.pitch[i] = pitch_bands(power, band)
    return peaks


@lean_kernel
def _is_unbroken(rule: Any, loud: np.ndarray) -> bool:
    """loud holds the numbers of the window's loud slots."""
    previous = -1
    for slot in loud:
        if slot - previous - 1 > _LONGEST_GAP_SLOTS:
            return False
        previous = slot
    ends_in_a_gap = _WINDOW_SLOTS - previous - 1 > _LONGEST_GAP_SLOTS
    return not ends_in_a_gap and loud.size >= rule.min_loud_share * _WINDOW_SLOTS


@kernel
def _take(values: np.ndarray, places: np.ndarray) -> np.ndarray:
    """As values[places], which takes long to compile."""
    taken = np.empty(places.size)
    for i in range(places.size):
        taken[i] = values[places[i]]
    return taken


@kernel
def _is_like_the_tone(rule: Any, peaks: _Peaks, loud: np.ndarray) -> bool:
    third = loud.size // 3
    early_db = late_db = flutter_db = 0.0
    for slot in loud[:third]:
        early_db += peaks.level_db[slot] / third
    for slot in loud[loud.size - third :]:
        late_db += peaks.level_db[slot] / third
    changes_db = changes_over(peaks.level_db, _CHANGE_SLOTS)
    for change_db in changes_db:
        flutter_db += abs(change_db) / changes_db.size
    wobble = wobble_bands(_take(peaks.pitch, loud), _WOBBLE_SHARE)
    return (
        early_db - late_db <= rule.max_droop_db
        and rule.min_wobble <= wobble <= rule.max_wobble
        and flutter_db >= rule.min_flutter_db
        and fading_share(changes_db, _FADE_DB) <= rule.max_fading_share
        and quantile(_take(peaks.tone_db, loud), 0.5) >= rule.min_tone_db
        and quantile(_take(peaks.lead_db, loud), 0.5) >= rule.min_lead_db
    )


@lean_kernel
def _correlation(changes: np.ndarray, half_slots: int) -> float:
    """Of changes (slot, band) with themselves, at this lag. Periods are seldom whole slots."""
    shorter = half_slots // 2
    longer = half_slots - shorter
    product = 0.0
    late_energy = early_energy = LEAST_ENERGY
    for slot in range(longer, len(changes)):
        for band in range(changes.shape[1]):
            late = changes[slot, band]
            early = changes[slot - shorter, band] + changes[slot - longer, band]
            product += late * early
            late_energy += late * late
            early_energy += early * early
    return product / np.sqrt(late_energy * early_energy)


@kernel
def _changes_db(rule: Any, ring: np.ndarray, top_db: float, first: int) -> np.ndarray:
    """Return (slot, band) for the window that starts at first, and the pattern's bands."""
    floor_db = top_db - _CHANGE_RANGE_DB
    n_bands = rule.high_band + 1 - rule.low_band
    changes = np.empty((_WINDOW_SLOTS - _CHANGE_SLOTS, n_bands))
    for i in range(len(changes)):
        before = ring[(first + i) % N_SLOTS, rule.low_band :]
        after = ring[(first + i + _CHANGE_SLOTS) % N_SLOTS, rule.low_band :]
        for band in range(n_bands):
            before_db = max(decibels(before[band]), floor_db)
            changes[i, band] = max(decibels(after[band]), floor_db) - before_db
    return changes


@lean_kernel
def _repeats(rule: Any, changes: np.ndarray) -> bool:
    """Whether the tone's period is in the pattern's range."""
    best = best_in_range = best_too_soon = 0.0
    has_differed = False
    for half_slots in range(2 * _CHANGE_SLOTS, 2 * _LONGEST_PERIOD_SLOTS + 1):
        correlation = _correlation(changes, half_slots)
        # A slow glide is like itself at every short lag, but does not repeat.
        has_differed = has_differed or correlation < 0
        if not has_differed:
            continue
        if half_slots < 2 * rule.min_period:
            best_too_soon = max(best_too_soon, correlation)
        elif half_slots >= 2 * _SHORTEST_PERIOD_SLOTS:
            best = max(best, correlation)
            if half_slots <= 2 * rule.max_period:
                best_in_range = best
    # What repeats too soon does so again at multiples of that lag, which may be in range.
    if best_too_soon >= _SHARE_OF_BEST_REPETITION * best_in_range > 0:
        return False
    return best_in_range >= max(rule.min_repetition, _SHARE_OF_BEST_REPETITION * best)


@kernel
def _judge_window(rule: Any, run: Any, history: History, stream: int, now: int) -> None:
    """If the window that ends now holds the tone, start or prolong the run of good looks."""
    ring = history.power[stream]
    first = now - _WINDOW_SLOTS + 1
    peaks = _measure_peaks(rule, ring, history.lowest_rival, first)
    top_db = quantile(peaks.level_db, _TOP_SHARE)
    loud = places_reaching(peaks.level_db, top_db - _LOUD_DB)
    if top_db - history.full_scale_db < rule.min_dbfs or not _is_unbroken(rule, loud):
        return
    if not _is_like_the_tone(rule, peaks, loud):
        return
    if rule.max_period and not _repeats(rule, _changes_db(rule, ring, top_db, first)):
        return
    if now - run.last_good > _LAPSE_SLOTS:
        run.onset = _trace_back(rule, ring, top_db - _LOUD_DB, first + loud[0])
    run.last_good = now
    run.level_db = top_db


@lean_kernel
def _trace_back(rule: Any, ring: np.ndarray, least_db: float, loud_slot: int) -> int:
    """When a tone began that was loud at loud_slot, if that was since the previous look."""
    for slot in range(loud_slot - 1, loud_slot - LOOK_SLOTS - 1, -1):
        power = ring[slot % N_SLOTS]
        if decibels(power[loudest_band(power, rule.low_band, rule.high_band)]) < least_db:
            return slot
    return loud_slot - LOOK_SLOTS - 1


@lean_kernel
def look_for_tones(
    state: ToneState, history: History, findings: np.ndarray, stream: int, now: int
) -> None:
    """Call it every LOOK_SLOTS. findings are this stream's."""
    frames = history.slot_frames
    for number in range(state.rules.size):
        rule = state.rules[number]
        run = state.runs[stream, number]
        finding = findings[rule.finding]
        is_held = holds(finding, now * frames)
        least_db = run.level_db - _FADED_DB if is_held else -np.inf
        last_heard = _last_heard(rule, history.power[stream], least_db, now)
        if not last_heard:
            continue
        if not is_held:
            _judge_window(rule, run, history, stream, now)
        if is_held or (run.last_good == now and now - run.onset >= rule.min_slots):
            expires = (now + _PATIENCE_SLOTS) * frames
            prolong(finding, run.onset * frames, last_heard * frames, expires, now * frames)
