"""Lays trees out as the detector's tables: from scikit-learn through treelite, or from others."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import treelite

from ...kernels.trees import LEAF_SCALE, Forest


def _round_down(thresholds: np.ndarray) -> np.ndarray:
    """Rounding up to float32 would send a row that equals the result to the wrong side."""
    rounded = thresholds.astype(np.float32)
    return np.where(rounded > thresholds, np.nextafter(rounded, np.float32(-np.inf)), rounded)


def _lay_out(
    roots: np.ndarray,
    children: np.ndarray,
    feature: np.ndarray,
    threshold: np.ndarray,
    values: np.ndarray,
) -> Forest:
    """children (node, 2) is negative at a leaf, whose probabilities are in values (node, output).

    Breadth first over all trees at once puts the roots first and each pair of children together.
    """
    levels = [roots]
    while (below := children[levels[-1]].ravel()).max() >= 0:
        levels.append(below[below >= 0])
    order = np.concatenate(levels)
    is_leaf = children[order, 0] < 0
    child = np.where(is_leaf, np.arange(order.size), roots.size + 2 * (np.cumsum(~is_leaf) - 1))
    return Forest(
        n_trees=roots.size,
        feature=np.where(is_leaf, 0, feature[order]).astype(np.int32),
        threshold=_round_down(np.where(is_leaf, np.inf, threshold[order])),
        child=child.astype(np.int32),
        leaves=np.round(values[order[is_leaf]] * LEAF_SCALE).astype(np.uint16),
    )


def _joined(parts: Sequence[tuple[np.ndarray, ...]]) -> list[np.ndarray]:
    """Concatenate sets of _lay_out's arguments, renumbering their nodes."""
    starts = np.cumsum([0] + [len(part[1]) for part in parts])
    shifted = [
        (roots + start, np.where(children < 0, -1, children + start), *rest)
        for start, (roots, children, *rest) in zip(starts, parts, strict=False)
    ]
    return [np.concatenate(arrays) for arrays in zip(*shifted, strict=True)]


def _opened(forest: Forest) -> tuple[np.ndarray, ...]:
    """The arguments from which _lay_out would make this forest."""
    is_leaf = forest.is_leaf
    children = np.where(is_leaf[:, None], -1, forest.child[:, None] + [0, 1])
    values = forest.leaves[(np.cumsum(is_leaf) - 1).clip(0)] / LEAF_SCALE
    return np.arange(forest.n_trees), children, forest.feature, forest.threshold, values


def compile_forest(fitted: Any, columns: np.ndarray, outputs: np.ndarray) -> Forest:
    """Make tables that read the columns that fitted saw, and give the classes in outputs."""
    if fitted.n_classes_ == 1:
        return constant(fitted.classes_[0] == outputs, len(fitted.estimators_))
    model, parts = treelite.sklearn.import_model(fitted), []
    for index in range(model.num_tree):
        field = model.get_tree_accessor(index).get_field
        children = np.column_stack([field("cleft"), field("cright")])
        cells = field("leaf_vector_begin").astype(int)[:, None] + np.arange(fitted.n_classes_)
        values = field("leaf_vector").take(cells, mode="clip") @ (
            fitted.classes_[:, None] == outputs
        )
        feature = columns[field("split_index")]
        parts.append((np.zeros(1, int), children, feature, field("threshold").copy(), values))
    return _lay_out(*_joined(parts))


def constant(probabilities: np.ndarray, n_trees: int) -> Forest:
    zeros = np.zeros(n_trees, int)
    values = np.tile(np.asarray(probabilities, float), (n_trees, 1))
    return _lay_out(np.arange(n_trees), np.full((n_trees, 2), -1), zeros, zeros, values)


def pool(forests: Sequence[Forest]) -> Forest:
    """One forest of all their trees."""
    return _lay_out(*_joined([_opened(forest) for forest in forests]))


def branch(column: int, threshold: float, low: Forest, high: Forest) -> Forest:
    """A forest that answers as high where a column exceeds threshold, and elsewhere as low."""
    n = low.n_trees
    roots, children, *rest = _joined([_opened(low), _opened(high)])
    tops = np.full(n, column), np.full(n, threshold), np.zeros((n, low.n_outputs))
    return _lay_out(
        len(children) + np.arange(n),
        np.r_[children, roots.reshape(2, n).T],
        *map(np.concatenate, zip(rest, tops, strict=True)),
    )
