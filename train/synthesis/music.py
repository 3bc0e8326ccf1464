"""Music, and lone notes, which must raise neither `siren` nor `doorbell`."""

from collections.abc import Callable

import numpy as np

from aedstream.sources.synthesis import RATE_HZ, log_uniform

from . import parts

# From a pitch in Hz and a length in seconds, to a note.
Instrument = Callable[[float, float], np.ndarray]
_SCALES = ((0, 2, 4, 5, 7, 9, 11), (0, 2, 3, 5, 7, 8, 10), (0, 3, 5, 7, 10))
_N_PARTIALS = 14


def _plucked(rng: np.random.Generator) -> Instrument:
    """A piano, guitar or harp."""
    numbers = np.arange(1, _N_PARTIALS + 1)
    ratios = numbers * np.sqrt(1 + log_uniform(rng, 1e-5, 1e-3) * numbers**2)
    gains = numbers ** -rng.uniform(0.6, 2.2) * rng.uniform(0.3, 1, _N_PARTIALS)
    decays_s = log_uniform(rng, 0.15, 1.2) * numbers ** -rng.uniform(0.3, 1)

    def play(pitch_hz: float, duration_s: float) -> np.ndarray:
        note = parts.ring(pitch_hz * ratios, gains, decays_s, duration_s + 0.1)
        return parts.faded(note, 0.003, 0.08) / np.linalg.norm(gains)

    return play


def _blown(rng: np.random.Generator) -> Instrument:
    """A flute, reed, bowed string, organ or synthesiser."""
    harmonics = parts.random_harmonics(rng, rng.uniform(0.7, 3.5))
    attack_s = log_uniform(rng, 0.008, 0.15)
    vibrato_depth = rng.choice([0, rng.uniform(0.002, 0.025)])
    vibrato_hz = rng.uniform(4.5, 7)
    breath_level = log_uniform(rng, 0.001, 0.06)

    def play(pitch_hz: float, duration_s: float) -> np.ndarray:
        time = np.arange(parts.n_samples_in(duration_s)) / RATE_HZ
        vibrato = 1 + vibrato_depth * np.sin(2 * np.pi * vibrato_hz * time)
        note = parts.oscillator(pitch_hz * vibrato, harmonics)
        note += breath_level * rng.standard_normal(time.size)
        return 0.4 * parts.faded(note * parts.wander(rng, time.size, 4, 0.15), attack_s, 0.05)

    return play


def _instrument(rng: np.random.Generator) -> Instrument:
    return _plucked(rng) if rng.random() < 0.5 else _blown(rng)


def note(rng: np.random.Generator) -> np.ndarray:
    play = _blown(rng) if rng.random() < 0.6 else _plucked(rng)
    return np.pad(play(log_uniform(rng, 180, 1900), log_uniform(rng, 0.3, 3.5)), (800, 3200))


def _drum_kit(rng: np.random.Generator) -> list[np.ndarray]:
    """A kick, a snare and a hi-hat."""
    n_samples = RATE_HZ // 4
    falling_hz = rng.uniform(45, 70) + rng.uniform(40, 140) * parts.decay(n_samples, 0.025)
    sounds = [
        2 * parts.oscillator(falling_hz, np.array([1, 0.1])),
        parts.hiss(rng, n_samples, log_uniform(rng, 150, 1200), 6000),
        0.4 * parts.hiss(rng, n_samples, 5000, 12000),
    ]
    decays_s = rng.uniform([0.03, 0.02, 0.008], [0.1, 0.08, 0.05])
    return [s * parts.decay(n_samples, d) for s, d in zip(sounds, decays_s, strict=True)]


def _add_drums(rng: np.random.Generator, wave: np.ndarray, eighth_s: float) -> None:
    # The chance of each drum on each eighth of a bar.
    chances = [
        [1, 0.1, 0.3, 0.3, 0.8, 0.3, 0.3, 0.2],
        [0, 0, 0.9, 0.1, 0, 0.1, 0.9, 0.2],
        [0.8] * 8,
    ]
    level = log_uniform(rng, 0.2, 1.2)
    for drum, of_drum in zip(_drum_kit(rng), chances, strict=True):
        is_hit = rng.random(8) < of_drum
        for eighth in range(int(wave.size / RATE_HZ / eighth_s)):
            if is_hit[eighth % 8]:
                parts.add_at(wave, eighth * eighth_s, level * rng.uniform(0.7, 1) * drum)


def music(rng: np.random.Generator, duration_s: float = 6.0) -> np.ndarray:
    """A melody, which may have chords, a bass and drums."""
    scale = _SCALES[rng.integers(len(_SCALES))]
    key_hz = log_uniform(rng, 170, 420)
    eighth_s = 30 / rng.uniform(65, 170)
    wave = parts.silence(duration_s)

    def pitch_of(degree: int) -> float:
        octave, place = divmod(degree, len(scale))
        return key_hz * 2 ** (octave + scale[place] / 12)

    lead = _instrument(rng)
    degree = int(rng.integers(10))
    start_s = 0.0
    while start_s < duration_s:
        length_s = eighth_s * rng.choice([0.5, 1, 1, 1, 2, 2, 3, 4])
        parts.add_at(wave, start_s, rng.uniform(0.6, 1) * lead(pitch_of(degree), length_s))
        degree = int(np.clip(degree + rng.integers(-3, 4), 0, 14))
        start_s += length_s

    # Each part of the band has the degrees that it plays, counted from a chord's root.
    band = [(0, 2, 4), (-2 * len(scale),)]
    roots = rng.integers(-4, 3, 64)
    for degrees in band:
        if rng.random() < 0.2:
            continue
        play = _instrument(rng)
        level = log_uniform(rng, 0.3, 1.3)
        n_eighths = rng.choice([2, 4, 8])
        for eighth in range(0, int(duration_s / eighth_s) + 1, n_eighths):
            for step in degrees:
                played = play(pitch_of(roots[eighth // 8] + step), n_eighths * eighth_s)
                parts.add_at(wave, eighth * eighth_s, level * played)
    if rng.random() < 0.6:
        _add_drums(rng, wave, eighth_s)
    return parts.through_loudspeaker(rng, wave) if rng.random() < 0.4 else wave
