"""Cutting the sounds out of a clip, and making altered copies of them."""

from dataclasses import dataclass

import numpy as np
from scipy import fft

from ...labels.energy import GAP_FRAMES, find_spans, hop_power
from ...model.features import FeatureSpec

_LONGEST_FRAMES, _TAIL_FRAMES = 500, 50
_MARGIN_FRAMES = 3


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


def cut(
    rng: np.random.Generator,
    samples: np.ndarray,
    sounding: np.ndarray,
    spec: FeatureSpec,
    *,
    context_frames: int = 0,
) -> tuple[np.ndarray, np.ndarray]:
    """Cut one event, or a run of them, out of a clip, preferring the louder ones."""
    hop, longest = spec.hop_samples, _LONGEST_FRAMES
    spans = find_spans(sounding, GAP_FRAMES)
    samples = samples.astype(np.float32, copy=False)
    weights = np.array([np.linalg.norm(samples[a * hop : b * hop]) for a, b in spans], float) + 1e-9
    first, last = spans[rng.choice(len(spans), p=weights / weights.sum())]
    if rng.random() < 0.3:
        last = max(last, spans[spans[:, 1] <= first + longest, 1].max(initial=0))
    if last - first > longest or (last - first > longest // 3 and rng.random() < 0.5):
        # Any stretch of a long sound is that sound, so it need not always begin the same way.
        length = rng.integers(longest // 5, min(longest, last - first) + 1)
        starts = first + np.flatnonzero(sounding[first : last - length + 1])
        first = rng.choice(starts)
        last = first + length
    lead = min(first, rng.integers(_MARGIN_FRAMES + 1) + context_frames)
    tail = min(sounding.size - last, rng.integers(4 * _MARGIN_FRAMES) + context_frames)
    first, last = first - lead, last + tail
    piece = samples[first * hop : last * hop].copy()
    n_faded = min(int(rng.integers(hop // 8, hop)) + 1, piece.size // 2)
    for end, margin in ((piece, lead), (piece[::-1], tail)):
        size = max(n_faded, margin * hop * bool(context_frames))
        end[:size] *= np.linspace(0, 1, size, dtype=np.float32)
    return piece, sounding[first:last]


def random_response(rng: np.random.Generator, bins_hz: np.ndarray, depth_db: float) -> np.ndarray:
    """A smooth random gain for each frequency, as a microphone or a doorway gives."""
    knots = np.linspace(np.log(200), np.log(bins_hz[-1] + 150), rng.integers(3, 10))
    gain_db = rng.normal(0, depth_db, knots.size)
    gain_db += rng.normal(0, depth_db) * np.linspace(-1, 1, knots.size)
    return (10 ** (np.interp(np.log(bins_hz + 150), knots, gain_db) / 20)).astype(np.float32)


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
    n_tail = 0 if room is None else min(room.size, _TAIL_FRAMES * hop)
    size_in = fft.next_fast_len(samples.size + round(n_tail * speed) + 2 * hop, real=True)
    size_out = fft.next_fast_len(round(size_in / speed), real=True)
    speed = size_in / size_out
    spectrum = np.zeros(size_out // 2 + 1, np.complex64)
    original = fft.rfft(samples.astype(np.float32), size_in)[: spectrum.size]
    spectrum[: original.size] = original
    bins_hz = fft.rfftfreq(size_out, 1 / spec.sample_rate_hz)
    spectrum *= random_response(rng, bins_hz, depth_db) * np.minimum(bins_hz / 40, 1)
    spectrum *= np.clip((top_hz - bins_hz) / 300, 0, 1)
    if room is not None:
        spectrum *= fft.rfft(room[:n_tail], size_out)
    n_hops = max(1, min(size_out, round(samples.size / speed) + n_tail) // hop)
    altered = fft.irfft(spectrum, size_out)[: n_hops * hop]
    altered *= 32767 / (np.abs(altered).max() + 1e-20)
    marks = np.zeros(n_hops, bool)
    for first, last in find_spans(sounding, 1) / speed:
        first = min(round(first), n_hops - 1)
        marks[first : max(round(last), first + 1)] = True
    rms = float(np.sqrt(hop_power(altered, hop)[marks].mean())) + 1
    return Sound(altered.astype(np.int16), marks, rms, label)
