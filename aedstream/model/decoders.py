"""Specs for the decoder slot, whose stage turns the forests' scores into starts and ends.

A tuple has one value for each class, unless it holds edges.
"""

from itertools import pairwise
from typing import Annotated

import numpy as np
from msgspec import Meta
from numpy.typing import ArrayLike

from .spec import Finite, Frames, Probability, Spec, require

MERGE_GAP_S = 0.3
MAX_MERGE_GAP_S = 3600.0
VOTE_FLOOR = 0.25
# Enough stillness after the last sample for a sound at the very end to be recognised and ended.
_FLUSH_FRAMES = 40
# An offset vote younger than this says only that the sound goes on.
_ONGOING_FRAMES = 8
# Keeps the log-odds of 0 and 1 finite.
_LEAST_PROBABILITY = 1e-5
Edges = Annotated[tuple[Frames, ...], Meta(min_length=2)]
# From each distance class that places a boundary, to how many frames before now it places it.
VoteAges = dict[int, int]


def logit(probability: ArrayLike) -> np.ndarray:
    """From probability to log-odds."""
    inside = np.clip(np.asarray(probability), _LEAST_PROBABILITY, 1 - _LEAST_PROBABILITY)
    return np.log(inside / (1 - inside))


def logistic(log_odds: np.ndarray) -> np.ndarray:
    """From log-odds to probability."""
    return (1 + np.tanh(log_odds / 2)) / 2


class DecoderSpec(Spec, frozen=True, kw_only=True):
    """What every kind of decoder has.

    A step is scored only if the background forest reaches gate. An event starts when its class's
    evidence reaches its threshold. These are the thresholds at the default sensitivity; at
    sensitivity 0.8 all classes share eager_threshold, if there is one. An event's confidence, in
    log-odds, is slope times its highest evidence, plus its class's intercept.
    """

    thresholds: tuple[Probability, ...]
    intercepts: tuple[Finite, ...]
    slope: Finite = 1.0
    gate: Annotated[float, Meta(ge=0, lt=1)] = 0.03
    merge_gap_s: Annotated[float, Meta(ge=0, le=MAX_MERGE_GAP_S)] = MERGE_GAP_S
    eager_threshold: Probability | None = None

    @property
    def delay_frames(self) -> int:
        """How long after a frame the decoder can first decide about it."""
        return 0

    @property
    def flush_frames(self) -> int:
        """How much stillness must follow a stream's last sample for all of it to be decided."""
        return self.delay_frames or _FLUSH_FRAMES

    @property
    def n_distances(self) -> tuple[int, int]:
        """The outputs of each onset forest and each offset forest; 0 if it reads none."""
        return 0, 0

    @property
    def vote_floors(self) -> tuple[float, ...]:
        """The probability from which each class's onset and offset forests are asked."""
        return (np.inf,) * len(self.thresholds)

    def vote_ages(self) -> tuple[VoteAges, VoteAges]:
        """Where onset votes and offset votes point, for plots."""
        return {}, {}

    def timing(self) -> tuple[object, ...]:
        """Decoders of one kind and equal timing can go on from each other's state."""
        return ()

    def check(self, n_classes: int, step_frames: int) -> None:
        self.check_limits()
        require(len(self.thresholds) == len(self.intercepts) == n_classes, "number of thresholds")


class VotingSpec(DecoderSpec, frozen=True, kw_only=True):
    """What decoders that read onset and offset forests have.

    Those forests give a distribution over distance classes. Class k covers edges[k] up to
    edges[k + 1] frames, and the last is open-ended. A class votes at each step where its
    probability reaches its floor. rates sets how fast its evidence follows, from 0 to 1: for
    VoteSpec, each step does evidence += rate * (weight of the vote - evidence).
    """

    onset_edges: Edges
    offset_edges: Edges
    rates: tuple[Probability, ...]
    floors: tuple[Probability, ...]

    @property
    def n_distances(self) -> tuple[int, int]:
        return len(self.onset_edges), len(self.offset_edges)

    @property
    def vote_floors(self) -> tuple[float, ...]:
        return self.floors

    def timing(self) -> tuple[object, ...]:
        return self.onset_edges, self.offset_edges, self.delay_frames

    def check(self, n_classes: int, step_frames: int) -> None:
        super().check(n_classes, step_frames)
        require(len(self.rates) == len(self.floors) == n_classes, "number of thresholds")
        for edges in (self.onset_edges, self.offset_edges):
            require(all(low < high for low, high in pairwise(edges)), "distances")


class VoteSpec(VotingSpec, frozen=True, kw_only=True, tag="votes"):
    """Each step votes for how long ago a sound began, and how long ago it last sounded."""

    def vote_ages(self) -> tuple[VoteAges, VoteAges]:
        onset_ages = dict(enumerate(self.onset_edges[:-1]))
        offset_ages = dict(enumerate(self.offset_edges[:-1]))
        return onset_ages, {k: age for k, age in offset_ages.items() if age >= _ONGOING_FRAMES}
