"""Sounds that almost started an event: a higher sensitivity would have reported them."""

from typing import Any, NamedTuple

import numpy as np

from .decoder import Decoder

# How much higher. From the default, this is the eager sensitivity.
EXTRA_SENSITIVITY = 0.3
# Once the evidence has not risen for this long, no event is coming.
_SETTLED_S = 1.0
# What follows an event this closely is its own tail.
_TAIL_S = 2.0


class Miss(NamedTuple):
    """Times are frames."""

    label_index: int
    onset: int
    offset: int


def take_misses(decoder: Decoder[Any], lenient: np.ndarray, frame_rate_hz: float) -> list[Miss]:
    """Those of the first stream since the last call. lenient has a threshold for each class."""
    tracks = decoder.tracks[0]
    now = decoder.clock[0]
    misses = []
    for c in np.flatnonzero(tracks["near_evidence"]).tolist():
        track = tracks[c]
        if now - track["near_at"] < _SETTLED_S * frame_rate_hz:
            continue
        is_tail = track["near_onset"] - track["previous_offset"] < _TAIL_S * frame_rate_hz
        if track["near_evidence"] >= lenient[c] and not is_tail:
            # The class may have slept and woken since, and then its offset is another sound's.
            is_same_sound = track["woke_at"] < track["near_at"]
            offset = min(track["offset"], now) if is_same_sound else track["near_at"]
            onset = track["near_onset"]
            misses.append(Miss(c, int(onset), int(max(offset, onset + 1))))
        track["near_evidence"] = 0
    return misses
