"""Runs forests from one table of nodes, many trees at a time and without branches.

Indices here are unsigned, which spares numba its check for negative ones.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from .cache import kernel, lean_kernel
from .memory import prefetch, uint16_pointer
from .tree_nodes import INFINITY_KEY, key_of, pack_nodes
from .trees import LEAF_SCALE, Forest

# Trees that step together: enough to wait out a fetch from memory, few enough to stay in cache.
_GROUP_TREES = 320
# Steps before the first check for leaves, and between later ones. Each check takes a step too,
# so trees of the usual depth of 12 are checked twice at most.
_FIRST_STEPS = 8
_LATER_STEPS = 3
# One run over some trees. A plain forest is one pass, and a cascade is several.
_PASS = np.dtype(
    [(name, "u8") for name in ("first_tree", "n_trees", "n_outputs", "shift", "leaves_address")],
    align=True,
)


class _Passes(np.ndarray):
    """Keeps alive the leaves to which it points. They are most of a model, so are not copied."""

    leaves: list[np.ndarray]


class TreeTables(NamedTuple):
    """Forest i is passes[first_pass[i] : first_pass[i + 1]]. roots has each tree's first node.

    Passes hold addresses, so tables cannot be saved or sent to another process.
    """

    first_pass: np.ndarray
    passes: np.ndarray
    roots: np.ndarray
    nodes: np.ndarray
    most_added_columns: int
    most_outputs: int


class Scratch(NamedTuple):
    """keys has a row's n_columns, and then what a cascade adds.

    outputs is the caller's, and has room for any forest's. The rest are for one pass.
    """

    n_columns: int
    keys: np.ndarray
    at_node: np.ndarray
    reached: np.ndarray
    sums: np.ndarray
    outputs: np.ndarray


def join_forests(forests: Sequence[Forest]) -> TreeTables:
    """Put forests in one table, so that one kernel call can run any of them."""
    parts = []
    leaves = []
    records = []
    first_pass = [0]
    n_trees = 0
    for last in forests:
        for forest in last.with_earlier():
            parts.append(forest)
            leaves.append(np.ascontiguousarray(forest.leaves, np.uint16))
            address = leaves[-1].ctypes.data
            for shift in forest.shifts:
                records.append((n_trees, forest.n_trees, forest.n_outputs, shift, address))
            n_trees += forest.n_trees
        first_pass.append(len(records))
    passes = _Passes(len(records), _PASS)
    passes[:] = records
    passes.leaves = leaves
    nodes, roots = pack_nodes(parts)
    return TreeTables(
        first_pass=np.array(first_pass),
        passes=passes.view(np.ndarray),
        roots=roots,
        nodes=nodes,
        most_added_columns=max(forest.n_added_columns for forest in forests),
        most_outputs=max(forest.n_outputs for forest in parts),
    )


@kernel
def new_scratch(tables: TreeTables, n_columns: int) -> Scratch:
    keys = np.empty(n_columns + tables.most_added_columns, np.uint32)
    at_node = np.empty(_GROUP_TREES, np.uint32)
    reached = np.empty(_GROUP_TREES, np.uint32)
    sums = np.empty(tables.most_outputs, np.uint64)
    outputs = np.empty(tables.most_outputs, np.float32)
    return Scratch(n_columns, keys, at_node, reached, sums, outputs)


@lean_kernel
def load_row(row: np.ndarray, scratch: Scratch) -> None:
    """Make this the row that predict_row reads."""
    keys = scratch.keys
    for i in range(len(row)):
        keys[i] = key_of(row[i])


@lean_kernel
def _step(nodes: np.ndarray, at: np.uint64, keys: np.ndarray) -> np.uint64:
    """Return the next node, which is fetched while the other trees step."""
    node = nodes[at]
    goes_right = keys[node.feature] > node.threshold
    child = at + np.uint64(node.jump) + np.uint64(goes_right)
    prefetch(nodes, child)
    return child


@lean_kernel
def _add_leaves(one_pass: Any, reached: np.ndarray, n_reached: np.uint64, sums: np.ndarray) -> None:
    """reached has what those leaves hold: see pack_nodes."""
    n_outputs = one_pass.n_outputs
    if n_outputs == 1:
        total = sums[0]
        for leaf in range(n_reached):
            total += reached[leaf]
        sums[0] = total
        return
    values = uint16_pointer(one_pass.leaves_address)
    for leaf in range(n_reached):
        first = reached[leaf] * n_outputs
        for i in range(n_outputs):
            sums[i] += values[first + i]


@lean_kernel
def _run_pass(one_pass: Any, tables: TreeTables, scratch: Scratch) -> None:
    """Overwrite the start of scratch.sums with the sum of the leaves that the row reaches."""
    nodes = tables.nodes
    keys = scratch.keys[one_pass.shift :]
    at_node = scratch.at_node
    reached = scratch.reached
    for i in range(one_pass.n_outputs):
        scratch.sums[i] = 0
    next_tree = one_pass.first_tree
    end_tree = next_tree + one_pass.n_trees
    n_moving = np.uint64(0)
    n_steps = _FIRST_STEPS
    while n_moving or next_tree < end_tree:
        # New trees take the places of those that have ended.
        while n_moving < _GROUP_TREES and next_tree < end_tree:
            at_node[n_moving] = tables.roots[next_tree]
            prefetch(nodes, at_node[n_moving])
            n_moving += np.uint64(1)
            next_tree += np.uint64(1)
        for _ in range(n_steps):
            for tree in range(n_moving):
                at_node[tree] = _step(nodes, np.uint64(at_node[tree]), keys)
        n_steps = _LATER_STEPS
        n_moved = n_moving
        n_moving = np.uint64(0)
        for tree in range(n_moved):
            # To spare a branch, each tree is written to both lists, and only one of them grows.
            at = np.uint64(at_node[tree])
            is_split = nodes[at].jump != 0
            reached[tree - n_moving] = nodes[at].threshold - INFINITY_KEY
            at_node[n_moving] = _step(nodes, at, keys)
            n_moving += np.uint64(is_split)
        _add_leaves(one_pass, reached, n_moved - n_moving, scratch.sums)


@lean_kernel
def predict_row(tables: TreeTables, forest: int, scratch: Scratch, out: np.ndarray) -> None:
    """Overwrite the start of out with one forest's outputs, for the row that was last loaded."""
    next_column = scratch.n_columns
    last_pass = tables.first_pass[forest + 1] - 1
    for number in range(tables.first_pass[forest], last_pass + 1):
        one_pass = tables.passes[number]
        _run_pass(one_pass, tables, scratch)
        scale = np.float32(1 / (LEAF_SCALE * one_pass.n_trees))
        for i in range(one_pass.n_outputs):
            mean = np.float32(scratch.sums[i]) * scale
            if number == last_pass:
                out[i] = mean
            else:
                scratch.keys[next_column] = key_of(mean)
                next_column += 1


@kernel
def _predict_rows(tables: TreeTables, rows: np.ndarray, out: np.ndarray) -> None:
    scratch = new_scratch(tables, rows.shape[1])
    for number in range(len(rows)):
        load_row(rows[number], scratch)
        predict_row(tables, 0, scratch, out[number])


class Predictor:
    """One forest, ready to be asked many times."""

    def __init__(self, forest: Forest) -> None:
        self._tables = join_forests([forest])
        self._n_outputs = forest.n_outputs

    def predict(self, rows: np.ndarray) -> np.ndarray:
        """Turn (n_rows, n_columns) into (n_rows, n_outputs)."""
        out = np.empty((len(rows), self._n_outputs), np.float32)
        _predict_rows(self._tables, np.ascontiguousarray(rows, np.float32), out)
        return out


def predict(forest: Forest, rows: np.ndarray) -> np.ndarray:
    """One forest's outputs (n_rows, n_outputs) for rows (n_rows, n_columns)."""
    return Predictor(forest).predict(rows)
