"""Finding the sounds in a clip by their energy."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
from scipy import ndimage

# Shorter pauses join into one event. It is 0.3 s at the usual hop.
GAP_FRAMES = 30
# A sound lasts while it is within this of its clip's peak.
_RANGE_DB = 30
_SMOOTHING_HOPS = 3
# Keeps the logarithm of silence finite.
_POWER_FLOOR = 1e-12
# This percentile of a clip's levels is taken for its noise, and a sound must clear it by a margin.
_NOISE_PERCENTILE = 15
_ABOVE_NOISE_DB = 9
# However loud the noise, what is within this of the peak counts as sound.
_LEAST_RANGE_DB = 12
# A set of clips was trimmed if the typical one has no more quiet than this at its two ends.
_TRIMMED_MARGIN_FRAMES = 20
# Even in such a set, a clip with this much quiet, or a longer one, is searched by energy.
_WIDE_MARGIN_FRAMES = 150
_MAX_TRIMMED_FRAMES = 500


def hop_power(samples: np.ndarray, hop_samples: int) -> np.ndarray:
    """The variance of each whole hop."""
    n_hops = samples.size // hop_samples
    hops = samples[: n_hops * hop_samples].reshape(n_hops, hop_samples)
    return hops.astype(np.float32, copy=False).var(axis=1)


def _decibels(power: np.ndarray) -> np.ndarray:
    return 10 * np.log10(power + _POWER_FLOOR)


def find_sounding(samples: np.ndarray, hop_samples: int, *, steady: bool) -> np.ndarray:
    """Mark the hops within 30 dB of the clip's peak that stand clear of its noise.

    A steady sound may fill its clip, so the quietest part of it is not taken for noise.
    """
    power = hop_power(samples, hop_samples)
    if not power.size:
        return np.zeros(0, bool)
    level_db = _decibels(power)
    smooth_db = _decibels(ndimage.uniform_filter1d(power, _SMOOTHING_HOPS).clip(0))
    peak_db = smooth_db.max()
    threshold_db = peak_db - _RANGE_DB
    if not steady:
        noise_db = np.percentile(smooth_db, _NOISE_PERCENTILE)
        clear_db = min(noise_db + _ABOVE_NOISE_DB, peak_db - _LEAST_RANGE_DB)
        threshold_db = max(threshold_db, clear_db)
    return (level_db > threshold_db) & (smooth_db > threshold_db)


def find_spans(sounding: np.ndarray, gap_frames: int) -> np.ndarray:
    """Return (first, past the last) hop of each event, with gaps under gap_frames closed."""
    hops = np.flatnonzero(sounding)
    if not hops.size:
        return np.empty((0, 2), int)
    before_gaps = np.flatnonzero(np.diff(hops) > gap_frames)
    firsts = np.append(hops[0], hops[before_gaps + 1])
    lasts = np.append(hops[before_gaps], hops[-1])
    return np.column_stack([firsts, lasts + 1])


def _margin_frames(sounding: np.ndarray) -> int:
    """How many hops lie before the first sound and after the last."""
    if not sounding.any():
        return sounding.size
    return int(sounding.argmax() + sounding[::-1].argmax())


def _were_trimmed(soundings: Sequence[np.ndarray]) -> bool:
    """Trimmed clips differ in length, and most have next to no quiet at their ends."""
    if not soundings:
        return False
    n_clips_by_length = Counter(sounding.size for sounding in soundings)
    if max(n_clips_by_length.values()) > len(soundings) / 2:
        return False
    margins = [_margin_frames(sounding) for sounding in soundings]
    return bool(np.median(margins) <= _TRIMMED_MARGIN_FRAMES)


def mark_clips(soundings: Sequence[np.ndarray]) -> list[np.ndarray]:
    """If a set of clips was trimmed by its maker, each is one event from end to end."""
    if not _were_trimmed(soundings):
        return list(soundings)
    marked = []
    for sounding in soundings:
        is_tight = _margin_frames(sounding) < _WIDE_MARGIN_FRAMES
        if is_tight and sounding.size <= _MAX_TRIMMED_FRAMES:
            marked.append(np.ones_like(sounding))
        else:
            marked.append(sounding)
    return marked
