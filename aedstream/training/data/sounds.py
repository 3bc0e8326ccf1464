"""Cutting the sounds out of a clip, and making altered copies of them."""

from dataclasses import dataclass

import numpy as np
from scipy import fft

from ...labels.energy import GAP_FRAMES, find_spans, hop_power
from ...model.features import FeatureSpec

_LONGEST_FRAMES = 500
# This share of the cuts takes in the events that follow, as far as they fit.
_RUN_SHARE = 0.3
# The most that a cut keeps before and after a sound, besides any context.
_MAX_LEAD_FRAMES = 3
_MAX_TAIL_FRAMES = 11
# A room rings for at most this long.
ROOM_FRAMES = 50
# A response's knots are evenly spaced in the log of frequency plus this, from the lowest knot up.
_RESPONSE_SHIFT_HZ = 150
_LOWEST_KNOT_HZ = 200
# An altered sound fades out below the first of these, and over the second up to its top.
_RUMBLE_HZ = 40
_TOP_FADE_HZ = 300
# Of a Sound's int16 samples.
FULL_SCALE = 32767


@dataclass(frozen=True)
class Sound:
    """A short piece of audio, ready to be mixed.

    samples is int16 at full scale, a whole number of hops long. sounding says for each hop whether
    the labelled sound is audible, and rms is the level while it is.
    """

    samples: np.ndarray
    sounding: np.ndarray
    rms: float
    label: str
    # Classes that may also be in it: the loss neither rewards nor punishes them.
    unsure: tuple[str, ...] = ()
    # Sounds made from one recording share this.
    origin: str = ""
    # For a background that is itself a class's sound, as music is: that class.
    sustains: str = ""


def _choose_stretch(
    rng: np.random.Generator, samples: np.ndarray, sounding: np.ndarray, hop: int
) -> tuple[int, int]:
    """Return the first hop and the one past the last."""
    spans = find_spans(sounding, GAP_FRAMES)
    amplitudes = [np.linalg.norm(samples[first * hop : last * hop]) for first, last in spans]
    weights = np.array(amplitudes, float) + 1e-9
    first, last = spans[rng.choice(len(spans), p=weights / weights.sum())]
    if rng.random() < _RUN_SHARE:
        offsets = spans[:, 1]
        last = max(last, offsets[offsets <= first + _LONGEST_FRAMES].max(initial=0))
    length = last - first
    if length > _LONGEST_FRAMES or (length > _LONGEST_FRAMES // 3 and rng.random() < 0.5):
        # Any stretch of a long sound is that sound, so it need not always begin the same way.
        length = rng.integers(_LONGEST_FRAMES // 5, min(_LONGEST_FRAMES, length) + 1)
        first = rng.choice(first + np.flatnonzero(sounding[first : last - length + 1]))
    return first, first + length


def _fade_in(samples: np.ndarray, n_samples: int) -> None:
    samples[:n_samples] *= np.linspace(0, 1, n_samples, dtype=np.float32)


def cut(
    rng: np.random.Generator,
    samples: np.ndarray,
    sounding: np.ndarray,
    spec: FeatureSpec,
    *,
    context_frames: int = 0,
) -> tuple[np.ndarray, np.ndarray]:
    """Cut one event, or a run of them, out of a clip, preferring the louder ones.

    Return its samples and its part of sounding. Any context fades over its whole length.
    """
    hop = spec.hop_samples
    samples = samples.astype(np.float32, copy=False)
    first, last = _choose_stretch(rng, samples, sounding, hop)
    lead = min(first, int(rng.integers(_MAX_LEAD_FRAMES + 1)) + context_frames)
    tail = min(sounding.size - last, int(rng.integers(_MAX_TAIL_FRAMES + 1)) + context_frames)
    first -= lead
    last += tail
    piece = samples[first * hop : last * hop].copy()
    n_faded = min(int(rng.integers(hop // 8, hop)) + 1, piece.size // 2)
    _fade_in(piece, max(n_faded, lead * hop) if context_frames else n_faded)
    _fade_in(piece[::-1], max(n_faded, tail * hop) if context_frames else n_faded)
    return piece, sounding[first:last]


def random_response(rng: np.random.Generator, bins_hz: np.ndarray, depth_db: float) -> np.ndarray:
    """A smooth random gain for each frequency, as a microphone or a doorway gives."""
    n_knots = rng.integers(3, 10)
    knots = np.linspace(np.log(_LOWEST_KNOT_HZ), np.log(bins_hz[-1] + _RESPONSE_SHIFT_HZ), n_knots)
    ripple_db = rng.normal(0, depth_db, n_knots)
    tilt_db = rng.normal(0, depth_db) * np.linspace(-1, 1, n_knots)
    gain_db = np.interp(np.log(bins_hz + _RESPONSE_SHIFT_HZ), knots, ripple_db + tilt_db)
    return (10 ** (gain_db / 20)).astype(np.float32)


def _sounding_at_speed(sounding: np.ndarray, speed: float, n_hops: int) -> np.ndarray:
    """Each run of hops keeps at least one."""
    moved = np.zeros(n_hops, bool)
    for onset, offset in find_spans(sounding, 1) / speed:
        first = min(round(onset), n_hops - 1)
        moved[first : max(round(offset), first + 1)] = True
    return moved


def alter(
    rng: np.random.Generator,
    samples: np.ndarray,
    sounding: np.ndarray,
    label: str,
    spec: FeatureSpec,
    *,
    speed: float = 1.0,
    depth_db: float = 0.0,
    top_hz: float = np.inf,
    room: np.ndarray | None = None,
) -> Sound:
    """Play a piece at another speed, through a random filter and a room. The tail is unlabelled."""
    hop = spec.hop_samples
    n_tail = 0 if room is None else min(room.size, ROOM_FRAMES * hop)
    # The speed changes because the spectrum goes back into another number of samples.
    size_in = fft.next_fast_len(samples.size + round(n_tail * speed) + 2 * hop, real=True)
    size_out = fft.next_fast_len(round(size_in / speed), real=True)
    speed = size_in / size_out
    spectrum = np.zeros(size_out // 2 + 1, np.complex64)
    original = fft.rfft(samples.astype(np.float32), size_in)[: spectrum.size]
    spectrum[: original.size] = original

    bins_hz = fft.rfftfreq(size_out, 1 / spec.sample_rate_hz)
    spectrum *= random_response(rng, bins_hz, depth_db) * np.minimum(bins_hz / _RUMBLE_HZ, 1)
    spectrum *= np.clip((top_hz - bins_hz) / _TOP_FADE_HZ, 0, 1)
    if room is not None:
        spectrum *= fft.rfft(room[:n_tail], size_out)

    n_hops = max(1, min(size_out, round(samples.size / speed) + n_tail) // hop)
    altered = fft.irfft(spectrum, size_out)[: n_hops * hop]
    altered *= FULL_SCALE / (np.abs(altered).max() + 1e-20)
    sounding = _sounding_at_speed(sounding, speed, n_hops)
    rms = float(np.sqrt(hop_power(altered, hop)[sounding].mean())) + 1  # never zero
    return Sound(altered.astype(np.int16), sounding, rms, label)
