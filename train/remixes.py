"""Sounds that no clip holds, made from pieces of real ones."""

import numpy as np

from aedstream.labels.energy import find_sounding
from aedstream.sources.synthesis import log_uniform
from aedstream.training.data.sounds import FULL_SCALE, alter, cut

from .corpus import LABELS
from .library import SPEC, Library
from .synthesis import impacts, parts, voices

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
