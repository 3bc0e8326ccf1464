"""Random forests as flat tables, and the kernel that runs them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np

from ..kernels.cache import inline_kernel, kernel
from ..kernels.sharing import shared

LEAF_SCALE = 65535
# Trees that step together: enough to hide each load's latency, few enough to stay in cache.
_GROUP_TREES, _STEPS_AT_ONCE = 128, 6
_NODE = np.dtype(
    [("feature", np.uint32), ("threshold", np.float32), ("child", np.uint32), ("values", np.uint32)]
)
_PASS = np.dtype([(name, np.int64) for name in ("first_tree", "n_trees", "n_outputs", "shift")])


@dataclass(frozen=True, eq=False)
class Forest:
    """Trees whose nodes share one set of arrays. The first n_trees nodes are the roots.

    A row goes from node i to child[i] if row[feature[i]] <= threshold[i], and to child[i] + 1
    otherwise. A leaf is its own child, with an infinite threshold, so a tree may step on past
    its end. leaves (n_leaves, n_outputs) holds probabilities times LEAF_SCALE, in
    the order of the nodes.

    A cascade's lower levels are its earlier forests. In turn, each is run once for each of its
    shifts, on the row less that many leading columns, and adds its outputs to the row's end.
    """

    n_trees: int
    feature: np.ndarray
    threshold: np.ndarray
    child: np.ndarray
    leaves: np.ndarray
    earlier: tuple["Forest", ...] = ()
    shifts: tuple[int, ...] = (0,)

    @property
    def is_leaf(self) -> np.ndarray:
        return self.child == np.arange(self.child.size)

    @property
    def n_outputs(self) -> int:
        return self.leaves.shape[1]


@dataclass(frozen=True, eq=False)
class Forests:
    """background gives the chance that any class is active. The others hold one forest a class.

    If exclusive, category is one forest with an output for each class, of which only the winner
    votes. A decoder that takes no votes has no onset or offset forests.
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
    def ballot_sizes(self) -> tuple[int, int, int]:
        """The numbers of classes, onset distances and offset distances."""
        n_onsets, n_offsets = (own[0].n_outputs if own else 0 for own in (self.onset, self.offset))
        return self.n_classes, n_onsets, n_offsets

    def in_order(self) -> tuple[Forest, ...]:
        return (self.background, *self.category, *self.onset, *self.offset)

    def every(self) -> tuple[Forest, ...]:
        """The forests in order, each after its earlier ones."""
        return tuple(part for last in self.in_order() for part in (*last.earlier, last))


class Ballots(NamedTuple):
    """What the forests say, shaped (stream, step, class, ...).

    onset and offset are distributions over distance classes. They are filled only where
    probability reaches the voting floor.
    """

    probability: np.ndarray
    onset: np.ndarray
    offset: np.ndarray


class ForestExecutor(Protocol):
    def push(self, rows: np.ndarray) -> Ballots: ...


ForestBackend = Callable[..., ForestExecutor]


@inline_kernel
def _average(one: Any, tables: Any, row: np.ndarray, at: np.ndarray, out: np.ndarray) -> None:
    """Overwrite the start of out with one forest's mean leaf for row; at is scratch."""
    _, _, roots, nodes, values = tables
    shift = np.uint64(one.shift)
    for i in range(one.n_outputs):
        out[i] = 0
    for first in range(one.first_tree, one.first_tree + one.n_trees, _GROUP_TREES):
        n_moving = min(_GROUP_TREES, one.first_tree + one.n_trees - first)
        for tree in range(n_moving):
            at[tree] = roots[first + tree]
        while n_moving:
            # No step waits on another. Only then do trees that have reached a leaf drop out.
            for _ in range(_STEPS_AT_ONCE):
                for tree in range(n_moving):
                    node = nodes[at[tree]]
                    at[tree] = node.child + np.uint32(row[shift + node.feature] > node.threshold)
            n_before, n_moving = n_moving, 0
            for tree in range(n_before):
                node = nodes[at[tree]]
                if node.child == at[tree]:
                    for i in range(np.uint64(one.n_outputs)):
                        out[i] += np.float32(values[node.values + i])
                else:
                    at[n_moving] = at[tree]
                    n_moving += 1
    for i in range(one.n_outputs):
        out[i] *= np.float32(1 / (LEAF_SCALE * one.n_trees))


@kernel
def _predict(
    index: int, tables: Any, row: np.ndarray, n_columns: int, at: np.ndarray, out: np.ndarray
) -> None:
    """Run forest number index, after its earlier ones, which overwrite row past n_columns."""
    bounds, passes = tables[0], tables[1]
    for p in range(bounds[index], bounds[index + 1]):
        _average(passes[p], tables, row, at, row[n_columns:] if p + 1 < bounds[index + 1] else out)
        n_columns += passes[p].n_outputs


@kernel
def empty_ballots(sizes: tuple[int, int, int], n_streams: int, n_steps: int) -> Any:
    return (
        np.zeros((n_streams, n_steps, sizes[0]), np.float32),
        np.empty((n_streams, n_steps, sizes[0], sizes[1]), np.float32),
        np.empty((n_streams, n_steps, sizes[0], sizes[2]), np.float32),
    )


@kernel
def advance_forests(state: Any, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the arrays of Ballots for rows (n_streams, n_steps, n_columns), for classes alone."""
    tables, sizes, classes, n_added, exclusive, gate, floors = state
    probability, onset, offset = empty_ballots(sizes, rows.shape[0], rows.shape[1])
    n_classes, n_columns = probability.shape[2], rows.shape[2]
    localisers = 2 if exclusive else 1 + n_classes
    chance, at = np.empty(n_classes, np.float32), np.empty(_GROUP_TREES, np.uint32)
    row = np.empty(n_columns + n_added, np.float32)
    for stream in range(rows.shape[0]):
        for step in range(rows.shape[1]):
            for i in range(n_columns):
                row[i] = rows[stream, step, i]
            _predict(0, tables, row, n_columns, at, chance)
            if chance[0] < gate:
                continue
            winner = 0
            if exclusive:
                _predict(1, tables, row, n_columns, at, chance)
                winner = int(chance.argmax())
            for c in classes:
                if not exclusive:
                    _predict(1 + c, tables, row, n_columns, at, chance)
                elif c != winner:
                    continue
                probability[stream, step, c] = chance[winner]
                if chance[winner] >= floors[c] and onset.shape[3]:
                    _predict(localisers + c, tables, row, n_columns, at, onset[stream, step, c])
                    index = localisers + n_classes + c
                    _predict(index, tables, row, n_columns, at, offset[stream, step, c])
    return probability, onset, offset


@shared
def _join(forests: Forests) -> tuple[np.ndarray, ...]:
    """Put all forests in one table, so that one kernel call can run any of them."""
    bounds, passes, roots, tables = [0], [], [], []
    n_trees = n_nodes = n_values = 0
    for last in forests.in_order():
        for forest in (*last.earlier, last):
            nodes = np.empty(forest.child.size, _NODE)
            nodes["feature"], nodes["threshold"] = forest.feature, forest.threshold
            nodes["child"] = forest.child + n_nodes
            nodes["values"] = n_values + forest.n_outputs * (np.cumsum(forest.is_leaf) - 1).clip(0)
            passes += [
                (n_trees, forest.n_trees, forest.n_outputs, shift) for shift in forest.shifts
            ]
            roots.append(n_nodes + np.arange(forest.n_trees, dtype=np.uint32))
            tables.append(nodes)
            n_trees += forest.n_trees
            n_nodes += nodes.size
            n_values += forest.leaves.size
        bounds.append(len(passes))
    values = np.concatenate([forest.leaves.ravel() for forest in forests.every()])
    index = np.array(bounds), np.array(passes, _PASS)
    return *index, np.concatenate(roots), np.concatenate(tables), values


class ForestRunner:
    """Asks the background forest, then the category forests, then likely classes' localisers."""

    def __init__(
        self, forests: Forests, classes: Sequence[int], *, gate: float, floors: Sequence[float]
    ) -> None:
        n_added = max(
            sum(part.n_outputs * len(part.shifts) for part in last.earlier)
            for last in forests.in_order()
        )
        limits = np.float32(gate), np.array(floors, np.float32)
        choices = np.array(classes, np.int64), n_added, forests.exclusive, *limits
        self.state = _join(forests), forests.ballot_sizes, *choices

    def push(self, rows: np.ndarray) -> Ballots:
        """rows is float32, shaped (n_streams, n_steps, n_columns)."""
        return Ballots(*advance_forests(self.state, rows))


def predict(forest: Forest, rows: np.ndarray) -> np.ndarray:
    """One forest's outputs (n_rows, n_outputs) for rows (n_rows, n_columns)."""
    yes = Forest(
        1, np.zeros(1, np.int32), np.full(1, np.inf, np.float32), np.zeros(1, np.int32),
        np.full((1, 1), LEAF_SCALE, np.uint16),
    )  # fmt: skip
    runner = ForestRunner(Forests(yes, (yes,), (forest,), (yes,)), [0], gate=0, floors=[0])
    return runner.push(np.ascontiguousarray(rows, np.float32)[None]).onset[0, :, 0]
