"""Votes for the time of one boundary.

An accumulator is indexed by age: slot a holds the votes for a frames before now. A forest's
distribution gives each distance class k, from edges[k] up to edges[k + 1] frames, its share.
"""

import numpy as np

from ..kernels.cache import kernel

# Votes within this many frames of each other support one peak.
PEAK_RADIUS = 16


@kernel
def grow_older(votes: np.ndarray, n_frames: int, decay: float) -> None:
    for age in range(votes.size - 1, n_frames - 1, -1):
        votes[age] = votes[age - n_frames] * decay
    votes[:n_frames] = 0


@kernel
def cast(
    votes: np.ndarray,
    edges: np.ndarray,
    distribution: np.ndarray,
    weight: float,
    youngest: int,
    oldest: int,
) -> None:
    """Spread each distance class evenly over its ages, keeping youngest <= age < oldest."""
    for k in range(edges.size - 1):
        share = weight * distribution[k] / (edges[k + 1] - edges[k])
        for age in range(max(edges[k], youngest), min(edges[k + 1], oldest)):
            votes[age] += share


@kernel
def refute(votes: np.ndarray, edges: np.ndarray, distribution: np.ndarray) -> None:
    """Weaken each vote by the chance that the sound was heard clearly after it."""
    chance_of_later = 0.0
    k = 0
    for age in range(votes.size):
        while k < edges.size - 1 and edges[k + 1] <= age - PEAK_RADIUS:
            chance_of_later += distribution[k]
            k += 1
        # Squared, so that a faint doubt at every step does not wear a true offset away.
        votes[age] *= max(0.0, 1 - chance_of_later**2)


@kernel
def share_younger(edges: np.ndarray, distribution: np.ndarray, age: int) -> float:
    """How much of a distribution lies wholly below an age."""
    share = 0.0
    for k in range(edges.size - 1):
        if edges[k + 1] > age:
            break
        share += distribution[k]
    return share


@kernel
def find_peak(votes: np.ndarray) -> tuple[int, float]:
    """Return the age and mass of the heaviest cluster of votes; its age is their median."""
    width = 2 * PEAK_RADIUS + 1
    window_mass = 0.0
    peak_mass = 0.0
    peak_end = 0
    for age in range(votes.size):
        leaving = votes[age - width] if age >= width else 0.0
        window_mass += votes[age] - leaving
        if window_mass > peak_mass:
            peak_mass = window_mass
            peak_end = age
    mass_so_far = 0.0
    for age in range(max(0, peak_end - width + 1), peak_end):
        mass_so_far += votes[age]
        if mass_so_far >= peak_mass / 2:
            return age, peak_mass
    return peak_end, peak_mass
