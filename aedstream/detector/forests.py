"""Random forests as flat tables, and the branch-free kernel that runs them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numba import njit

LEAF_SCALE = 65535
_NODE = np.dtype(
    [("feature", np.uint32), ("threshold", np.float32), ("child", np.uint32), ("values", np.uint32)]
)
_FOREST = np.dtype([(name, np.int64) for name in ("first_tree", "n_trees", "depth", "n_outputs")])


@dataclass(frozen=True)
class Forest:
    """Trees whose nodes share one set of arrays. The first n_trees nodes are the roots.

    A row goes from node i to child[i] if row[feature[i]] <= threshold[i], and to child[i] + 1
    otherwise. A leaf is its own child, with an infinite threshold, so every tree can take the same
    number of steps. leaves (n_leaves, n_outputs) holds probabilities times LEAF_SCALE, in
    the order of the nodes.
    """

    n_trees: int
    depth: int
    feature: np.ndarray
    threshold: np.ndarray
    child: np.ndarray
    leaves: np.ndarray

    @property
    def is_leaf(self) -> np.ndarray:
        return self.child == np.arange(self.child.size)


@dataclass(frozen=True)
class Forests:
    """background gives the chance that any class is active. The others hold one forest a class."""

    background: Forest
    category: tuple[Forest, ...]
    onset: tuple[Forest, ...]
    offset: tuple[Forest, ...]

    def in_order(self) -> tuple[Forest, ...]:
        return (self.background, *self.category, *self.onset, *self.offset)


class Ballots(NamedTuple):
    """What the forests say, shaped (stream, step, class, ...).

    onset and offset are distributions over distance classes. They are filled only where
    probability reaches the voting floor.
    """

    probability: np.ndarray
    onset: np.ndarray
    offset: np.ndarray


@njit(cache=True, nogil=True)
def _predict(
    forest: Any,
    roots: np.ndarray,
    nodes: np.ndarray,
    values: np.ndarray,
    row: np.ndarray,
    at: np.ndarray,
    out: np.ndarray,
) -> None:
    """Overwrite out (n_outputs,) with one forest's mean leaf for row; at is scratch."""
    for tree in range(forest.n_trees):
        at[tree] = roots[forest.first_tree + tree]
    for _ in range(forest.depth):
        for tree in range(forest.n_trees):
            node = nodes[at[tree]]
            at[tree] = node.child + np.uint32(row[node.feature] > node.threshold)
    out[:] = 0
    for tree in range(forest.n_trees):
        first = nodes[at[tree]].values
        for i in range(np.uint64(forest.n_outputs)):
            out[i] += np.float32(values[first + i])
    for i in range(forest.n_outputs):
        out[i] *= np.float32(1 / (LEAF_SCALE * forest.n_trees))


@njit(cache=True, nogil=True)
def _cast_ballots(
    forests: np.ndarray,
    roots: np.ndarray,
    nodes: np.ndarray,
    values: np.ndarray,
    rows: np.ndarray,
    classes: np.ndarray,
    gate: float,
    floor: float,
    at: np.ndarray,
    probability: np.ndarray,
    onset: np.ndarray,
    offset: np.ndarray,
) -> None:
    """Fill the arrays of Ballots from rows (n_streams, n_steps, n_features), for classes alone."""
    n_classes = probability.shape[2]
    chance = np.empty(1, np.float32)
    for stream in range(rows.shape[0]):
        for step in range(rows.shape[1]):
            row = rows[stream, step]
            _predict(forests[0], roots, nodes, values, row, at, chance)
            if chance[0] < gate:
                continue
            for c in classes:
                _predict(forests[1 + c], roots, nodes, values, row, at, chance)
                probability[stream, step, c] = chance[0]
                if chance[0] >= floor:
                    _predict(
                        forests[1 + n_classes + c],
                        roots,
                        nodes,
                        values,
                        row,
                        at,
                        onset[stream, step, c],
                    )
                    _predict(
                        forests[1 + 2 * n_classes + c],
                        roots,
                        nodes,
                        values,
                        row,
                        at,
                        offset[stream, step, c],
                    )


def _join(forests: Sequence[Forest]) -> tuple[np.ndarray, ...]:
    """Put all forests in one table, so that one kernel call can run any of them."""
    index, roots, tables = [], [], []
    n_trees = n_nodes = n_values = 0
    for forest in forests:
        n_outputs = forest.leaves.shape[1]
        nodes = np.empty(forest.child.size, _NODE)
        nodes["feature"], nodes["threshold"] = forest.feature, forest.threshold
        nodes["child"] = forest.child + n_nodes
        nodes["values"] = n_values + n_outputs * (np.cumsum(forest.is_leaf) - 1).clip(0)
        index.append((n_trees, forest.n_trees, forest.depth, n_outputs))
        roots.append(n_nodes + np.arange(forest.n_trees, dtype=np.uint32))
        tables.append(nodes)
        n_trees += forest.n_trees
        n_nodes += nodes.size
        n_values += forest.leaves.size
    values = np.concatenate([forest.leaves.ravel() for forest in forests])
    return np.array(index, _FOREST), np.concatenate(roots), np.concatenate(tables), values


class ForestRunner:
    """Asks the background forest, then the category forests, then likely classes' localisers."""

    def __init__(
        self, forests: Forests, classes: Sequence[int], *, gate: float, floor: float
    ) -> None:
        self._tables = _join(forests.in_order())
        self._choices = np.array(classes, np.int64), np.float32(gate), np.float32(floor)
        self._at = np.empty(self._tables[0]["n_trees"].max(), np.uint32)
        self._n_classes = len(forests.category)
        self._n_distances = forests.onset[0].leaves.shape[1], forests.offset[0].leaves.shape[1]

    def push(self, rows: np.ndarray) -> Ballots:
        """rows is the net's output, shaped (n_streams, n_steps, n_outputs)."""
        shape = (*rows.shape[:2], self._n_classes)
        onset, offset = (np.empty((*shape, n), np.float32) for n in self._n_distances)
        ballots = Ballots(np.zeros(shape, np.float32), onset, offset)
        _cast_ballots(*self._tables, rows, *self._choices, self._at, *ballots)
        return ballots
