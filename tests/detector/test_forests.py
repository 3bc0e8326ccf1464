"""Tables compiled through treelite, against scikit-learn."""

import numpy as np
import pytest
from sklearn.ensemble import RandomForestClassifier

from aedstream.detector.forests import ForestRunner, Forests
from aedstream.training.fit.tree_layout import compile_forest

COLUMNS = np.array([5, 0, 3])


def fit(rows, answers, depth):
    return RandomForestClassifier(7, max_depth=depth, random_state=0).fit(rows[:, COLUMNS], answers)


@pytest.mark.parametrize("depth", [1, 5, None])
def test_ballots_agree_with_scikit_learn_even_on_a_threshold(depth):
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(600, 6)).astype(np.float32)
    binary = fit(rows, rows[:, 5] + rng.normal(size=600) > 0, depth)
    distances = fit(rows, rng.choice([0, 1, 3], 600), depth)  # class 2 is never seen
    edges = np.concatenate(
        [tree.tree_.threshold for forest in (binary, distances) for tree in forest]
    ).astype(np.float32)
    rows = np.concatenate([rows, np.tile(edges[:, None], 6)])
    yes, localiser = (
        compile_forest(binary, COLUMNS, np.array([True])),
        compile_forest(distances, COLUMNS, np.arange(4)),
    )
    ballots = ForestRunner(
        Forests(yes, (yes,), (localiser,), (localiser,)), [0], gate=0, floors=[0]
    ).push(rows[None])
    np.testing.assert_allclose(
        ballots.probability[0, :, 0], binary.predict_proba(rows[:, COLUMNS])[:, 1], atol=1e-5
    )
    expected = np.insert(distances.predict_proba(rows[:, COLUMNS]), 2, 0, axis=1)
    np.testing.assert_allclose(ballots.onset[0, :, 0], expected, atol=1e-5)
    np.testing.assert_allclose(ballots.offset[0, :, 0], expected, atol=1e-5)


def test_the_background_forest_gates_the_others():
    rows = np.random.default_rng(0).normal(size=(200, 6)).astype(np.float32)
    gate, always = (
        compile_forest(fit(rows, y, None), COLUMNS, np.array([True]))
        for y in (rows[:, 0] > 0, rows[:, 5] > -2)
    )
    runner = ForestRunner(
        Forests(gate, (always,) * 2, (always,) * 2, (always,) * 2), [1], gate=0.5, floors=[0.1, 0.1]
    )
    probes = np.zeros((1, 2, 6), np.float32)
    probes[0, :, 0] = -2, 2
    assert runner.push(probes).probability[0].tolist() == [[0, 0], [0, pytest.approx(1)]]
