"""Sounds that go on: water, frying, sweeping, and tools."""

import numpy as np

from aedstream.sources.synthesis import RATE_HZ, log_uniform

from . import parts

_N_BUBBLE_SIZES = 24


def _bubbles(
    rng: np.random.Generator, n_samples: int, lowest_hz: float, rate_hz: float
) -> np.ndarray:
    """Each rings for some tens of cycles, at a pitch that its size sets and that rises."""
    kinds = []
    for pitch_hz in np.geomspace(lowest_hz, 6000, _N_BUBBLE_SIZES):
        decay_s = rng.uniform(4, 12) / pitch_hz
        length = parts.n_samples_in(5 * decay_s)
        rising_hz = pitch_hz * parts.curve(length, [1, rng.uniform(1, 1.15)])
        bubble = np.sin(2 * np.pi * parts.cycles(rising_hz)) * parts.decay(length, decay_s)
        kinds.append(bubble * pitch_hz**-0.3)
    wave = np.zeros(n_samples)
    duration_s = n_samples / RATE_HZ
    count = round(rate_hz * duration_s)
    starts_s = rng.uniform(0, duration_s, count).tolist()
    sizes = rng.integers(_N_BUBBLE_SIZES, size=count).tolist()
    for start_s, size, level in zip(starts_s, sizes, rng.lognormal(0, 0.8, count), strict=True):
        parts.add_at(wave, start_s, level * kinds[size])
    return parts.at_unit_rms(wave)


def running_water(rng: np.random.Generator, duration_s: float = 6.0) -> np.ndarray:
    """A tap: bubbles, spray, and the drumming of the basin."""
    n_samples = parts.n_samples_in(duration_s)
    wave = _bubbles(rng, n_samples, log_uniform(rng, 300, 1200), log_uniform(rng, 300, 1500))
    spray = parts.hiss(rng, n_samples, log_uniform(rng, 400, 3000), 9000)
    wave += log_uniform(rng, 0.5, 4) * spray * parts.wander(rng, n_samples, 60, 0.3)
    basin = parts.hiss(rng, n_samples, 120, log_uniform(rng, 200, 700))
    wave += log_uniform(rng, 0.05, 1) * basin * parts.wander(rng, n_samples, 25, 0.4)
    return wave * parts.wander(rng, n_samples, 3, 0.15)


def frying(rng: np.random.Generator) -> np.ndarray:
    n_samples = parts.n_samples_in(5)
    rate_hz = log_uniform(rng, 15, 2500) * parts.wander(rng, n_samples, 2, 0.4)
    pops = parts.crackle(rng, rate_hz, rng.uniform(0.7, 1.5))
    pop = rng.standard_normal(160) * parts.decay(160, log_uniform(rng, 0.0002, 0.002))
    wave = parts.at_unit_rms(parts.convolved(pops, pop)[:n_samples])
    wave += log_uniform(rng, 0.05, 1.5) * parts.hiss(rng, n_samples, 2500, 12000)
    wave = parts.band_passed(wave, log_uniform(rng, 400, 3000), 12000)
    extractor = parts.hiss(rng, n_samples, 60, 500)
    return parts.at_unit_rms(wave) + log_uniform(rng, 0.02, 1) * extractor


def strokes(rng: np.random.Generator) -> np.ndarray:
    """Sweeping, scrubbing, grating or sawing."""
    wave = parts.silence(5)
    spacing_s = log_uniform(rng, 0.15, 1.3)
    length_s = spacing_s * rng.uniform(0.35, 1)
    low_hz = log_uniform(rng, 150, 2500)
    grain = rng.uniform(0.1, 1)
    for start_s in np.arange(0.1, 4.5, spacing_s):
        n_samples = parts.n_samples_in(length_s * rng.uniform(0.7, 1.3))
        stroke = parts.hiss(rng, n_samples, low_hz * rng.uniform(0.8, 1.2), 4 * low_hz + 2000)
        stroke *= parts.wander(rng, n_samples, 200, grain)
        stroke *= parts.curve(n_samples, [0, *rng.uniform(0.2, 1, 3), 0])
        parts.add_at(wave, start_s + rng.normal(0, 0.08 * spacing_s), stroke)
    return parts.coloured(rng, wave, depth_db=5)


def power_tool(rng: np.random.Generator) -> np.ndarray:
    """A drill, saw or blender, in bursts. It whines and sags under load, somewhat like a siren."""
    wave = parts.silence(5)
    motor_hz = log_uniform(rng, 90, 650)
    harmonics = rng.lognormal(0, 1.3, 60) * np.arange(1, 61) ** -rng.uniform(0, 0.8)
    squeal_hz = log_uniform(rng, 900, 6000)
    squeal_level, noise_level = rng.lognormal([-1, -0.5], [1.2, 0.8])
    start_s = 0.05
    while start_s < 4.5:
        length_s = log_uniform(rng, 0.4, 5)
        n_samples = parts.n_samples_in(length_s)
        speed = parts.faded(np.ones(n_samples), rng.uniform(0.03, 0.4), rng.uniform(0.05, 0.6))
        speed = (0.2 + 0.8 * np.sqrt(speed)) * parts.wander(rng, n_samples, 2, rng.uniform(0, 0.1))
        speed *= parts.wander(rng, n_samples, 40, 0.006)
        burst = parts.oscillator(motor_hz * speed, harmonics)
        squeal = parts.oscillator(squeal_hz * speed, np.array([1, 0.3]))
        burst += squeal_level * squeal * parts.wander(rng, n_samples, 8, 0.6)
        burst += noise_level * parts.hiss(rng, n_samples, 400, 7000)
        parts.add_at(wave, start_s, parts.faded(burst * speed**2, 0.01, 0.05))
        start_s += length_s + rng.uniform(0.1, 0.8)
    return parts.coloured(rng, wave, depth_db=5)


def pounding(rng: np.random.Generator) -> np.ndarray:
    """A jackhammer, or an idling engine: even blows, too quick for hands."""
    n_samples = parts.n_samples_in(5)
    rate_hz = log_uniform(rng, 8, 40) * parts.wander(rng, n_samples, 3, 0.03)
    blows = np.exp(-parts.cycles(rate_hz) * rng.uniform(2, 10))
    blows *= parts.wander(rng, n_samples, 20, rng.uniform(0.05, 0.4))
    wave = blows * parts.hiss(
        rng, n_samples, log_uniform(rng, 60, 900), log_uniform(rng, 800, 8000)
    )
    chisel = parts.ring(rng.uniform(1200, 7000, 8), rng.random(8), rng.uniform(0.005, 0.06, 8))
    ringing = parts.at_unit_rms(parts.convolved(wave * blows**4, chisel)[:n_samples])
    wave = parts.at_unit_rms(wave) + log_uniform(rng, 0.03, 1.5) * ringing
    if rng.random() < 0.5:  # it stops and starts
        wave *= parts.wander(rng, n_samples, 1.2, 1) > 0.7
    return wave + log_uniform(rng, 0.05, 1) * parts.hiss(rng, n_samples, 40, 600)


def small_engine(rng: np.random.Generator) -> np.ndarray:
    """A chainsaw or a moped, which idles and revs. It flaps as fast as a snore does."""
    n_samples = parts.n_samples_in(5)
    revs = parts.curve(n_samples, rng.random(rng.integers(3, 12)) ** 3)
    rate_hz = log_uniform(rng, 25, 70) * (1 + rng.uniform(0, 3) * revs)
    rate_hz *= parts.wander(rng, n_samples, 30, log_uniform(rng, 0.005, 0.08))
    firings = np.exp(-parts.cycles(rate_hz) * log_uniform(rng, 4, 40))
    wave = firings * (log_uniform(rng, 0.1, 1) * rng.standard_normal(n_samples) + 1)
    wave = parts.at_unit_rms(parts.band_passed(wave, log_uniform(rng, 80, 900), 7000))
    wave += log_uniform(rng, 0.05, 0.7) * parts.hiss(rng, n_samples, 800, 6000)
    return parts.coloured(rng, wave * (0.3 + revs), depth_db=6)
