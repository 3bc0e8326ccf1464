"""Many logistic regressions on one set of rows, fitted together."""

import numpy as np
from scipy import optimize, special


def fit_discriminants(
    rows: np.ndarray, answers: np.ndarray, weights: np.ndarray, penalty: float
) -> tuple[np.ndarray, np.ndarray]:
    """Return weights (problem, column) and biases, from answers and weights (row, problem).

    The loss is the weighted sum of log losses, plus a ridge penalty. That is halfway between
    the plain one and one on whitened rows, which generalised best from five recordings.
    """
    mean = rows.mean(axis=0)
    centred = rows - mean
    # Whitened, the problem takes tens of iterations instead of thousands.
    variances, axes = np.linalg.eigh(centred.T.astype(float) @ centred / len(rows))
    variances = variances.clip(0) + 1e-3 * variances.mean()
    stiffness = penalty * np.sqrt(variances) * np.sqrt(variances).mean()
    scales = 1 / np.sqrt(variances + 50 * stiffness)
    basis = (axes * scales).astype(np.float32)
    inputs = np.column_stack([centred @ basis, np.ones(len(rows), np.float32)])
    ridge = np.r_[stiffness * scales**2, 1e-6][:, None]
    signs, weights = 1 - 2 * answers.astype(np.float32), weights.astype(np.float32)

    def loss(flat: np.ndarray) -> tuple[float, np.ndarray]:
        solution = flat.reshape(inputs.shape[1], -1)
        wrongness = (signs * (inputs @ solution.astype(np.float32))).clip(-30, 80)
        odds = np.exp(wrongness)
        total = (weights * np.log1p(odds)).sum(dtype=float) + (ridge * solution**2).sum() / 2
        slope = inputs.T @ (weights * signs * odds / (1 + odds)) + ridge * solution
        return total, slope.ravel()

    start = np.zeros((inputs.shape[1], answers.shape[1]))
    start[-1] = special.logit(((weights * answers).sum(0) + 1e-6) / (weights.sum(0) + 2e-6))
    found = optimize.minimize(
        loss, start.ravel(), jac=True, method="L-BFGS-B", options={"maxiter": 60}
    ).x.reshape(start.shape)
    weight = (basis @ found[:-1]).T
    return weight.astype(np.float32), (found[-1] - weight @ mean).astype(np.float32)
