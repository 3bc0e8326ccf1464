"""Tables compiled through treelite, against scikit-learn."""

import numpy as np
import pytest
from sklearn.ensemble import RandomForestClassifier

from aedstream.detector.builder import build
from aedstream.detector.options import DetectionOptions
from aedstream.kernels.tree_tables import predict
from aedstream.model.decoders import VoteSpec
from aedstream.model.features import RelativeMelSpec
from aedstream.model.forests import Forests
from aedstream.model.frontend import FrontendSpec
from aedstream.model.model import Model
from aedstream.training.fit.tree_layout import compile_forest, constant

COLUMNS = np.array([5, 0, 3])


def scores_of(forests, rows, *, gate, floor, labels=None):
    """From a model whose rows have six columns."""
    n_classes = forests.n_classes
    edges = tuple(range(forests.n_distances[0]))
    halves = (0.5,) * n_classes
    decoder = VoteSpec(
        onset_edges=edges,
        offset_edges=edges,
        thresholds=halves,
        intercepts=halves,
        rates=halves,
        floors=(floor,) * n_classes,
        gate=gate,
    )
    frontend = FrontendSpec(RelativeMelSpec(n_bands=3), context_frames=1)
    model = Model(("a", "b")[:n_classes], frontend, forests, decoder)
    return build(model, DetectionOptions(labels), start_from="forests", stop_after="forests").push(
        rows
    )


def fit(rows, answers, depth):
    return RandomForestClassifier(7, max_depth=depth, random_state=0).fit(rows[:, COLUMNS], answers)


@pytest.mark.parametrize("depth", [1, 5, None])
def test_scores_agree_with_scikit_learn_even_on_a_threshold(depth):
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
    forests = Forests(yes, (yes,), (localiser,), (localiser,))
    # A floor cannot be 0, and a row that no tree believes in gets no votes.
    scores = scores_of(forests, rows[None], gate=0, floor=1e-9)
    voted = scores.probability[0, :, 0] > 0
    assert voted.sum() > 300
    np.testing.assert_allclose(
        scores.probability[0, :, 0], binary.predict_proba(rows[:, COLUMNS])[:, 1], atol=1e-5
    )
    expected = np.insert(distances.predict_proba(rows[:, COLUMNS]), 2, 0, axis=1)
    np.testing.assert_allclose(predict(localiser, rows), expected, atol=1e-5)
    np.testing.assert_allclose(scores.onset[0, voted, 0], expected[voted], atol=1e-5)
    np.testing.assert_allclose(scores.offset[0, voted, 0], expected[voted], atol=1e-5)


def test_the_background_forest_gates_the_others():
    rows = np.random.default_rng(0).normal(size=(200, 6)).astype(np.float32)
    gate, always = (
        compile_forest(fit(rows, y, None), COLUMNS, np.array([True]))
        for y in (rows[:, 0] > 0, rows[:, 5] > -2)
    )
    localisers = (constant(np.ones(2) / 2, 1),) * 2
    forests = Forests(gate, (always,) * 2, localisers, localisers)
    probes = np.zeros((1, 2, 6), np.float32)
    probes[0, :, 0] = -2, 2
    scores = scores_of(forests, probes, gate=0.5, floor=0.1, labels=["b"])
    assert scores.probability[0].tolist() == [[0, 0], [0, pytest.approx(1)]]
