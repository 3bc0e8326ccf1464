"""Many logistic regressions on one set of rows, fitted together."""

from typing import NamedTuple

import numpy as np
from scipy import optimize, special

_MAX_ITERATIONS = 60
# Each variance is raised by this share of their mean, so that none is zero.
_VARIANCE_FLOOR_SHARE = 1e-3
# In scaling an axis for the optimiser, its penalty counts this many times beside its variance.
_PENALTY_CURVATURE = 50
_BIAS_PENALTY = 1e-6
# Keeps the odds within float32.
_LOG_ODDS_LIMITS = (-30, 80)


class _Whitening(NamedTuple):
    """basis is (column, axis). ridge (axis,) is the penalty on a weight along each of its axes."""

    basis: np.ndarray
    ridge: np.ndarray


def _whiten(centred: np.ndarray, penalty: float) -> _Whitening:
    """Whitened, the problem takes tens of iterations instead of thousands."""
    variances, axes = np.linalg.eigh(centred.T.astype(float) @ centred / len(centred))
    variances = variances.clip(0) + _VARIANCE_FLOOR_SHARE * variances.mean()
    spreads = np.sqrt(variances)
    penalties = penalty * spreads * spreads.mean()
    scales = 1 / np.sqrt(variances + _PENALTY_CURVATURE * penalties)
    return _Whitening(basis=(axes * scales).astype(np.float32), ridge=penalties * scales**2)


def fit_discriminants(
    rows: np.ndarray, answers: np.ndarray, row_weights: np.ndarray, penalty: float
) -> tuple[np.ndarray, np.ndarray]:
    """Return weights (problem, column) and biases, from answers and row_weights (row, problem).

    The loss is the weighted sum of log losses, plus a ridge penalty. That is halfway between
    the plain one and one on whitened rows, which generalised best from five recordings.
    """
    mean = rows.mean(axis=0)
    centred = rows - mean
    whitening = _whiten(centred, penalty)
    # The last input is always 1, so a solution (input, problem) ends with the biases.
    inputs = np.column_stack([centred @ whitening.basis, np.ones(len(rows), np.float32)])
    ridge = np.r_[whitening.ridge, _BIAS_PENALTY][:, None]
    wrong_sign = np.where(answers, np.float32(-1), np.float32(1))
    row_weights = row_weights.astype(np.float32)

    def loss_and_gradient(flat: np.ndarray) -> tuple[float, np.ndarray]:
        solution = flat.reshape(inputs.shape[1], -1)
        logits = inputs @ solution.astype(np.float32)
        wrong_odds = np.exp((wrong_sign * logits).clip(*_LOG_ODDS_LIMITS))
        log_loss = (row_weights * np.log1p(wrong_odds)).sum(dtype=float)
        errors = row_weights * wrong_sign * wrong_odds / (1 + wrong_odds)
        gradient = inputs.T @ errors + ridge * solution
        return log_loss + (ridge * solution**2).sum() / 2, gradient.ravel()

    positive_weight = np.where(answers, row_weights, 0).sum(axis=0)
    start = np.zeros((inputs.shape[1], answers.shape[1]))
    start[-1] = special.logit((positive_weight + 1e-6) / (row_weights.sum(axis=0) + 2e-6))
    result = optimize.minimize(
        loss_and_gradient,
        start.ravel(),
        jac=True,
        method="L-BFGS-B",
        options={"maxiter": _MAX_ITERATIONS},
    )
    solution = result.x.reshape(start.shape)
    weight = (whitening.basis @ solution[:-1]).T
    bias = solution[-1] - weight @ mean
    return weight.astype(np.float32), bias.astype(np.float32)
