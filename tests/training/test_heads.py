"""The small nets that teaching fits, and how they join a model."""

import numpy as np
import pytest
import torch
from scipy import special

from aedstream.detector.builder import build
from aedstream.detector.steps import whole_recording
from aedstream.kernels.layers import round_weights
from aedstream.kernels.tree_tables import predict
from aedstream.model.frontend import FrontendSpec
from aedstream.training.teach import heads
from aedstream.training.teach.heads import Examples, Head, fit_head, loss_gradient
from aedstream.training.teach.logistic_forest import logistic_forest
from aedstream.training.teach.outputs import append_outputs, with_head


def random_head(rng, n_columns, n_units, n_classes):
    shapes = (n_units, n_columns), n_units, (n_classes, n_units), n_classes
    return Head(*(round_weights(rng.normal(0, 0.2, shape)) for shape in shapes))


def test_the_gradient_agrees_with_torch():
    rng = np.random.default_rng(0)
    head = random_head(rng, 6, 9, 3)
    batch = Examples(rng.normal(size=(50, 6)), rng.random((50, 3)) < 0.3, rng.random((50, 3)))
    parts = Head(*(torch.tensor(part, dtype=float, requires_grad=True) for part in head))
    rows, answers, weights = (torch.tensor(part, dtype=float) for part in batch)
    hidden = torch.relu(rows @ parts.hidden_weight.T + parts.hidden_bias)
    loss = torch.nn.functional.binary_cross_entropy_with_logits(
        hidden @ parts.weight.T + parts.bias, answers, weights, reduction="sum"
    )
    loss += (
        heads._WEIGHT_DECAY / 2 * (parts.hidden_weight.square().sum() + parts.weight.square().sum())
    )
    loss.backward()
    for ours, theirs in zip(loss_gradient(head, batch), parts, strict=True):
        np.testing.assert_allclose(ours, theirs.grad, atol=1e-6)


def test_a_head_learns_a_sound_of_two_forms_with_everyday_ones_between_them():
    """No straight line tells these apart."""
    rng = np.random.default_rng(0)
    forms = rng.choice([-1, 0, 1], 4000, p=[0.05, 0.9, 0.05])
    rows = (7 + 3 * forms[:, None] + rng.normal(size=(4000, 8))).astype(np.float32)
    answers = forms[:, None] != 0
    weights = np.where(answers, 1 / 200, 1 / 1800).astype(np.float32)
    examples = Examples(rows[:2000], answers[:2000], weights[:2000])
    head = fit_head(examples, rows[forms == 0], 0.4, rng)
    is_found = head.logits(rows[2000:]) > 0
    assert is_found[answers[2000:]].mean() > 0.95
    assert is_found[~answers[2000:]].mean() < 0.02


def test_heads_share_the_trunk_and_leave_its_outputs_exactly_as_they_were(built_in, scene):
    def rows_of(frontend):
        return build(frontend, stop_after="nets").push(whole_recording(built_in, scene))[0]

    rng = np.random.default_rng(0)
    net = built_in.frontend.nets[0]
    embeddings = rows_of(FrontendSpec(built_in.features, (net.trunk(),)))
    first = random_head(rng, embeddings.shape[1], n_units=20, n_classes=3)
    second = random_head(rng, embeddings.shape[1], n_units=7, n_classes=2)
    model = append_outputs(built_in, with_head(net, first), np.array([0, 2]))
    model = append_outputs(model, with_head(net, second), np.array([1]))

    assert len(model.frontend.nets) == 1
    old_rows, logits = np.hsplit(rows_of(model.frontend), [net.n_outputs])
    np.testing.assert_array_equal(old_rows, rows_of(built_in.frontend))
    expected = np.column_stack([first.logits(embeddings)[:, ::2], second.logits(embeddings)[:, 1]])
    np.testing.assert_allclose(logits, expected, atol=1e-3)


def test_a_logistic_forest_keeps_the_log_odds_that_thresholds_reach():
    log_odds = np.linspace(-3, 7.5, 200, dtype=np.float32)
    probability = predict(logistic_forest(1, 24), np.column_stack([0 * log_odds, log_odds]))[:, 0]
    assert special.logit(probability) == pytest.approx(log_odds, abs=0.1)
    assert (np.diff(probability) >= 0).all()
