"""Synthetic chimes, the rooms in which they play, and models that know them."""

import numpy as np
from scipy import signal

from aedstream.sources import synthesis
from aedstream.training.data import synthetic
from aedstream.training.templates.building import build_template
from aedstream.training.templates.takes import Take
from tests.helpers import RATE_HZ

DING_DONG = (659, 523)
QUARTERS = (831, 740, 659, 494, 659, 831, 740, 494, 831, 659, 740, 988)
NOTE_S = 0.45
# A struck bar's partials, as multiples of its pitch, and their amplitudes.
_PARTIALS = {1: 1, 2.76: 0.4, 5.4: 0.15}


def tune(pitches_hz):
    """The last note rings for 0.8 s."""
    time = synthesis.seconds(0.8)
    envelope = np.exp(-time / 0.4) * np.minimum(1, (0.8 - time) / 0.02)
    wave = np.zeros(round((len(pitches_hz) - 1) * NOTE_S * RATE_HZ) + time.size)
    for number, pitch_hz in enumerate(pitches_hz):
        note = sum(a * np.sin(2 * np.pi * pitch_hz * k * time) for k, a in _PARTIALS.items())
        wave[round(number * NOTE_S * RATE_HZ) :][: time.size] += envelope * note
    return 0.1 * wave


def played(rng, *waves, pause_s=2.0):
    """Room tone with each wave in turn. The first begins at 1 s."""
    pause = np.zeros(round(pause_s * RATE_HZ))
    parts = [part for wave in waves for part in (wave, pause)]
    samples = np.concatenate([np.zeros(RATE_HZ), *parts])
    return (samples + 0.001 * synthesis.coloured_noise(rng, samples.size, 1)).astype(np.float32)


def in_a_room(rng, wave):
    return signal.oaconvolve(wave, synthetic.room(rng, 160))


def under_voices(rng, samples, wave):
    """With talk throughout that is as loud as wave."""
    voices = np.concatenate([synthetic.voice(rng) for _ in range(20)])[: samples.size]
    return samples + voices * wave.std() / voices.std()


def template_of(wave, label):
    take = Take(played(np.random.default_rng(0), wave), 100, 100 + wave.size // 160, 160)
    return build_template(take, label)
