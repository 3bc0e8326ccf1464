"""The recent spectrum in slots of 20 ms, and what tones, chirps and overlaps measure in it."""

from typing import NamedTuple

import numpy as np

from ...kernels.cache import inline_kernel, kernel, lean_kernel
from ...model.features import FeatureSpec
from ...model.patterns import FLANK_REACH, N_SLOTS, SLOT_S
from ..spectrum import decibels

# Keeps the level of digital silence finite.
LEAST_POWER = np.float32(1e-9)
# A tone leaks into nearer bands than this.
_NEAREST_FLANK = 3
# Rooms rumble below this, however loud an alarm is.
_LOWEST_RIVAL_HZ = 600
# Keeps the correlation of a level that never changes finite.
LEAST_ENERGY = 1e-9


class History(NamedTuple):
    """power (stream, slot, band) is a ring. Slot n ends at frame n * slot_frames.

    full_scale_db is the level of a band that holds a tone at 0 dBFS.
    """

    power: np.ndarray
    slot_frames: int
    lowest_rival: int
    full_scale_db: float


def new_history(features: FeatureSpec, n_streams: int, *, is_needed: bool) -> History:
    n_slots = N_SLOTS if is_needed else 0
    # The squares of a Hann window add up to 3/8 of its length.
    full_scale = features.fft_size / 2 * features.window_samples * 3 / 8
    return History(
        power=np.empty((n_streams, n_slots, features.n_bands), np.float32),
        slot_frames=max(1, round(SLOT_S * features.frame_rate_hz)),
        lowest_rival=int(np.searchsorted(features.band_centres_hz(), _LOWEST_RIVAL_HZ)),
        full_scale_db=float(10 * np.log10(full_scale)),
    )


@inline_kernel
def remember(ring: np.ndarray, power: np.ndarray, slot_frames: int, now: int) -> None:
    """Add the frame that ends at now to its slot in one stream's ring (slot, band)."""
    slot = (now + slot_frames - 1) // slot_frames % N_SLOTS
    share = np.float32(1 / slot_frames)
    is_first = (now - 1) % slot_frames == 0
    row = ring[slot]
    for band in range(power.size):
        so_far = LEAST_POWER if is_first else row[band]
        row[band] = so_far + share * power[band]


@kernel
def sum_of_slots(ring: np.ndarray, first: int, count: int) -> np.ndarray:
    """Each band's power."""
    total = np.zeros(ring.shape[1], np.float32)
    for slot in range(first, first + count):
        power = ring[slot % N_SLOTS]
        for band in range(power.size):
            total[band] += power[band]
    return total


@inline_kernel
def loudest_band(power: np.ndarray, low_band: int, high_band: int) -> int:
    candidates = power[low_band : high_band + 1]
    loudest = 0
    most_power = candidates[0]
    for i in range(1, candidates.size):
        if candidates[i] > most_power:
            loudest = i
            most_power = candidates[i]
    return low_band + loudest


@inline_kernel
def tone_db(power: np.ndarray, band: int) -> float:
    """How far a band stands above the louder of its two flanks."""
    below = above = 0.0
    for distance in range(_NEAREST_FLANK, FLANK_REACH + 1):
        below += power[band - distance]
        above += power[band + distance]
    n_bands = FLANK_REACH + 1 - _NEAREST_FLANK
    return decibels(power[band] * n_bands / max(below, above))


@lean_kernel
def lead_db(
    power: np.ndarray, band: int, low_band: int, high_band: int, lowest_rival: int
) -> float:
    """How far a band stands above the loudest that is clear of its pattern's range."""
    rival = LEAST_POWER
    for other in range(lowest_rival, power.size):
        if other < low_band - 1 or other > high_band + 1:
            rival = max(rival, power[other])
    return decibels(power[band] / rival)


@inline_kernel
def pitch_offset(below: np.float32, power: np.float32, above: np.float32) -> np.float32:
    """How far a tone is from its band's centre, in bands, by how it is shared with the next."""
    return (above - below) / (below + power + above + LEAST_POWER)


@inline_kernel
def pitch_bands(power: np.ndarray, band: int) -> float:
    return band + float(pitch_offset(power[band - 1], power[band], power[band + 1]))


@kernel
def quantile(values: np.ndarray, share: float) -> float:
    """The value that this share of values lies below. They are few, so it sorts by insertion."""
    ordered = np.empty(values.size)
    for i in range(values.size):
        value = values[i]
        while i > 0 and ordered[i - 1] > value:
            ordered[i] = ordered[i - 1]
            i -= 1
        ordered[i] = value
    return ordered[int(share * (ordered.size - 1))]


@kernel
def wobble_bands(pitch: np.ndarray, share: float) -> float:
    """How far from its median this share of a tone's pitches lie, at most."""
    median = quantile(pitch, 0.5)
    distances = np.empty(pitch.size)
    for i in range(pitch.size):
        distances[i] = abs(pitch[i] - median)
    return quantile(distances, share)


@kernel
def changes_over(values: np.ndarray, lag: int) -> np.ndarray:
    """Each value less the one lag before it."""
    changes = np.empty(values.size - lag)
    for i in range(changes.size):
        changes[i] = values[i + lag] - values[i]
    return changes


@kernel
def places_reaching(values: np.ndarray, least: float) -> np.ndarray:
    """The indices of the values that are at least this."""
    places = np.empty(values.size, np.int64)
    count = 0
    for i in range(values.size):
        if values[i] >= least:
            places[count] = i
            count += 1
    return places[:count]


@lean_kernel
def fading_share(changes_db: np.ndarray, least_db: float) -> float:
    """The share of changes that fall by over least_db, less the share that rise by as much.

    It is near 0 for a sounder that is switched, and near 1 for a note that is struck and dies away.
    """
    n_falling = n_rising = 0
    for change_db in changes_db:
        n_falling += change_db < -least_db
        n_rising += change_db > least_db
    return (n_falling - n_rising) / changes_db.size
