"""Finding the sounds inside an untrimmed clip, and making altered copies of them."""

from dataclasses import dataclass

import numpy as np
from scipy import fft, ndimage

from ..detector.features import FeatureSpec
from ..detector.votes import MERGE_GAP_S

_RANGE_DB = 30
_MAX_SOUND_S = 5.0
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


def hop_power(samples: np.ndarray, hop_samples: int) -> np.ndarray:
    """The variance of each whole hop."""
    hops = samples[: samples.size // hop_samples * hop_samples].reshape(-1, hop_samples)
    return hops.astype(np.float32).var(axis=1)


def find_sounding(samples: np.ndarray, spec: FeatureSpec, *, steady: bool) -> np.ndarray:
    """Mark the hops within 30 dB of the clip's peak that stand clear of its noise.

    A steady sound may fill its clip, so the quietest part of it is not taken for noise.
    """
    power = hop_power(samples, spec.hop_samples)
    level_db = 10 * np.log10(power + 1e-12)
    smooth_db = 10 * np.log10(ndimage.uniform_filter1d(power, 3).clip(0) + 1e-12)
    threshold_db = smooth_db.max() - _RANGE_DB
    if not steady:
        threshold_db = max(
            threshold_db, min(np.percentile(smooth_db, 15) + 9, smooth_db.max() - 12)
        )
    return (level_db > threshold_db) & (smooth_db > threshold_db)


def find_spans(sounding: np.ndarray, gap_frames: int) -> np.ndarray:
    """Return (first, past the last) hop of each event, with gaps under gap_frames closed."""
    hops = np.flatnonzero(sounding)
    if not hops.size:
        return np.empty((0, 2), int)
    breaks = np.flatnonzero(np.diff(hops) > gap_frames)
    return np.stack([hops[np.r_[0, breaks + 1]], hops[np.r_[breaks, -1]] + 1], axis=1)


def cut(
    rng: np.random.Generator, samples: np.ndarray, sounding: np.ndarray, spec: FeatureSpec
) -> tuple[np.ndarray, np.ndarray]:
    """Cut one event, or a run of them, out of a clip, preferring the louder ones."""
    hop, longest = spec.hop_samples, round(_MAX_SOUND_S * spec.frame_rate_hz)
    spans = find_spans(sounding, round(MERGE_GAP_S * spec.frame_rate_hz))
    weights = np.array([np.linalg.norm(samples[a * hop : b * hop]) for a, b in spans]) + 1e-9
    first, last = spans[rng.choice(len(spans), p=weights / weights.sum())]
    if rng.random() < 0.3:
        last = max(last, spans[spans[:, 1] <= first + longest, 1].max(initial=0))
    if last - first > longest or (last - first > longest // 3 and rng.random() < 0.5):
        # Any stretch of a long sound is that sound, so it need not always begin the same way.
        length = rng.integers(longest // 5, min(longest, last - first) + 1)
        starts = first + np.flatnonzero(sounding[first : last - length + 1])
        first = rng.choice(starts)
        last = first + length
    first = max(0, first - rng.integers(_MARGIN_FRAMES + 1))
    last = min(sounding.size, last + rng.integers(4 * _MARGIN_FRAMES))
    piece = samples[first * hop : last * hop].copy()
    fade = np.linspace(
        0, 1, min(int(rng.integers(hop // 8, hop)), piece.size // 2), dtype=np.float32
    )
    piece[: fade.size] *= fade
    piece[-fade.size :] *= fade[::-1]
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
    n_tail = 0 if room is None else min(room.size, spec.sample_rate_hz // 2)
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
