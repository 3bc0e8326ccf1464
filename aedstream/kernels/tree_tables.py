"""Runs forests from one table of nodes, many trees at a time and without branches."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from .cache import inline_kernel, kernel
from .trees import LEAF_SCALE, Forest

# Trees that step together: enough to hide each load's latency, few enough to stay in cache.
GROUP_TREES = 128
# Half of the usual depth, so that most trees are checked for a leaf only twice.
_STEPS_AT_ONCE = 6
# values is where a leaf's outputs begin in TreeTables.values.
_NODE = np.dtype(
    [("feature", np.uint32), ("threshold", np.float32), ("child", np.uint32), ("values", np.uint32)]
)
# One run over some trees. A plain forest is one pass, and a cascade is several.
_PASS = np.dtype([(name, np.int64) for name in ("first_tree", "n_trees", "n_outputs", "shift")])


class TreeTables(NamedTuple):
    """Forest i is passes[first_pass[i] : first_pass[i + 1]]. roots has each tree's first node."""

    first_pass: np.ndarray
    passes: np.ndarray
    roots: np.ndarray
    nodes: np.ndarray
    values: np.ndarray


def join_forests(forests: Sequence[Forest]) -> TreeTables:
    """Put forests in one table, so that one kernel call can run any of them."""
    first_pass = [0]
    passes = []
    roots = []
    nodes = []
    values = []
    n_trees = n_nodes = n_values = 0
    for last in forests:
        for forest in last.with_earlier():
            for shift in forest.shifts:
                passes.append((n_trees, forest.n_trees, forest.n_outputs, shift))
            roots.append(n_nodes + np.arange(forest.n_trees, dtype=np.uint32))
            nodes.append(_nodes_of(forest, n_nodes, n_values))
            values.append(forest.leaves.ravel())
            n_trees += forest.n_trees
            n_nodes += forest.child.size
            n_values += forest.leaves.size
        first_pass.append(len(passes))
    return TreeTables(
        first_pass=np.array(first_pass),
        passes=np.array(passes, _PASS),
        roots=np.concatenate(roots),
        nodes=np.concatenate(nodes),
        values=np.concatenate(values),
    )


def _nodes_of(forest: Forest, first_node: int, first_value: int) -> np.ndarray:
    leaf_numbers = (np.cumsum(forest.is_leaf) - 1).clip(0)
    nodes = np.empty(forest.child.size, _NODE)
    nodes["feature"] = forest.feature
    nodes["threshold"] = forest.threshold
    nodes["child"] = first_node + forest.child
    nodes["values"] = first_value + forest.n_outputs * leaf_numbers
    return nodes


@inline_kernel
def _run_pass(
    one_pass: Any, tables: TreeTables, row: np.ndarray, at_node: np.ndarray, out: np.ndarray
) -> None:
    """Overwrite the start of out with the mean leaf for row."""
    nodes = tables.nodes
    values = tables.values
    # Unsigned indices spare numba its check for negative ones.
    shift = np.uint64(one_pass.shift)
    end_tree = one_pass.first_tree + one_pass.n_trees
    for i in range(one_pass.n_outputs):
        out[i] = 0
    for first_tree in range(one_pass.first_tree, end_tree, GROUP_TREES):
        n_moving = min(GROUP_TREES, end_tree - first_tree)
        for tree in range(n_moving):
            at_node[tree] = tables.roots[first_tree + tree]
        while n_moving:
            # No step waits on another. Only then do trees that have reached a leaf drop out.
            for _ in range(_STEPS_AT_ONCE):
                for tree in range(n_moving):
                    node = nodes[at_node[tree]]
                    goes_right = row[shift + node.feature] > node.threshold
                    at_node[tree] = node.child + np.uint32(goes_right)
            n_moved = n_moving
            n_moving = 0
            for tree in range(n_moved):
                node = nodes[at_node[tree]]
                if node.child == at_node[tree]:
                    for i in range(np.uint64(one_pass.n_outputs)):
                        out[i] += np.float32(values[node.values + i])
                else:
                    at_node[n_moving] = at_node[tree]
                    n_moving += 1
    for i in range(one_pass.n_outputs):
        out[i] *= np.float32(1 / (LEAF_SCALE * one_pass.n_trees))


@kernel
def predict_row(
    tables: TreeTables,
    forest: int,
    row: np.ndarray,
    n_columns: int,
    scratch: np.ndarray,
    out: np.ndarray,
) -> None:
    """Overwrite the start of out with one forest's outputs for the first n_columns of row.

    Its earlier forests overwrite the rest of row. scratch is uint32 (GROUP_TREES,).
    """
    last_pass = tables.first_pass[forest + 1] - 1
    for number in range(tables.first_pass[forest], last_pass + 1):
        target = out if number == last_pass else row[n_columns:]
        _run_pass(tables.passes[number], tables, row, scratch, target)
        n_columns += tables.passes[number].n_outputs


@kernel
def _predict_rows(tables: TreeTables, rows: np.ndarray, n_added: int, out: np.ndarray) -> None:
    n_columns = rows.shape[1]
    row = np.empty(n_columns + n_added, np.float32)
    scratch = np.empty(GROUP_TREES, np.uint32)
    for number in range(len(rows)):
        for i in range(n_columns):
            row[i] = rows[number, i]
        predict_row(tables, 0, row, n_columns, scratch, out[number])


class Predictor:
    """One forest, ready to be asked many times."""

    def __init__(self, forest: Forest) -> None:
        self._tables = join_forests([forest])
        self._n_added = forest.n_added_columns
        self._n_outputs = forest.n_outputs

    def predict(self, rows: np.ndarray) -> np.ndarray:
        """Turn (n_rows, n_columns) into (n_rows, n_outputs)."""
        out = np.empty((len(rows), self._n_outputs), np.float32)
        _predict_rows(self._tables, np.ascontiguousarray(rows, np.float32), self._n_added, out)
        return out


def predict(forest: Forest, rows: np.ndarray) -> np.ndarray:
    """One forest's outputs (n_rows, n_outputs) for rows (n_rows, n_columns)."""
    return Predictor(forest).predict(rows)
