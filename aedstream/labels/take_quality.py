"""Whether a recording makes a good example, and which part of it holds the sound."""

from typing import Literal

import numpy as np

from .energy import find_sounding, hop_power

# A recording is checked by the level of each of its frames, of which a second has this many.
_FRAMES_PER_S = 50
_SILENT_DBFS = -90
# It has clipped if more than this share of its samples are at full scale.
_CLIPPED_SHARE = 0.002
_FULL_SCALE = 0.999
# A sound stands out if its loudest frame is this far above the quietest tenth.
_STANDS_OUT_DB = 12
# Training wants this much of the room on each side of a sound.
_MARGIN_S = 1.0
Fault = Literal["silent", "clipped", "faint"]


def find_fault(samples: np.ndarray, rate_hz: int) -> Fault | None:
    power = hop_power(samples, max(1, rate_hz // _FRAMES_PER_S))
    levels_dbfs = 10 * np.log10(power + 1e-14)
    if levels_dbfs.max(initial=-np.inf) < _SILENT_DBFS:
        return "silent"
    if (np.abs(samples) > _FULL_SCALE).mean() > _CLIPPED_SHARE:
        return "clipped"
    if levels_dbfs.max() - np.percentile(levels_dbfs, 10) < _STANDS_OUT_DB:
        return "faint"
    return None


def trim(samples: np.ndarray, rate_hz: int) -> np.ndarray:
    """Cut the quiet from both ends, all but a margin. The recording must hold a sound."""
    hop_samples = rate_hz // _FRAMES_PER_S
    hops = np.flatnonzero(find_sounding(samples, hop_samples, steady=False))
    margin_samples = round(_MARGIN_S * rate_hz)
    first = hops[0] * hop_samples - margin_samples
    last = (hops[-1] + 1) * hop_samples + margin_samples
    return samples[max(0, first) : last]
