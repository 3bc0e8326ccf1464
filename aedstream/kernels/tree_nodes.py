"""Packs forests' nodes so that a path through a tree touches little memory.

A tree's nodes lie together. A node's two children are neighbours, and those of the child with more
descendants come next, since most rows go that way.

Thresholds and rows are held as keys: unsigned integers that sort as the floats do. A step is then
one comparison and one addition with carry.
"""

from collections.abc import Sequence

import numpy as np

from .cache import lean_kernel
from .trees import Forest

_SIGN_BIT = np.uint32(0x8000_0000)
# No row has a larger key, so a leaf's threshold is this plus whatever the leaf must hold.
INFINITY_KEY = np.uint32(0xFF80_0000)
# jump is how far on the left child lies. At a leaf it is 0, so a tree may step on past its end.
_NODE = np.dtype([("threshold", "u4"), ("feature", "u2"), ("jump", "u2")], align=True)
# For the rare model with numbers too large for those fields.
_WIDE_NODE = np.dtype([("threshold", "u8"), ("feature", "u4"), ("jump", "u4")], align=True)


@lean_kernel
def key_of(value: np.float32) -> np.uint32:
    """Not-a-number exceeds no threshold, so it has the lowest key."""
    if value != value:
        return np.uint32(0)
    # Adding 0 turns -0 into 0.
    bits = np.float32(value + np.float32(0)).view(np.uint32)
    return np.uint32(~bits if bits >= _SIGN_BIT else bits + _SIGN_BIT)


def pack_nodes(forests: Sequence[Forest]) -> tuple[np.ndarray, np.ndarray]:
    """Return all of the nodes, and the index among them of each tree's root.

    A leaf of one output holds its value. Any other holds its number among its forest's leaves.
    """
    try:
        return _pack_as(_NODE, forests)
    except OverflowError:
        return _pack_as(_WIDE_NODE, forests)


def _pack_as(node_type: np.dtype, forests: Sequence[Forest]) -> tuple[np.ndarray, np.ndarray]:
    nodes = np.empty(sum(forest.child.size for forest in forests), node_type)
    roots = []
    first = 0
    for forest in forests:
        if forest.n_outputs == 1:
            contents = forest.leaves[:, 0].astype(np.uint32)
        else:
            contents = np.arange(len(forest.leaves), dtype=np.uint32)
        places, *scratch = np.zeros((3, forest.child.size), np.uint32)
        _place_nodes(forest.child, forest.n_trees, places, *scratch)
        splits = forest.feature, forest.threshold, forest.child
        if not _write_nodes(*splits, contents, places, nodes[first:]):
            raise OverflowError
        roots.append(first + places[: forest.n_trees])
        first += places.size
    return nodes, np.concatenate(roots)


@lean_kernel
def _place_nodes(
    child: np.ndarray,
    n_trees: int,
    places: np.ndarray,
    n_below: np.ndarray,
    first_below: np.ndarray,
) -> None:
    """Fill three arrays of zeros: each node's new index, and its descendants' count and first."""
    for node in range(len(child) - 1, -1, -1):
        left = child[node]
        if left != node:
            n_below[node] = 2 + n_below[left] + n_below[left + 1]
    end = 0
    for root in range(n_trees):
        places[root] = end
        first_below[root] = end + 1
        end += 1 + n_below[root]
    for node in range(len(child)):
        left = child[node]
        if left == node:
            continue
        right = left + 1
        places[left] = first_below[node]
        places[right] = first_below[node] + 1
        larger, smaller = (left, right) if n_below[left] >= n_below[right] else (right, left)
        first_below[larger] = first_below[node] + 2
        first_below[smaller] = first_below[larger] + n_below[larger]


@lean_kernel
def _write_nodes(
    feature: np.ndarray,
    threshold: np.ndarray,
    child: np.ndarray,
    contents: np.ndarray,
    places: np.ndarray,
    nodes: np.ndarray,
) -> bool:
    """Overwrite the start of nodes, and return whether every number fitted its field."""
    n_leaves = 0
    for old in range(len(child)):
        key = np.uint64(INFINITY_KEY)
        if child[old] == old:
            key += contents[n_leaves]
            n_leaves += 1
        elif threshold[old] < np.inf:
            key = np.uint64(key_of(threshold[old]))
        jump = places[child[old]] - places[old]
        node = nodes[places[old]]
        node.threshold = key
        node.feature = feature[old]
        node.jump = jump
        if node.threshold != key or node.feature != feature[old] or node.jump != jump:
            return False
    return True
