"""Finds the chirp of a flat battery, which comes like clockwork. Times are in slots.

Three like chirps at equal intervals confirm it. If two are distinct, other sounds may cover the
remaining one: it is enough that its band peaked at just the right time, and about the right level.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ...kernels.cache import inline_kernel, kernel, lean_kernel
from ...model.features import FeatureSpec
from ...model.patterns import N_SLOTS, SLOT_S, ChirpPattern
from ..decoder import LONG_AGO
from ..spectrum import decibels
from .findings import holds, prolong
from .history import LEAST_POWER, History, loudest_band, pitch_bands, sum_of_slots, tone_db

# A chirp is the loudest slot for this long on each side, so it is judged this much later.
_ALONE_SLOTS = 25
# Only slots with a tone of this many dB count.
_TONAL_DB = 6.0
# It began less than this long before its peak, and by then its power had risen this many times.
# In a large room, the echo goes on building up for about 0.15 s after the chirp itself has stopped.
_RISE_SLOTS = 13
_RISE = 10.0
# From this long after the peak, even an echo has fallen to this share of its power.
_FALL_SLOTS = 14
_FALL = 0.1
# Its pitch and level are measured over this many slots on each side of the peak.
_BODY_SLOTS = 2
# A faint chirp cannot confirm the pattern, but it can show that like chirps come at other times.
_FAINT_TONE_DB = 4.0
_CLEAR_TONE_DB = 6.0
# One sounder, heard from one place, repeats itself within these limits.
_LIKE_PITCH_BANDS = 0.15
_LIKE_LEVEL_DB = 5.0
_JITTER_SLOTS = 12
# Clinks are less pure than this, and come at every pitch, so such a chirp must match more closely.
_PURE_TONE_DB = 16.0
_SAME_PITCH_BANDS = 0.05
# Chirps of this tone are distinct: two of them can vouch for a covered one.
_DISTINCT_TONE_DB = 15.0
# A covered chirp peaks this near its time, from this far below its level to this far above, and
# this much higher than some slots before. With wider limits, clatter would often pass for one.
_COVERED_JITTER_SLOTS = 3
_COVERED_LEVELS_DB = (-2.0, 10.0)
_COVERED_RISE_DB = 3.0
_COVERED_RISE_SLOTS = 6
# A like chirp within this many periods must keep to the beat too.
_REMEMBERED_PERIODS = 5
_N_REMEMBERED = 128
# The event ends when three chirps in a row have been missed.
_PATIENCE_PERIODS = 3.5

# One pattern: the fields of ChirpPattern in bands and slots.
RULE = np.dtype(
    [(name, np.int64) for name in ("finding", "low_band", "high_band", "min_period", "max_period")]
)
CHIRP = np.dtype(
    [("slot", np.int64), ("band", np.int64)]
    + [(name, np.float64) for name in ("pitch", "level_db", "tone_db")]
)
# The chirp that would follow the latest two distinct ones.
AWAITED = np.dtype(
    [(name, np.int64) for name in ("slot", "band", "period")] + [("level_db", np.float64)]
)


class ChirpState(NamedTuple):
    """chirps (stream, pattern, chirp) holds the latest, newest first. awaited is (stream, pattern).

    power (stream, pattern, slot, band) is a ring that is two periods long. Its bands count from the
    pattern's lowest. All three are carried forward.
    """

    rules: np.ndarray
    chirps: np.ndarray
    awaited: np.ndarray
    power: np.ndarray

    def reset(self) -> None:
        self.chirps[:] = LONG_AGO
        self.awaited[:] = LONG_AGO
        self.power.fill(LEAST_POWER)


def prepare_chirps(
    patterns: Sequence[tuple[int, ChirpPattern]], features: FeatureSpec, n_streams: int
) -> ChirpState:
    """patterns come with the numbers of their findings."""
    rules = []
    for finding, pattern in patterns:
        bands = pattern.bands(features)
        periods = round(pattern.min_period_s / SLOT_S), round(pattern.max_period_s / SLOT_S)
        rules.append((finding, bands[0], bands[-1], *periods))
    table = np.array(rules, RULE)
    n_slots = 2 * (table["max_period"].max(initial=0) + _ALONE_SLOTS)
    n_bands = (table["high_band"] + 1 - table["low_band"]).max(initial=0)
    return ChirpState(
        rules=table,
        chirps=np.empty((n_streams, len(patterns), _N_REMEMBERED), CHIRP),
        awaited=np.empty((n_streams, len(patterns)), AWAITED),
        power=np.empty((n_streams, len(patterns), n_slots, n_bands), np.float32),
    )


@lean_kernel
def _tonal_power(ring: np.ndarray, slot: int, band: int) -> float:
    """Nothing unless the band holds a tone, so that a clatter beside a chirp does not hide it."""
    power = ring[slot % N_SLOTS]
    return power[band] if tone_db(power, band) >= _TONAL_DB else 0.0


@lean_kernel
def _is_brief_and_alone(ring: np.ndarray, slot: int, band: int) -> bool:
    peak = _tonal_power(ring, slot, band)
    before = after = 0.0
    for distance in range(1, _ALONE_SLOTS + 1):
        earlier = _tonal_power(ring, slot - distance, band)
        later = _tonal_power(ring, slot + distance, band)
        if earlier >= peak or later > peak:
            return False
        if distance >= _RISE_SLOTS:
            before += earlier / (_ALONE_SLOTS + 1 - _RISE_SLOTS)
        if distance >= _FALL_SLOTS:
            after += later / (_ALONE_SLOTS + 1 - _FALL_SLOTS)
    return peak >= _RISE * before and after <= _FALL * peak


@kernel
def _note_chirp(chirps: np.ndarray, ring: np.ndarray, slot: int, band: int) -> bool:
    """Put what peaks at this slot and band first in chirps, if it is tonal. Return whether."""
    body = sum_of_slots(ring, slot - _BODY_SLOTS, 2 * _BODY_SLOTS + 1)
    tone = tone_db(body, band)
    level_db = decibels(body[band])
    # Two bands that share a tone may each have a peak.
    is_same_sound = (
        slot - chirps[0].slot <= _RISE_SLOTS and level_db < chirps[0].level_db + _LIKE_LEVEL_DB
    )
    if tone < _FAINT_TONE_DB or is_same_sound:
        return False
    for i in range(chirps.size - 1, 0, -1):
        chirps[i] = chirps[i - 1]
    chirps[0].slot = slot
    chirps[0].band = band
    chirps[0].pitch = pitch_bands(body, band)
    chirps[0].level_db = level_db
    chirps[0].tone_db = tone
    return True


@lean_kernel
def _previous_like(chirps: np.ndarray, number: int) -> int:
    """The next chirp after this number that is like the newest, or -1."""
    for older in range(number + 1, chirps.size):
        is_pure = chirps[older].tone_db >= _PURE_TONE_DB
        tolerance = _LIKE_PITCH_BANDS if is_pure else _SAME_PITCH_BANDS
        is_same_pitch = abs(chirps[older].pitch - chirps[0].pitch) <= tolerance
        if is_same_pitch and abs(chirps[older].level_db - chirps[0].level_db) <= _LIKE_LEVEL_DB:
            return older
    return -1


@lean_kernel
def _previous_distinct(chirps: np.ndarray, number: int) -> int:
    """As _previous_like, but it passes over clinks that happen to match."""
    older = _previous_like(chirps, number)
    while older > 0 and chirps[older].tone_db < _DISTINCT_TONE_DB:
        older = _previous_like(chirps, older)
    return older


@lean_kernel
def _is_on_the_beat(interval: int, period: float) -> bool:
    n_periods = max(1, round(interval / period))
    return abs(interval - n_periods * period) <= n_periods * _JITTER_SLOTS


@lean_kernel
def _period(rule: Any, chirps: np.ndarray, is_held: bool) -> int:
    """The period that the newest chirp confirms, or 0. Once it is held, chirps may be missed."""
    second = _previous_like(chirps, 0)
    third = _previous_like(chirps, second) if second > 0 else -1
    if third < 0:
        return 0
    late = chirps[0].slot - chirps[second].slot
    early = chirps[second].slot - chirps[third].slot
    period = min(early, late)
    if not rule.min_period <= period <= rule.max_period:
        return 0
    if is_held:
        return period if _is_on_the_beat(max(early, late), period) else 0

    least_tone_db = min(chirps[0].tone_db, chirps[second].tone_db, chirps[third].tone_db)
    if abs(late - early) > _JITTER_SLOTS or least_tone_db < _CLEAR_TONE_DB:
        return 0
    fourth = _previous_like(chirps, third)
    if fourth > 0:
        earlier = chirps[third].slot - chirps[fourth].slot
        if earlier <= _REMEMBERED_PERIODS * period and not _is_on_the_beat(earlier, period):
            return 0
    return period


@lean_kernel
def _body_db(power: np.ndarray, slot: int, band: int) -> float:
    body = 0.0
    for near in range(slot - _BODY_SLOTS, slot + _BODY_SLOTS + 1):
        body += power[near % len(power), band]
    return decibels(body)


@lean_kernel
def _has_peak(power: np.ndarray, slot: int, band: int, level_db: float) -> bool:
    """Whether a chirp of this level may have sounded at slot, under other sounds."""
    for near in range(slot - _COVERED_JITTER_SLOTS, slot + _COVERED_JITTER_SLOTS + 1):
        peak_db = _body_db(power, near, band)
        if (
            _COVERED_LEVELS_DB[0] <= peak_db - level_db <= _COVERED_LEVELS_DB[1]
            and peak_db >= max(_body_db(power, near - 1, band), _body_db(power, near + 1, band))
            and peak_db >= _body_db(power, near - _COVERED_RISE_SLOTS, band) + _COVERED_RISE_DB
        ):
            return True
    return False


@lean_kernel
def _may_be_the_period(rule: Any, chirps: np.ndarray, second: int, period: int) -> bool:
    """Whether it is in range, and the distinct chirps before the second keep to it."""
    if not rule.min_period <= period <= rule.max_period:
        return False
    older = _previous_distinct(chirps, second)
    while older > 0:
        interval = chirps[second].slot - chirps[older].slot
        if interval <= _REMEMBERED_PERIODS * period and not _is_on_the_beat(interval, period):
            return False
        older = _previous_distinct(chirps, older)
    return True


@lean_kernel
def _period_of_a_pair(rule: Any, chirps: np.ndarray, awaited: Any, power: np.ndarray) -> int:
    """The period that two distinct chirps confirm, with a covered one between or before them, or 0.

    If they confirm none, one may still come after them, and is awaited.
    """
    newest = chirps[0]
    second = _previous_distinct(chirps, 0)
    if second < 0 or newest.tone_db < _DISTINCT_TONE_DB:
        return 0
    band = newest.band - rule.low_band
    interval = newest.slot - chirps[second].slot
    half = interval // 2
    may_be_half = _may_be_the_period(rule, chirps, second, half)
    if may_be_half and _has_peak(power, newest.slot - half, band, newest.level_db):
        return half
    if not _may_be_the_period(rule, chirps, second, interval):
        return 0
    if _has_peak(power, newest.slot - 2 * interval, band, newest.level_db):
        return interval
    awaited.slot = newest.slot + interval
    awaited.band = band
    awaited.period = interval
    awaited.level_db = newest.level_db
    return 0


@inline_kernel
def _hears_a_chirp(rule: Any, chirps: np.ndarray, ring: np.ndarray, slot: int) -> bool:
    """If so, it is put first in chirps."""
    band = loudest_band(ring[slot % N_SLOTS], rule.low_band, rule.high_band)
    # This alone turns nearly every slot away.
    if ring[slot % N_SLOTS, band] < _RISE * ring[(slot - _RISE_SLOTS) % N_SLOTS, band]:
        return False
    return _is_brief_and_alone(ring, slot, band) and _note_chirp(chirps, ring, slot, band)


@inline_kernel
def look_for_chirps(
    state: ChirpState, history: History, findings: np.ndarray, stream: int, now: int
) -> None:
    """Call it at every slot. findings are this stream's."""
    ring = history.power[stream]
    frames = history.slot_frames
    slot = now - _ALONE_SLOTS
    for number in range(state.rules.size):
        rule = state.rules[number]
        chirps = state.chirps[stream, number]
        awaited = state.awaited[stream, number]
        power = state.power[stream, number]
        newest = ring[now % N_SLOTS, rule.low_band : rule.high_band + 1]
        kept = power[now % len(power)]
        for band in range(newest.size):
            kept[band] = newest[band]

        finding = findings[rule.finding]
        is_held = holds(finding, now * frames)
        period = 0
        if _hears_a_chirp(rule, chirps, ring, slot):
            period = _period(rule, chirps, is_held)
            if not (period or is_held):
                period = _period_of_a_pair(rule, chirps, awaited, power)
        if slot == awaited.slot and _has_peak(power, slot, awaited.band, awaited.level_db):
            period = awaited.period
        if period:
            onset = (slot - _BODY_SLOTS - 1) * frames
            offset = (slot + _BODY_SLOTS) * frames
            expires = (slot + round(_PATIENCE_PERIODS * period)) * frames
            prolong(finding, onset, offset, expires, now * frames)
