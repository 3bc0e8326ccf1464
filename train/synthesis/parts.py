"""What the synthetic sounds are built from: oscillators, resonances, filters and envelopes."""

import numpy as np
from numba import njit
from numpy.typing import ArrayLike
from scipy import fft, signal

from aedstream.sources.synthesis import RATE_HZ, log_uniform
from aedstream.training.data.sounds import random_response

# Just under half the rate. A partial above it would alias.
HIGHEST_HZ = 0.49 * RATE_HZ
_TABLE_SAMPLES = 4096
# After this many time constants, a mode has fallen by 60 dB.
_RING_DECAYS = 7


def n_samples_in(duration_s: float) -> int:
    return max(2, round(duration_s * RATE_HZ))


def silence(duration_s: float) -> np.ndarray:
    return np.zeros(n_samples_in(duration_s))


def at_unit_rms(wave: np.ndarray) -> np.ndarray:
    return wave / (wave.std() + 1e-12)


def add_at(wave: np.ndarray, start_s: float, piece: np.ndarray) -> None:
    """Add as much of piece as fits."""
    space = wave[max(0, round(start_s * RATE_HZ)) :][: piece.size]
    space += piece[: space.size]


def curve(n_samples: int, values: ArrayLike, places: ArrayLike | None = None) -> np.ndarray:
    """Straight lines through values, which lie evenly or at places from 0 to 1."""
    knots = np.asarray(values, float)
    shares = np.linspace(0, 1, knots.size) if places is None else np.asarray(places, float)
    return np.interp(np.arange(n_samples), shares * n_samples, knots)


def wander(rng: np.random.Generator, n_samples: int, rate_hz: float, spread: float) -> np.ndarray:
    """A factor that strays from 1, and turns rate_hz times a second. spread is of its log."""
    n_knots = 2 + round(n_samples / RATE_HZ * rate_hz)
    return curve(n_samples, np.exp(rng.normal(0, spread, n_knots)))


def decay(n_samples: int, decay_s: float) -> np.ndarray:
    return np.exp(-np.arange(n_samples) / (decay_s * RATE_HZ))


def faded(wave: np.ndarray, attack_s: float, release_s: float) -> np.ndarray:
    position = np.arange(wave.size) / RATE_HZ
    rising = np.minimum(1, position / attack_s)
    falling = np.minimum(1, position[::-1] / release_s)
    return wave * rising * falling


def cycles(rate_hz: np.ndarray) -> np.ndarray:
    """How far through its cycle, from 0 to 1, each sample is."""
    turns = np.cumsum(rate_hz) / RATE_HZ
    return turns - np.floor(turns)


def oscillator(pitch_hz: np.ndarray, harmonics: np.ndarray) -> np.ndarray:
    """A tone of unit RMS that follows a pitch curve, less the harmonics that would alias."""
    n_kept = max(1, int(HIGHEST_HZ / pitch_hz.max()))
    one_cycle = fft.irfft(np.r_[0, harmonics[:n_kept]], _TABLE_SAMPLES)
    return at_unit_rms(one_cycle)[(cycles(pitch_hz) * _TABLE_SAMPLES).astype(int)]


def steady_tone(pitch_hz: float, harmonics: np.ndarray, duration_s: float) -> np.ndarray:
    return oscillator(np.full(n_samples_in(duration_s), pitch_hz), harmonics)


def random_harmonics(rng: np.random.Generator, rolloff: float, count: int = 24) -> np.ndarray:
    """Amplitudes that fall with this power of their number. Half the time, like a square wave's."""
    harmonics = np.arange(1, count + 1) ** -float(rolloff) * rng.uniform(0.4, 1, count)
    if rng.random() < 0.5:
        harmonics[1::2] *= rng.uniform(0, 0.3)
    return harmonics


@njit(cache=True, fastmath=True)
def _add_modes(
    wave: np.ndarray, modes_hz: np.ndarray, gains: np.ndarray, decays_s: np.ndarray
) -> None:
    for mode in range(modes_hz.size):
        if modes_hz[mode] >= HIGHEST_HZ:
            continue
        turn = np.exp((2j * np.pi * modes_hz[mode] - 1 / decays_s[mode]) / RATE_HZ)
        state = gains[mode] + 0j
        for i in range(min(wave.size, int(_RING_DECAYS * decays_s[mode] * RATE_HZ))):
            wave[i] += state.imag
            state *= turn


def ring(
    modes_hz: np.ndarray, gains: np.ndarray, decays_s: np.ndarray, longest_s: float = 3.0
) -> np.ndarray:
    """A struck object: one dying sine for each of its modes."""
    wave = silence(min(longest_s, _RING_DECAYS * decays_s.max()))
    _add_modes(wave, modes_hz.astype(float), gains.astype(float), decays_s.astype(float))
    return wave


@njit(cache=True, fastmath=True)
def through_formant(wave: np.ndarray, centre_hz: np.ndarray, width_hz: float) -> np.ndarray:
    """A resonance whose centre moves from sample to sample. Low pitches pass unchanged."""
    radius = np.exp(-np.pi * width_hz / RATE_HZ)
    out = np.empty_like(wave)
    last = 0.0
    before_last = 0.0
    for i in range(wave.size):
        feedback = 2 * radius * np.cos(2 * np.pi * min(centre_hz[i], HIGHEST_HZ) / RATE_HZ)
        out[i] = (1 - feedback + radius**2) * wave[i] + feedback * last - radius**2 * before_last
        before_last = last
        last = out[i]
    return out


def band_passed(wave: np.ndarray, low_hz: float, high_hz: float, order: int = 2) -> np.ndarray:
    size = fft.next_fast_len(wave.size, real=True)
    bins_hz = fft.rfftfreq(size, 1 / RATE_HZ) + 1
    gains = 1 / (1 + (low_hz / bins_hz) ** order) / (1 + (bins_hz / high_hz) ** order)
    return fft.irfft(fft.rfft(wave, size) * gains, size)[: wave.size]


def coloured(rng: np.random.Generator, wave: np.ndarray, depth_db: float) -> np.ndarray:
    size = fft.next_fast_len(wave.size, real=True)
    gains = random_response(rng, fft.rfftfreq(size, 1 / RATE_HZ), depth_db)
    return fft.irfft(fft.rfft(wave, size) * gains, size)[: wave.size]


def hiss(rng: np.random.Generator, n_samples: int, low_hz: float, high_hz: float) -> np.ndarray:
    """Noise of unit RMS, mostly between two pitches."""
    return at_unit_rms(band_passed(rng.standard_normal(n_samples), low_hz, high_hz))


def crackle(rng: np.random.Generator, rate_hz: np.ndarray, spread: float) -> np.ndarray:
    """Clicks at random, rate_hz a second. spread is that of the log of their size."""
    places = np.flatnonzero(rng.random(rate_hz.size) < rate_hz / RATE_HZ)
    wave = np.zeros(rate_hz.size)
    wave[places] = rng.choice([-1, 1], places.size) * rng.lognormal(0, spread, places.size)
    return wave


def convolved(wave: np.ndarray, response: np.ndarray) -> np.ndarray:
    return signal.fftconvolve(wave.astype(np.float32), response.astype(np.float32))


def at_speed(wave: np.ndarray, speed: float) -> np.ndarray:
    """Quick and rough, for short pieces."""
    return np.interp(np.arange(0, wave.size, speed), np.arange(wave.size), wave)


def through_loudspeaker(rng: np.random.Generator, wave: np.ndarray) -> np.ndarray:
    """A small one: no bass, an uneven response, and sometimes overdriven."""
    if rng.random() < 0.4:
        wave = np.tanh(log_uniform(rng, 0.5, 4) * wave / np.abs(wave).max())
    low_hz = log_uniform(rng, 150, 900)
    high_hz = log_uniform(rng, 3500, 12000)
    return coloured(rng, band_passed(wave, low_hz, high_hz), depth_db=3)
