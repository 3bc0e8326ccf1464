"""Sounds that no clip holds, made from pieces of real ones."""

from collections.abc import Callable

import numpy as np

from aedstream.labels.energy import find_sounding
from aedstream.sources.synthesis import log_uniform
from aedstream.training.data.sounds import FULL_SCALE, alter, cut

from .corpus import LABELS
from .library import SPEC, Library
from .synthesis import impacts, music, parts, voices

_NOT_WARPED = ("household", "rooms", "roomtone")
# What a rummage is made from. Objects come up most, since they are the most varied.
_HANDLED = (
    *["object"] * 6,
    "brushing_teeth",
    "clock_tick",
    "crackling_fire",
    "dishes",
    "door",
    "drawer",
    "drinking_sipping",
    "microwave",
    "mouse_click",
    "other",
    "pouring_water",
    "washing_up",
    "water_drops",
)
# In this share of a swarm's layers, a machine makes the strikes, so they are evenly spaced.
_EVEN_SWARM_SHARE = 0.3
_SYNTHETIC_TUNE_SHARE = 0.25


def _altered(
    rng: np.random.Generator, samples: np.ndarray, speed: float, depth_db: float
) -> np.ndarray:
    """alter wants marks and a label, which are not needed here."""
    sound = alter(rng, samples, np.ones(1, bool), "", SPEC, speed=speed, depth_db=depth_db)
    return sound.samples / np.float32(FULL_SCALE)


def _one_sound(rng: np.random.Generator, samples: np.ndarray) -> np.ndarray:
    sounding = find_sounding(samples, SPEC.hop_samples, steady=False)
    piece, _ = cut(rng, samples, sounding, SPEC)
    return piece


def warped(library: Library) -> np.ndarray:
    """A distractor up to an octave away, and maybe backwards."""
    rng = library.rng
    labels = [label for label in library.clips if label not in (*LABELS, *_NOT_WARPED)]
    samples = library.draw(rng.choice(labels))[: 8 * SPEC.sample_rate_hz]
    octaves = rng.uniform(0.3, 1.1) * rng.choice([-1, 1])
    if rng.random() < 0.3:
        samples = samples[::-1]
    return _altered(rng, samples, 2**octaves, depth_db=4)


def rummage(library: Library) -> np.ndarray:
    """Things being handled, as in a kitchen: scraps of a few clips, in or out of rhythm."""
    rng = library.rng
    available = [label for label in _HANDLED if label in library.clips]
    scraps = []
    for label in rng.choice(available, rng.integers(1, 5)):
        scrap = _one_sound(rng, library.draw(label))[: SPEC.sample_rate_hz]
        scraps.append(_altered(rng, scrap, log_uniform(rng, 0.6, 1.6), depth_db=4))
    spacing_s = log_uniform(rng, 0.05, 0.5)
    jitter = rng.choice([0.08, 0.4, 0.9])
    duration_s = 4
    wave = parts.silence(duration_s)
    start_s = 0.0
    while start_s < duration_s:
        scrap = scraps[rng.integers(len(scraps))]
        damped = scrap * parts.decay(scrap.size, log_uniform(rng, 1 / 30, 1))
        parts.add_at(wave, start_s, log_uniform(rng, 0.15, 1) * damped)
        start_s += spacing_s * rng.lognormal(0, jitter)
    return wave


def swarm(library: Library) -> np.ndarray:
    """Tiny scraps of a few clips, many a second, as when things fry, pour, rattle or grind."""
    rng = library.rng
    available = [label for label in _HANDLED if label in library.clips]
    grain_s = log_uniform(rng, 0.01, 0.12)
    rate_hz = log_uniform(rng, 6, 300)
    n_samples = parts.n_samples_in(5)
    wave = np.zeros(n_samples)
    for label in rng.choice(available, rng.integers(2, 6)):
        scrap = _one_sound(rng, library.draw(label))
        scrap = parts.at_speed(scrap[np.abs(scrap).argmax() :], log_uniform(rng, 0.6, 1.6))
        grain = (scrap * parts.decay(scrap.size, grain_s / 3))[: parts.n_samples_in(grain_s)]
        if rng.random() < _EVEN_SWARM_SHARE:
            strikes = np.diff(parts.cycles(rate_hz / 3 * parts.wander(rng, n_samples, 2, 0.03))) < 0
        else:
            strikes = parts.crackle(rng, rate_hz / 3 * parts.wander(rng, n_samples, 2, 0.5), 0.6)
        wave += parts.at_unit_rms(parts.convolved(np.r_[strikes, 0], grain)[:n_samples])
    low_hz = log_uniform(rng, 60, 3000)
    return wave + log_uniform(rng, 0.03, 1.5) * parts.hiss(rng, n_samples, low_hz, 4 * low_hz)


def lively_speech(library: Library) -> np.ndarray:
    """Our speech is read aloud. In talk, pitch, pace and loudness swing far more."""
    rng = library.rng
    voice = library.draw("speech")
    speeds = log_uniform(rng, 0.85, 1.3) * parts.wander(rng, voice.size, rng.uniform(2, 6), 0.1)
    places = np.cumsum(speeds)
    wave = np.interp(places[places < voice.size], np.arange(voice.size), voice)
    return wave * parts.wander(rng, wave.size, 3, 0.5)


def _end_to_end(make: Callable[[], np.ndarray], n_samples: int) -> np.ndarray:
    """Pieces at one level."""
    wave = np.zeros(0)
    while wave.size < n_samples:
        wave = np.concatenate([wave, parts.at_unit_rms(make())])
    return wave[:n_samples]


def programme(library: Library, duration_s: float = 6.0) -> np.ndarray:
    """Television or radio: talk over music, from a small loudspeaker."""
    rng = library.rng

    def tune() -> np.ndarray:
        if rng.random() < _SYNTHETIC_TUNE_SHARE:
            return music.music(rng, duration_s)
        clip = library.draw("music")
        excerpt = clip[rng.integers(clip.size // 2) :][: 2 * n_samples]
        return parts.at_speed(excerpt, log_uniform(rng, 0.75, 1.33))

    n_samples = parts.n_samples_in(duration_s)
    talk = _end_to_end(lambda: lively_speech(library), n_samples)
    music_gain = 10 ** (rng.uniform(-16, 3) / 20)
    return parts.through_loudspeaker(rng, talk + music_gain * _end_to_end(tune, n_samples))


def repeated(rng: np.random.Generator, samples: np.ndarray, *, as_a_walk: bool) -> np.ndarray:
    """Turn a step into a walk, or a clunk into a rummage, so that rhythm alone says little."""
    piece = _one_sound(rng, samples)
    if as_a_walk:
        spacing_s = rng.uniform(0.28, 0.6)
        jitter = 0.07
    else:
        spacing_s = log_uniform(rng, 0.1, 0.6)
        jitter = rng.choice([0.1, 0.7])
    wave = parts.silence(5)
    start_s = 0.0
    for _ in range(rng.integers(3, 14)):
        copy = _altered(rng, piece, rng.uniform(0.92, 1.08), depth_db=2)
        parts.add_at(wave, start_s, rng.uniform(0.4, 1) * copy)
        start_s += spacing_s * rng.lognormal(0, jitter)
    return wave


def knocks_on_another_door(library: Library) -> np.ndarray:
    return impacts.on_another_door(library.rng, library.draw("knock"))


def laugh_from_a_voice(library: Library) -> np.ndarray:
    label = library.rng.choice(["speech", "speech", "laugh"])
    return voices.laugh_from(library.rng, library.draw(label))
