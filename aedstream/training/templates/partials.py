"""Picks out the peaks of a take that belong to its sound, and judges whether its pitch is fixed."""

import numpy as np
from scipy import ndimage

from ...detector.templates.peaks import PEAK
from ...labels.energy import find_spans, hop_power
from ...model.templates import (
    BAND_WIDTH,
    LOWEST_HZ,
    MAX_STEPS,
    N_BANDS,
    RATE_HZ,
    STEP_SAMPLES,
    WINDOW_SAMPLES,
    band_at,
)
from .takes import Take

# A peak, with its step in the take.
PARTIAL = np.dtype([("step", np.int64), *PEAK.descr])
# Noise hardly ever stands out this far.
_MIN_PROMINENCE_DB = 12
# What is this far under the loudest partial will not be heard from another place.
RANGE_DB = 45
# Peaks this close are one partial.
SAME_PARTIAL_BANDS = 2
# A tone that filled this share of the steps before a take is the room's, unless it grows this much.
_HUM_SHARE = 0.7
_OVER_HUM_DB = 8
_MIN_LEAD_STEPS = 5
# A partial is steady if, in this many of the steps within reach, its pitch is within the larger of
# these tolerances. They are about what a room's echoes add to a pure tone. A trill counts too.
_STEADY_STEPS = 4
_STEADY_REACH_STEPS = 12
_STEADY_HZ = 1.5
_STEADY_SHARE_OF_PITCH = 0.001
# A steady partial's pitch is less exact for this long as it begins and ends.
_SETTLING_STEPS = 2
# Nearly all the clear peaks of talk lie under this pitch, and in a fair recording this far under
# the sound's loudest.
_VOICE_TOP_HZ = 1500
_FAINT_DB = 12
# A sound is sustained while it is within 10 dB of its loudest.
_SUSTAIN_POWER_RATIO = 10


def _level_map(peaks: np.ndarray, n_steps: int) -> np.ndarray:
    """(step, band): the level of any peak in or near each band, or else -inf."""
    levels_db = np.full((n_steps, N_BANDS), -np.inf)
    bands = np.round(peaks["band"]).astype(int)
    np.maximum.at(levels_db, (peaks["step"], bands), peaks["level_db"])
    return ndimage.maximum_filter1d(levels_db, 2 * SAME_PARTIAL_BANDS + 1, axis=1)


def _hum_db(lead_db: np.ndarray) -> np.ndarray:
    """(band,) from the level map before a take: the level of any steady tone, or else -inf."""
    if len(lead_db) < _MIN_LEAD_STEPS:
        return np.full(N_BANDS, -np.inf)
    is_steady = np.isfinite(lead_db).mean(axis=0) >= _HUM_SHARE
    return np.where(is_steady, lead_db.max(axis=0), -np.inf)


def partials_of(take: Take) -> np.ndarray:
    """PARTIALs in order of step: clear peaks that last at least two steps, and are not hum."""
    by_step, counts = take.peaks
    steps, places = np.nonzero(np.arange(by_step.shape[1]) < counts[:, None])
    peaks = np.empty(steps.size, PARTIAL)
    peaks["step"] = steps
    for name in PEAK.names or ():
        peaks[name] = by_step[name][steps, places]
    hum_db = _hum_db(_level_map(peaks, len(counts))[: max(0, take.first_step - 1)])

    last_step = min(take.last_step, take.first_step + MAX_STEPS - 1)
    is_kept = (take.first_step <= steps) & (steps <= last_step)
    is_kept &= peaks["prominence_db"] >= _MIN_PROMINENCE_DB
    is_kept &= peaks["level_db"] > hum_db[np.round(peaks["band"]).astype(int)] + _OVER_HUM_DB
    peaks = peaks[is_kept]
    peaks = peaks[peaks["level_db"] > peaks["level_db"].max(initial=-np.inf) - RANGE_DB]

    # The map's last step is silence, which is also what index -1 then reads.
    is_sounding = np.isfinite(_level_map(peaks, len(counts)))
    bands = np.round(peaks["band"]).astype(int)
    return peaks[is_sounding[peaks["step"] - 1, bands] | is_sounding[peaks["step"] + 1, bands]]


def tonality(take: Take) -> float:
    """The share of the take's energy, in the band that templates hear, that lies in partials."""
    sound = take.samples[take.onset_frame * take.hop_samples : take.offset_frame * take.hop_samples]
    sound = sound[: MAX_STEPS * STEP_SAMPLES]
    is_heard = np.fft.rfftfreq(sound.size, 1 / RATE_HZ) >= LOWEST_HZ
    energy = 2 * np.sum(np.abs(np.fft.rfft(sound)[is_heard]) ** 2) / sound.size
    peak_power = np.sum(10 ** (partials_of(take)["level_db"] / 10))
    # A steady tone of unit power peaks at this.
    tone_gain = np.hamming(WINDOW_SAMPLES).sum() ** 2 / 2
    return float(STEP_SAMPLES * peak_power / tone_gain / (energy + 1e-20))


def _are_steady(partials: np.ndarray) -> np.ndarray:
    """Mark the partials that keep their exact pitch, as no voice does."""
    steps = partials["step"]
    pitches_hz = LOWEST_HZ * np.exp(partials["band"] * BAND_WIDTH)
    tolerances_hz = np.maximum(_STEADY_HZ, _STEADY_SHARE_OF_PITCH * pitches_hz)
    is_steady = np.zeros(partials.size, bool)
    for step in np.unique(steps):
        here = steps == step
        near_hz = pitches_hz[np.abs(steps - step) <= _STEADY_REACH_STEPS]
        # (partial here, partial near)
        is_same_pitch = np.abs(pitches_hz[here, None] - near_hz) < tolerances_hz[here, None]
        is_steady[here] = is_same_pitch.sum(axis=1) >= _STEADY_STEPS
    return is_steady


def steadiness(take: Take) -> float:
    """The share of its partials that are steady, by amplitude."""
    partials = partials_of(take)
    if not partials.size:
        return 0.0
    return float(np.average(_are_steady(partials), weights=10 ** (partials["level_db"] / 20)))


def without_voices(take: Take) -> np.ndarray:
    """The partials, less any that may be talk behind the sound: low, faint and never steady."""
    partials = partials_of(take)
    steady_db = _level_map(partials[_are_steady(partials)], len(take.peaks[1]))
    steady_db = ndimage.maximum_filter1d(steady_db, 2 * _SETTLING_STEPS + 1, axis=0)
    is_kept = np.isfinite(steady_db[partials["step"], np.round(partials["band"]).astype(int)])
    is_kept |= partials["band"] > band_at(_VOICE_TOP_HZ)
    is_kept |= partials["level_db"] > partials["level_db"].max(initial=-np.inf) - _FAINT_DB
    return partials[is_kept]


def sustain_frames(take: Take) -> int:
    """The longest that the sound stays loud. A dip of one frame is passed over."""
    power = hop_power(take.samples, take.hop_samples)[take.onset_frame : take.offset_frame]
    is_loud = power * _SUSTAIN_POWER_RATIO >= power.max()
    return int(np.diff(find_spans(is_loud, 2)).max())
