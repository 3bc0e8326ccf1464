"""Sorts any number of embeddings into clusters, in fixed memory and linear time.

A round clusters a random sample by average linkage, and gives every sound to its nearest cluster.
The next round samples only the sounds that are far from all clusters so far. So a rare sound gets a
cluster even beside a tap that drips all week.

A distance is the mean cosine distance between two sets of embeddings. As they have a length of 1,
that is 1 less the dot product of the two means.
"""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np
from scipy.cluster.hierarchy import linkage

# It gives a new pass over all the embeddings, in batches (sound, value).
Batches = Callable[[], Iterable[np.ndarray]]
NO_CLUSTER = -1
# Fewer sounds than this are often alike by chance.
LEAST_SOUNDS = 4
# Linkage takes the square of this in time and memory: about a second and 70 MB.
_SAMPLE_SOUNDS = 3000
_MAX_ROUNDS = 4
# Sounds further apart than this are of different kinds, and those nearer than the second of one.
_MAX_DISTANCE = 0.47
_SAME_DISTANCE = 0.3
# In between, two clusters stay apart if their distance is this many times that within either.
_APART_RATIO = 1.5
# A sound that misses a cluster by less than this is an odd one of that kind, and begins no other.
_STRAY_MARGIN = 0.08


class Assignment(NamedTuple):
    """For each sound, its cluster or NO_CLUSTER, and its distance from the nearest one."""

    clusters: np.ndarray
    distances: np.ndarray


class _Cluster(NamedTuple):
    """total is the sum of its embeddings."""

    total: np.ndarray
    size: int

    @property
    def spread(self) -> float:
        """The mean distance between two of its sounds."""
        n_pairs = self.size * (self.size - 1)
        return 1 - (self.total @ self.total - self.size) / n_pairs


def cluster(batches: Batches, n_sounds: int) -> Assignment:
    rng = np.random.default_rng(0)
    centres: list[np.ndarray] = []
    assignment = Assignment(np.full(n_sounds, NO_CLUSTER), np.full(n_sounds, np.inf))
    for _ in range(_MAX_ROUNDS):
        candidates = np.flatnonzero(assignment.distances > _MAX_DISTANCE + _STRAY_MARGIN)
        if candidates.size < LEAST_SOUNDS:
            break
        is_sampled = np.zeros(n_sounds, bool)
        is_sampled[rng.permutation(candidates)[:_SAMPLE_SOUNDS]] = True
        centres += _find_centres(_select(batches, is_sampled))
        if centres:
            assignment = _assign(batches, np.array(centres))
        if candidates.size <= _SAMPLE_SOUNDS:
            break
    return assignment


def _select(batches: Batches, is_selected: np.ndarray) -> np.ndarray:
    selected = []
    first = 0
    for batch in batches():
        selected.append(batch[is_selected[first : first + len(batch)]])
        first += len(batch)
    return np.concatenate(selected)


def _find_centres(embeddings: np.ndarray) -> list[np.ndarray]:
    """Follow the linkage's merges from the nearest up. A cluster that refuses one is finished."""
    growing = {node: _Cluster(embedding, 1) for node, embedding in enumerate(embeddings)}
    finished = []
    merges = linkage(embeddings, "average", "cosine")
    for node, (left, right, distance, _) in enumerate(merges, start=len(embeddings)):
        pair = [growing.pop(int(child)) for child in (left, right) if int(child) in growing]
        if len(pair) == 2 and _are_one_kind(pair[0], pair[1], distance):
            growing[node] = _Cluster(pair[0].total + pair[1].total, pair[0].size + pair[1].size)
        else:
            finished += pair
    finished += growing.values()
    return [each.total / each.size for each in finished if each.size >= LEAST_SOUNDS]


def _are_one_kind(first: _Cluster, second: _Cluster, distance: float) -> bool:
    if distance > _MAX_DISTANCE:
        return False
    if distance < _SAME_DISTANCE or min(first.size, second.size) <= LEAST_SOUNDS:
        return True
    return distance < _APART_RATIO * max(first.spread, second.spread)


def _assign(batches: Batches, centres: np.ndarray) -> Assignment:
    nearest = []
    least_distances = []
    for batch in batches():
        distances = 1 - batch @ centres.T  # (sound, cluster)
        nearest.append(distances.argmin(axis=1))
        least_distances.append(distances.min(axis=1))
    distances = np.concatenate(least_distances)
    clusters = np.where(distances <= _MAX_DISTANCE, np.concatenate(nearest), NO_CLUSTER)
    return Assignment(clusters, distances)
