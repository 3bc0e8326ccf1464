"""Finds the peaks in each step's spectrum, and draws them as a row of the peak map."""

from typing import NamedTuple

import numpy as np

from ...kernels.cache import kernel
from ...kernels.ramp import ramp
from ...model.features import SILENCE_RMS
from ...model.templates import (
    BAND_WIDTH,
    LOWEST_HZ,
    N_BANDS,
    RATE_HZ,
    STEP_SAMPLES,
    WINDOW_SAMPLES,
)
from ..spectrum import decibels
from .fine_spectrum import N_BINS, SquarePlan, bin_power, square_plan

PEAK = np.dtype(
    [
        ("band", np.float32),  # with its fraction
        ("level_db", np.float32),
        ("prominence_db", np.float32),  # above the average of the 400 Hz around it
        ("rise_db", np.float32),  # over the last _RISE_STEPS
        ("strength", np.float32),  # from 0 to 1: what is drawn
    ]
)
_BIN_HZ = RATE_HZ / WINDOW_SAMPLES
# From 235 Hz, under which a bin is wider than a semitone, to 7.3 kHz, where resamplers cut off.
_FIRST_BIN = 15
_END_BIN = 467
MAX_PEAKS = (_END_BIN - _FIRST_BIN + 1) // 2
_SURROUND_BINS = 12
_SILENT_POWER = np.float32(SILENCE_RMS**2 * np.sum(np.hamming(WINDOW_SAMPLES) ** 2))
_SILENT_DB = 10 * np.log10(_SILENT_POWER)
# A window takes two steps to fill, and a room a little longer.
_RISE_STEPS = 3
# Each pair is where a measure begins to count, and where it counts in full. Above that, level does
# not matter, since another place in the room changes each partial's by 10 dB or more.
_PROMINENCE_DB = (5.0, 10.0)
_RISE_DB = (2.0, 8.0)
_BELOW_LOUDEST_DB = (-44.0, -4.0)
# A peak is held once it has kept its pitch for this many steps. Music and machines hold many, and
# match anything by chance, whereas speech holds few. This many halve the power of all peaks.
_HELD_STEPS = 3
_CROWD_PEAKS = 3.0
# Noise moves a peak by up to this much, so it is drawn that much wider than one band.
_JITTER_HZ = 8.0


class PeakState(NamedTuple):
    """windows (stream, WINDOW_SAMPLES) holds the last samples.

    past_db (stream, _RISE_STEPS, bin) holds the last spectra, by step modulo _RISE_STEPS. ages
    (stream, band) counts the steps for which a peak has been in or beside each band.
    """

    plan: SquarePlan
    windows: np.ndarray
    past_db: np.ndarray
    ages: np.ndarray

    def copy_from(self, other: "PeakState") -> None:
        self.windows[:] = other.windows
        self.past_db[:] = other.past_db
        self.ages[:] = other.ages


def new_peak_state(n_streams: int) -> PeakState:
    return PeakState(
        plan=square_plan(),
        windows=np.zeros((n_streams, WINDOW_SAMPLES), np.float32),
        past_db=np.full((n_streams, _RISE_STEPS, N_BINS), _SILENT_DB, np.float32),
        ages=np.zeros((n_streams, N_BANDS), np.int8),
    )


@kernel
def slide(window: np.ndarray, step_samples: np.ndarray) -> None:
    """Move one step's samples into a stream's window."""
    n_kept = WINDOW_SAMPLES - STEP_SAMPLES
    for i in range(n_kept):
        window[i] = window[STEP_SAMPLES + i]
    for i in range(STEP_SAMPLES):
        window[n_kept + i] = step_samples[i]


@kernel
def _pick(power: np.ndarray, past_db: np.ndarray, peaks: np.ndarray) -> int:
    """Fill the start of peaks, but for their strength, and return how many. Overwrite past_db."""
    level_db = np.empty(N_BINS, np.float32)
    for k in range(N_BINS):
        level_db[k] = decibels(power[k] + _SILENT_POWER)
    surround_db = 0.0
    for k in range(_FIRST_BIN - 1 - _SURROUND_BINS, _FIRST_BIN + _SURROUND_BINS):
        surround_db += level_db[k]
    n_peaks = 0
    for k in range(_FIRST_BIN, _END_BIN):
        surround_db += level_db[k + _SURROUND_BINS] - level_db[k - _SURROUND_BINS - 1]
        below = level_db[k - 1]
        here = level_db[k]
        above = level_db[k + 1]
        prominence_db = here - surround_db * (1 / (2 * _SURROUND_BINS + 1))
        is_peak = prominence_db > _PROMINENCE_DB[0] and below < here >= above
        if not is_peak:
            continue
        # The top of a parabola through the three bins.
        fraction = 0.5 * (above - below) / ((here - below) + (here - above))
        peak = peaks[n_peaks]
        peak.band = np.log((k + fraction) * _BIN_HZ / LOWEST_HZ) / BAND_WIDTH
        peak.level_db = here
        peak.prominence_db = prominence_db
        peak.rise_db = here - past_db[k]
        n_peaks += 1
    for k in range(N_BINS):
        past_db[k] = level_db[k]
    return n_peaks


@kernel
def _weigh(peaks: np.ndarray, ages: np.ndarray) -> None:
    """Give one step's peaks their strength, and move ages (band,) on."""
    loudest_db = _SILENT_DB
    for peak in peaks:
        loudest_db = max(loudest_db, peak.level_db)
    new_ages = np.zeros(N_BANDS, np.int8)
    crowd = 0.0
    for peak in peaks:
        loudness = ramp(peak.level_db - loudest_db, _BELOW_LOUDEST_DB)
        peak.strength = loudness * ramp(peak.prominence_db, _PROMINENCE_DB)
        band = round(peak.band)
        age = min(ages[band] + 1, _HELD_STEPS)
        for near in range(band - 1, band + 2):
            new_ages[near] = max(new_ages[near], age)
        if age == _HELD_STEPS:
            crowd += peak.strength**2
    share = 1 / np.sqrt(1 + crowd / _CROWD_PEAKS)
    for peak in peaks:
        peak.strength *= share
    for band in range(N_BANDS):
        ages[band] = new_ages[band]


@kernel
def find_peaks(state: PeakState, stream: int, step: int, peaks: np.ndarray) -> int:
    """Fill the start of peaks (MAX_PEAKS,) from the stream's window, and return how many."""
    power = np.empty(N_BINS, np.float32)
    bin_power(state.plan, state.windows[stream], power)
    n_peaks = _pick(power, state.past_db[stream, step % _RISE_STEPS], peaks)
    _weigh(peaks[:n_peaks], state.ages[stream])
    return n_peaks


@kernel
def draw(peaks: np.ndarray, row: np.ndarray) -> None:
    """Overwrite a row of the peak map with one step's peaks."""
    for column in range(row.size):
        row[column] = 0
    for peak in peaks:
        attack = ramp(peak.rise_db, _RISE_DB)
        pitch_hz = LOWEST_HZ * np.exp(peak.band * BAND_WIDTH)
        reach = 1 + _JITTER_HZ / pitch_hz / BAND_WIDTH
        for band in range(int(peak.band - reach) + 1, int(peak.band + reach) + 1):
            # Flat over the inner half of its reach, and falling to 0 over the outer.
            value = peak.strength * min(1.0, 2 * (1 - abs(band - peak.band) / reach))
            row[band] = max(row[band], value)
            row[N_BANDS + band] = max(row[N_BANDS + band], value * attack)


@kernel
def _find_all(state: PeakState, steps: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    peaks = np.empty((len(steps), MAX_PEAKS), PEAK)
    counts = np.empty(len(steps), np.int64)
    for step in range(len(steps)):
        slide(state.windows[0], steps[step])
        counts[step] = find_peaks(state, 0, step, peaks[step])
    return peaks, counts


def peaks_in(samples: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A whole recording's PEAKs (step, MAX_PEAKS), and how many (step,) are filled."""
    whole_steps = samples[: samples.size - samples.size % STEP_SAMPLES]
    steps = np.ascontiguousarray(whole_steps, np.float32).reshape(-1, STEP_SAMPLES)
    return _find_all(new_peak_state(1), steps)
