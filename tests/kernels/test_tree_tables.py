"""The table kernel, against a walk through the forest's own arrays."""

import gc
import weakref

import numpy as np
import pytest

from aedstream.kernels.tree_tables import Predictor, predict
from aedstream.kernels.trees import LEAF_SCALE, Forest

AWKWARD = np.float32([-np.inf, -3e38, -1, -1e-45, -0.0, 0, 1e-45, 1, 3e38, np.inf, np.nan, -np.nan])


def random_forest(rng, n_trees, depth, n_columns, n_outputs, split_share=0.55):
    is_split = []
    width = n_trees
    for _ in range(depth):
        is_split.append(rng.random(width) < split_share)
        width = 2 * is_split[-1].sum()
    is_split = np.concatenate([*is_split, np.zeros(width, bool)])
    size = is_split.size
    left = n_trees + 2 * (np.cumsum(is_split) - 1)
    return Forest(
        n_trees,
        feature=rng.integers(n_columns, size=size, dtype=np.int32),
        threshold=np.where(is_split, rng.choice(AWKWARD, size), np.float32(np.inf)),
        child=np.where(is_split, left, np.arange(size)).astype(np.int32),
        leaves=rng.integers(LEAF_SCALE + 1, size=((~is_split).sum(), n_outputs), dtype=np.uint16),
    )


def walk(forest, rows):
    at = np.tile(np.arange(forest.n_trees), (len(rows), 1))
    while (forest.child[at] != at).any():
        values = np.take_along_axis(rows, forest.feature[at], axis=1)
        at = forest.child[at] + (values > forest.threshold[at])
    leaf_numbers = np.cumsum(forest.is_leaf) - 1
    return forest.leaves[leaf_numbers[at]].mean(axis=1) / LEAF_SCALE


@pytest.mark.parametrize("n_outputs", [1, 2, 27, 60])
@pytest.mark.parametrize(("n_trees", "depth"), [(1, 0), (24, 12), (1000, 30)])
def test_every_tree_counts_once_whatever_the_row_holds(n_trees, depth, n_outputs):
    rng = np.random.default_rng(0)
    forest = random_forest(rng, n_trees, depth, 20, n_outputs)
    rows = rng.choice(AWKWARD, (30, 20))
    np.testing.assert_allclose(predict(forest, rows), walk(forest, rows), atol=2e-7)


@pytest.mark.parametrize(("depth", "n_columns"), [(3, 100_000), (17, 20)])
def test_very_long_rows_and_very_large_trees_work(depth, n_columns):
    rng = np.random.default_rng(0)
    forest = random_forest(rng, 2, depth, n_columns, 2, split_share=1)
    rows = rng.choice(AWKWARD, (30, n_columns))
    np.testing.assert_allclose(predict(forest, rows), walk(forest, rows), atol=2e-7)


def test_tables_keep_the_leaves_alive_for_as_long_as_they_live():
    forest = random_forest(np.random.default_rng(0), 3, 4, 5, 2)
    leaves = weakref.ref(forest.leaves)
    predictor = Predictor(forest)
    del forest
    gc.collect()
    assert leaves() is not None
    del predictor
    assert leaves() is None
