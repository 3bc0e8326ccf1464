"""Synthetic training audio at RATE_HZ: standard signals, sounds to ignore, and rooms."""

import numpy as np

from ...sources import synthesis
from ...sources.synthesis import RATE_HZ, beeps, coloured_noise, log_uniform, seconds, strike, tone
from .sounds import random_response


def alarm(rng: np.random.Generator) -> np.ndarray:
    kind, duration_s = rng.random(), rng.uniform(2, 6)
    if kind < 0.25:
        return synthesis.smoke_alarm(rng, duration_s)
    if kind < 0.35:  # T4, the carbon monoxide pattern
        pitch_hz = rng.uniform(2800, 3500)
        return beeps(rng, pitch_hz, on_s=0.1, off_s=0.1, count=4, pause_s=5, duration_s=1)
    if kind < 0.7:  # a travel clock
        pitch_hz, on_s, count = (
            log_uniform(rng, 1500, 4400),
            rng.uniform(0.04, 0.12),
            int(rng.integers(2, 6)),
        )
        off_s, pause_s = on_s * rng.uniform(0.6, 1.4), rng.uniform(0.2, 0.7)
        return beeps(
            rng,
            pitch_hz,
            on_s=on_s,
            off_s=off_s,
            count=count,
            pause_s=pause_s,
            duration_s=duration_s,
        )
    time, period_s = seconds(duration_s), rng.uniform(0.2, 0.9)  # a clock radio's buzzer
    harmonics = rng.uniform(0.1, 1, 14) * np.arange(1, 15) ** -rng.uniform(0, 1.2)
    wave = tone(np.full(time.size, log_uniform(rng, 450, 2600)), harmonics)
    return wave * (time % period_s < period_s * rng.uniform(0.4, 0.7))


def siren(rng: np.random.Generator) -> np.ndarray:
    kind = rng.choice(["wail", "wail", "yelp", "two-tone"])
    wave = synthesis.siren(rng, rng.uniform(3, 6), kind)
    for _ in range(rng.integers(4)):  # echoes off buildings
        wave += rng.uniform(0.1, 0.7) * np.roll(wave, rng.integers(100, RATE_HZ // 3))
    return wave


def knock(rng: np.random.Generator) -> np.ndarray:
    return synthesis.knocks(rng, int(rng.integers(2, 7)))


def claps(rng: np.random.Generator) -> np.ndarray:
    """One person clapping: bursts of noise that ring in the hollow of the hands."""
    time, bins_hz = seconds(0.08), np.fft.rfftfreq(round(0.08 * RATE_HZ), 1 / RATE_HZ)
    hollow_hz, spacing_s, count = (
        rng.uniform(800, 2400),
        rng.uniform(0.18, 0.34),
        rng.integers(5, 15),
    )
    wave = np.zeros(round((count + 1) * spacing_s * RATE_HZ))
    for index in range(count):
        ratio = (bins_hz + 1) / (hollow_hz * rng.uniform(0.88, 1.12))
        ring = 0.1 * np.minimum(ratio, 1) + 1 / (1 + 1j * rng.uniform(2, 5) * (ratio - 1 / ratio))
        burst = rng.normal(size=time.size) * (
            np.exp(-time / rng.uniform(0.002, 0.005)) + 0.08 * np.exp(-time / 0.02)
        )
        start = round((index + rng.uniform(0, 0.1)) * spacing_s * RATE_HZ)
        wave[start : start + time.size] += rng.uniform(0.5, 1) * np.fft.irfft(
            np.fft.rfft(burst) * ring
        )
    return wave


def clatter(rng: np.random.Generator) -> np.ndarray:
    """Cutlery, pans and crockery that ring and do not break."""
    wave = np.zeros(5 * RATE_HZ)
    objects = [
        np.sort(rng.uniform(log_uniform(rng, 400, 3500), 7600, rng.integers(3, 14)))
        for _ in range(rng.integers(1, 4))
    ]
    decay_s, start = log_uniform(rng, 0.01, 0.2), 0
    for _ in range(rng.integers(1, 14)):
        blow = strike(rng, objects[rng.integers(len(objects))], decay_s)[
            : max(0, wave.size - start)
        ]
        wave[start : start + blow.size] += log_uniform(rng, 0.1, 1) * blow
        start += round(log_uniform(rng, 0.03, 0.5) * RATE_HZ)
    return wave


def machine(rng: np.random.Generator, duration_s: float = 5.0) -> np.ndarray:
    """A fan, drill or blender: noise and a motor's whine, which may spin up and may hammer."""
    time = seconds(duration_s)
    bins_hz = np.fft.rfftfreq(time.size, 1 / RATE_HZ)
    spectrum = np.fft.rfft(coloured_noise(rng, time.size, rng.uniform(0, 2)))
    noise = np.fft.irfft(spectrum * random_response(rng, bins_hz, 6), time.size)
    speed = 1 - rng.uniform(0, 0.8) * np.exp(-time / log_uniform(rng, 0.03, 0.6))
    wobble = np.interp(
        time, np.linspace(0, duration_s, 20), rng.normal(1, log_uniform(rng, 1e-4, 0.02), 20)
    )
    whine = tone(log_uniform(rng, 45, 700) * speed * wobble, rng.random(16) ** 3)
    wave = noise / noise.std() + log_uniform(rng, 0.1, 6) * whine
    if rng.random() < 0.3:
        wave *= np.exp(-rng.uniform(1, 5) * (time * rng.uniform(9, 35) % 1))
    return wave * speed


def hum(rng: np.random.Generator, duration_s: float) -> np.ndarray:
    """Room tone: coloured noise, sometimes with mains hum."""
    time = seconds(duration_s)
    wave = coloured_noise(rng, time.size, rng.uniform(0, 2.2))
    if rng.random() < 0.3:
        wave += rng.uniform(0, 3) * tone(
            np.full(time.size, rng.choice([50, 60])), rng.random(10) ** 3
        )
    return wave


def ambience(rng: np.random.Generator, duration_s: float) -> np.ndarray:
    """Noise that is never quite steady: rumble, air and far traffic, each wandering in level."""
    time = seconds(duration_s)
    wave = np.zeros(time.size)
    for slope in rng.uniform([0.5, 1.2, 2], [1.5, 2.4, 3.5]):
        knots = np.linspace(0, duration_s, 2 + round(duration_s * log_uniform(rng, 0.5, 12)))
        gain_db = rng.normal(rng.normal(0, 5), rng.uniform(0.5, 4), knots.size)
        wave += coloured_noise(rng, time.size, slope) * 10 ** (np.interp(time, knots, gain_db) / 20)
    return wave


def voice(rng: np.random.Generator) -> np.ndarray:
    """Syllables: a gliding pitch through three formants, with a hiss here and there."""
    pitch_hz, parts = log_uniform(rng, 85, 420), []
    for _ in range(rng.integers(2, 10)):
        time = seconds(rng.uniform(0.08, 0.35))
        glide = np.interp(time, time[[0, -1]], pitch_hz * rng.uniform(0.85, 1.2, 2))
        partials_hz = pitch_hz * np.arange(1, 4500 // pitch_hz)[:, None]
        formants_hz = rng.uniform([280, 850, 2200], [850, 2300, 3300])
        gains = [1, 0.5, 0.15] / (1 + ((partials_hz - formants_hz) / [90, 130, 200]) ** 2)
        parts.append(tone(glide, gains.sum(axis=1)) * np.hanning(time.size) ** 0.5 * rng.random())
        hiss = np.diff(rng.normal(size=rng.integers(300, 2000)), 2) * (rng.random() < 0.4)
        parts.append(0.03 * hiss * np.hanning(hiss.size))
    return np.concatenate(parts)


def room(rng: np.random.Generator, hop_samples: int) -> np.ndarray:
    """An impulse response: the direct sound, a few echoes, and a tail whose treble dies first."""
    hops = np.arange(50 * hop_samples) / hop_samples
    decay_hops, noise = log_uniform(rng, 2, 11), rng.normal(size=hops.size)
    bass = np.convolve(noise, np.hanning(7) / 3, "same")
    tail = bass * np.exp(-hops / decay_hops) + (noise - bass) * np.exp(-hops / (0.6 * decay_hops))
    tail[rng.integers(hop_samples // 5, 3 * hop_samples, 6)] += rng.normal(0, 5, 6)
    tail *= np.minimum(1, 3 * hops) * 10 ** rng.uniform(-0.7, 0.25) / np.linalg.norm(tail)
    tail[0] = 1
    return tail.astype(np.float32)


MAKERS = {
    "alarm": alarm,
    "siren": siren,
    "knock": knock,
    "applause": claps,
    "clatter": clatter,
    "machine": machine,
    "speech": voice,
}
