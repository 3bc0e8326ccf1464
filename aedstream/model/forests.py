"""A model's forests, and the scores that they give."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..kernels.trees import Forest
from .frontend import MAX_COLUMNS
from .spec import are_within, require


class ForestScores(NamedTuple):
    """probability is (stream, step, class). onset and offset are (stream, step, class, distance).

    Those two are distributions, and are filled only where probability reaches the vote floor.
    """

    probability: np.ndarray
    onset: np.ndarray
    offset: np.ndarray


@dataclass(frozen=True, eq=False)
class Forests:
    """background gives the chance that any class is active. The others hold one forest a class.

    If exclusive, category is one forest with an output for each class, of which only the winner
    is scored. A decoder that takes no votes has no onset or offset forests.
    """

    background: Forest
    category: tuple[Forest, ...]
    onset: tuple[Forest, ...] = ()
    offset: tuple[Forest, ...] = ()
    exclusive: bool = False

    @property
    def n_classes(self) -> int:
        return self.category[0].n_outputs if self.exclusive else len(self.category)

    @property
    def n_distances(self) -> tuple[int, int]:
        """The outputs of each onset forest, and of each offset forest."""
        if not self.onset:
            return 0, 0
        return self.onset[0].n_outputs, self.offset[0].n_outputs

    def in_order(self) -> tuple[Forest, ...]:
        return (self.background, *self.category, *self.onset, *self.offset)

    def every(self) -> tuple[Forest, ...]:
        """The forests in order, each after its earlier ones."""
        return tuple(part for last in self.in_order() for part in last.with_earlier())

    def check(self, n_columns: int, n_classes: int, n_distances: tuple[int, int]) -> None:
        require(isinstance(self.exclusive, bool), "forests")
        _check_group([self.background], n_columns, n_forests=1, n_outputs=1)
        if self.exclusive:
            _check_group(self.category, n_columns, n_forests=1, n_outputs=n_classes)
        else:
            _check_group(self.category, n_columns, n_forests=n_classes, n_outputs=1)
        has_unread = self.onset and not any(n_distances)
        require(not has_unread, "forests: this decoder takes no votes, so drop onset and offset")
        for group, n_outputs in zip((self.onset, self.offset), n_distances, strict=True):
            n_forests = n_classes if n_outputs else 0
            _check_group(group, n_columns, n_forests=n_forests, n_outputs=n_outputs)


def _check_group(
    group: Sequence[Forest], n_columns: int, *, n_forests: int, n_outputs: int
) -> None:
    require(len(group) == n_forests, f"forests: {len(group)} of one sort, instead of {n_forests}")
    for forest in group:
        require(forest.shifts == (0,) and forest.n_outputs == n_outputs, "forest leaves")
        n_readable = n_columns
        for part in forest.with_earlier():
            _check_forest(part, n_readable)
            n_readable += part.n_outputs * len(part.shifts)
        require(n_readable <= MAX_COLUMNS, "cascade size")


def _check_forest(forest: Forest, n_columns: int) -> None:
    """No row may be read out of bounds, and every path must end at a leaf."""
    child = forest.child
    n_nodes = child.size
    require(forest.feature.dtype == child.dtype == np.int32, "forest types")
    require(forest.threshold.dtype == np.float32, "forest types")
    require(forest.leaves.dtype == np.uint16, "forest types")
    require(forest.feature.shape == forest.threshold.shape == (n_nodes,), "forest shape")
    require(child.ndim == 1 and are_within(1, n_nodes, forest.n_trees), "forest size")

    largest_shift = n_columns - 1 - int(forest.feature.max())
    require(forest.feature.min() >= 0, "forest feature")
    require(forest.shifts and are_within(0, largest_shift, *forest.shifts), "forest feature")

    is_leaf = forest.is_leaf
    require(is_leaf.any(), "forest leaves")
    require(forest.leaves.shape == (is_leaf.sum(), forest.n_outputs), "forest leaves")
    require((forest.threshold[is_leaf] == np.inf).all(), "forest leaves")

    splits = np.flatnonzero(~is_leaf)
    left = child[splits]
    require(((splits < left) & (left < n_nodes - 1)).all(), "forest branch")
    ways_in = np.bincount(np.concatenate([np.arange(forest.n_trees), left, left + 1]))
    require(ways_in.size == n_nodes and (ways_in == 1).all(), "forest branch")
