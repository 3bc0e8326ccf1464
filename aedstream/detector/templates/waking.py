"""Lets the templates sleep through room tone, by watching the mel bands that are made anyway."""

from typing import NamedTuple

import numpy as np

from ...kernels.cache import kernel
from ...model.features import FeatureSpec
from ...model.templates import HEAD_STEPS, STEP_SAMPLES
from ..spectrum import silent_power

# A band wakes them once it is this many standard deviations of steady noise over its average.
# Noise hardly ever does that, and a tone does at about the level at which it makes a clear peak.
_DEVIATIONS = 7.5
# The average follows over about 0.8 s.
_AVERAGE_RATE = 0.05
# After a loud sound it comes down at once to this many times the level, so that a faint sound
# is soon noticed again. Noise hardly ever dips that far.
_MAX_AVERAGE_RATIO = 30


class WakeState(NamedTuple):
    """ratios and silent_power are by band. The others are carried forward.

    averages is (stream, band), and steps_left (stream,) says how long each is to stay awake.
    """

    ratios: np.ndarray
    silent_power: np.ndarray
    averages: np.ndarray
    steps_left: np.ndarray


def new_wake_state(features: FeatureSpec, n_streams: int) -> WakeState:
    edges_hz = features.band_edges_hz()
    widths_hz = (edges_hz[2:] - edges_hz[:-2]) / 2
    span_s = (STEP_SAMPLES + features.window_samples) / features.sample_rate_hz
    # Noise's power, measured over a width and a time, deviates by this share of itself.
    deviations = 1 / np.sqrt(widths_hz * span_s)
    return WakeState(
        ratios=(1 + _DEVIATIONS * deviations).astype(np.float32),
        silent_power=silent_power(features).astype(np.float32),
        averages=np.zeros((n_streams, features.n_bands), np.float32),
        steps_left=np.zeros(n_streams, np.int64),
    )


@kernel
def watch_bands(state: WakeState, stream: int, power: np.ndarray) -> None:
    """Take one step's power (frame, band), and move the stream's steps_left on."""
    averages = state.averages[stream]
    n_frames, n_bands = power.shape
    has_risen = False
    for band in range(n_bands):
        level = np.float32(0)
        for frame in range(n_frames):
            level += power[frame, band]
        level = max(level / n_frames, state.silent_power[band])
        has_risen |= level > state.ratios[band] * averages[band]
        average = averages[band] + _AVERAGE_RATE * (level - averages[band])
        averages[band] = min(average, _MAX_AVERAGE_RATIO * level)
    if has_risen:
        state.steps_left[stream] = HEAD_STEPS
    elif state.steps_left[stream]:
        state.steps_left[stream] -= 1
