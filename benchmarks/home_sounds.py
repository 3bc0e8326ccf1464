"""Synthesises the things in one home. Training uses none of these synthesisers.

Each function draws one thing, and returns a function that sounds it, a little differently each time
unless it is electronic.
"""

from collections.abc import Callable

import numpy as np

from aedstream.sources.synthesis import log_uniform
from train.synthesis import parts

Thing = Callable[[], np.ndarray]


def tune(rng: np.random.Generator) -> Thing:
    """An appliance that has finished."""
    semitones = rng.choice([0, 2, 4, 5, 7, 9, 12], rng.integers(3, 8))
    pitches_hz = log_uniform(rng, 500, 2000) * 2 ** (semitones / 12)
    harmonics = parts.random_harmonics(rng, rng.uniform(1, 3))
    note_s = rng.uniform(0.12, 0.3)
    notes = [parts.steady_tone(pitch_hz, harmonics, note_s) for pitch_hz in pitches_hz]
    wave = np.concatenate([parts.faded(note, 0.005, 0.04) for note in notes])
    return lambda: wave


def buzzer(rng: np.random.Generator) -> Thing:
    """It lasts for as long as the button is held."""
    pitch_hz = log_uniform(rng, 100, 450)
    harmonics = parts.random_harmonics(rng, rng.uniform(0.2, 1), count=40)

    def sound() -> np.ndarray:
        wave = parts.steady_tone(pitch_hz, harmonics, rng.uniform(0.6, 1.6))
        return parts.faded(wave, 0.01, 0.02)

    return sound


def hinge(rng: np.random.Generator) -> Thing:
    pitches_hz = log_uniform(rng, 500, 1800) * np.exp(rng.normal(0, 0.25, 3))
    harmonics = parts.random_harmonics(rng, rng.uniform(0.5, 1.5))
    usual_s = rng.uniform(0.4, 1.2)

    def sound() -> np.ndarray:
        n_samples = parts.n_samples_in(usual_s * rng.uniform(0.7, 1.4))
        pitch_hz = parts.curve(n_samples, pitches_hz) * parts.wander(rng, n_samples, 25, 0.04)
        wave = parts.oscillator(pitch_hz, harmonics) * parts.wander(rng, n_samples, 15, 0.4)
        return parts.faded(wave, 0.03, 0.08)

    return sound


def _struck(rng: np.random.Generator, lowest_hz: float, decay_s: float, n_modes: int) -> Thing:
    modes_hz = lowest_hz * np.exp(np.r_[0, rng.uniform(0, 2, n_modes - 1)])
    gains = rng.uniform(0.3, 1, n_modes) * lowest_hz / modes_hz
    decays_s = decay_s * np.sqrt(lowest_hz / modes_hz)
    return lambda: parts.ring(modes_hz, gains * rng.uniform(0.5, 1.5, n_modes), decays_s)


def bowl(rng: np.random.Generator) -> Thing:
    return _struck(rng, log_uniform(rng, 400, 1800), rng.uniform(0.15, 0.4), n_modes=6)


def lid(rng: np.random.Generator) -> Thing:
    return _struck(rng, log_uniform(rng, 80, 250), rng.uniform(0.03, 0.07), n_modes=40)


def ratchet(rng: np.random.Generator) -> Thing:
    """A blind, a lock or a pepper mill."""
    click = _struck(rng, log_uniform(rng, 600, 2000), rng.uniform(0.003, 0.01), n_modes=12)
    period_s = log_uniform(rng, 0.03, 0.12)

    def sound() -> np.ndarray:
        wave = parts.silence(rng.uniform(0.8, 1.6))
        for start_s in np.arange(0, 1.6, period_s * rng.uniform(0.85, 1.15)):
            parts.add_at(wave, start_s, click())
        return wave

    return sound


def spray(rng: np.random.Generator) -> Thing:
    low_hz = log_uniform(rng, 1000, 4000)
    usual_s = rng.uniform(0.4, 1.5)

    def sound() -> np.ndarray:
        n_samples = parts.n_samples_in(usual_s * rng.uniform(0.7, 1.4))
        return parts.faded(parts.hiss(rng, n_samples, low_hz, 2 * low_hz), 0.02, 0.1)

    return sound


def pump(rng: np.random.Generator) -> Thing:
    """A motor that runs up to speed, and throbs."""
    top_hz = log_uniform(rng, 60, 200)
    throb_hz = rng.uniform(4, 12)
    harmonics = parts.random_harmonics(rng, rng.uniform(0.5, 1.2))

    def sound() -> np.ndarray:
        n_samples = parts.n_samples_in(rng.uniform(2, 3.5))
        pitch_hz = top_hz * parts.curve(n_samples, [0.5, 1, 1, 0.6], [0, 0.15, 0.85, 1])
        wave = parts.oscillator(pitch_hz, harmonics) + 0.5 * parts.hiss(rng, n_samples, 200, 1500)
        throb = 1 - 0.6 * parts.cycles(np.full(n_samples, throb_hz))
        return parts.faded(wave * throb, 0.1, 0.2)

    return sound


# A home has two tunes and two buzzers, which must be told apart.
SYNTHESISERS = (tune, tune, buzzer, buzzer, hinge, bowl, lid, ratchet, spray, pump)
