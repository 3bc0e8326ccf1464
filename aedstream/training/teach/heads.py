"""A head is a net with one hidden layer, from embeddings to logits. NumPy fits it in a second."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ...model.decoders import logistic

# The hidden layer has this many units for each class, within these limits.
_UNITS_PER_CLASS = 8
_UNIT_LIMITS = (128, 256)
# Each round draws its rows afresh, by what the head has learnt so far.
_N_ROUNDS = 6
# For up to _FEW_CLASSES. Past that, the batches grow with the square root of their number.
_BATCHES_PER_ROUND = 150
_FEW_CLASSES = 5
_BATCH_ROWS = 384
# A batch's rows are drawn by their weight as positives, as negatives, and as false alarms so far.
_POSITIVE_SHARE = 0.3
_NEGATIVE_SHARE = 0.3
_HARD_SHARE = 0.4
_LEARNING_RATE = 5e-3
_WEIGHT_DECAY = 6e-3
# Adam's: how fast it follows the gradient and its square.
_MEAN_RATE = 0.1
_SQUARE_RATE = 0.01

# Five recordings are soon learnt by heart, so no row is shown twice in the same form. Each gets
# this much of an everyday sound's embedding, and of white noise.
_EVERYDAY_NOISE = 0.6
_WHITE_NOISE = 0.4
# Drawing white noise would take as long as all the rest, so it comes from a table.
_N_NOISE_ROWS = 4096


class Head(NamedTuple):
    """hidden_weight is (unit, column), and weight is (class, unit)."""

    hidden_weight: np.ndarray
    hidden_bias: np.ndarray
    weight: np.ndarray
    bias: np.ndarray

    def hidden(self, rows: np.ndarray) -> np.ndarray:
        return np.maximum(rows @ self.hidden_weight.T + self.hidden_bias, 0)

    def logits(self, rows: np.ndarray) -> np.ndarray:
        """From (row, column) to (row, class)."""
        return self.hidden(rows) @ self.weight.T + self.bias


class Examples(NamedTuple):
    """rows is (row, column). answers and weights, which scale the log loss, are (row, class)."""

    rows: np.ndarray
    answers: np.ndarray
    weights: np.ndarray


class _Adam:
    """Changes the parameters in place, at a rate that falls to zero over n_steps."""

    def __init__(self, parameters: Sequence[np.ndarray], n_steps: int) -> None:
        self._parameters = parameters
        self._means = [np.zeros_like(each) for each in parameters]
        self._squares = [np.zeros_like(each) for each in parameters]
        self._n_steps = n_steps
        self._n_done = 0

    def step(self, gradients: Sequence[np.ndarray]) -> None:
        self._n_done += 1
        rate = _LEARNING_RATE * (1 - self._n_done / self._n_steps)
        filled_share = 1 - (1 - _SQUARE_RATE) ** self._n_done
        parts = zip(self._parameters, gradients, self._means, self._squares, strict=True)
        for parameter, gradient, mean, square in parts:
            mean += _MEAN_RATE * (gradient - mean)
            square += _SQUARE_RATE * (gradient**2 - square)
            parameter -= rate * mean / (np.sqrt(square / filled_share) + 1e-8)


def loss_gradient(head: Head, batch: Examples) -> Head:
    """Of the weighted sum of log losses, plus half of _WEIGHT_DECAY times each squared weight."""
    hidden = head.hidden(batch.rows)
    probability = logistic(hidden @ head.weight.T + head.bias)
    errors = (probability - batch.answers) * batch.weights
    hidden_errors = (errors @ head.weight) * (hidden > 0)
    return Head(
        hidden_weight=hidden_errors.T @ batch.rows + _WEIGHT_DECAY * head.hidden_weight,
        hidden_bias=hidden_errors.sum(axis=0),
        weight=errors.T @ hidden + _WEIGHT_DECAY * head.weight,
        bias=errors.sum(axis=0),
    )


def _untrained(examples: Examples, rng: np.random.Generator) -> Head:
    """It gives each class's prior odds, whatever the row."""
    n_columns = examples.rows.shape[1]
    n_classes = examples.answers.shape[1]
    n_units = int(np.clip(_UNITS_PER_CLASS * n_classes, *_UNIT_LIMITS))
    positive_weight = examples.weights.sum(axis=0, where=examples.answers)
    negative_weight = examples.weights.sum(axis=0, where=~examples.answers)
    return Head(
        hidden_weight=rng.standard_normal((n_units, n_columns), np.float32) / n_columns**0.5,
        hidden_bias=np.zeros(n_units, np.float32),
        weight=np.zeros((n_classes, n_units), np.float32),
        bias=np.log((positive_weight + 1e-6) / (negative_weight + 1e-6)),
    )


def _draw_chances(head: Head, examples: Examples) -> np.ndarray:
    """Each row's chance to be drawn. Most negatives are plainly negative, and teach little."""
    positive = np.where(examples.answers, examples.weights, 0)
    negative = examples.weights - positive
    hard = negative * logistic(head.logits(examples.rows))
    chances = np.zeros(len(examples.rows))
    parts = (positive, _POSITIVE_SHARE), (negative, _NEGATIVE_SHARE), (hard, _HARD_SHARE)
    for weights, share in parts:
        chances += share * weights.sum(axis=1) / (weights.sum() + 1e-12)
    return chances / chances.sum()


class _Disturber:
    """Adds everyday sounds' embeddings (row, column), and white noise, to batches."""

    def __init__(self, everyday: np.ndarray, max_fade: float, rng: np.random.Generator) -> None:
        self._max_fade = max_fade
        self._everyday = everyday
        self._rng = rng
        shape = _N_NOISE_ROWS, everyday.shape[1]
        self._white_noise = _WHITE_NOISE * rng.standard_normal(shape, np.float32)

    def disturb(self, batch: Examples) -> Examples:
        n_rows = len(batch.rows)
        everyday = self._everyday[self._rng.integers(len(self._everyday), size=n_rows)]
        white_noise = self._white_noise[self._rng.integers(_N_NOISE_ROWS, size=n_rows)]
        is_positive = batch.answers.any(axis=1, keepdims=True)
        fade = self._max_fade * self._rng.random((n_rows, 1), np.float32) * is_positive
        rows = (1 - fade) * batch.rows + (fade + _EVERYDAY_NOISE) * everyday + white_noise
        return batch._replace(rows=rows)


def fit_head(
    examples: Examples, everyday: np.ndarray, max_fade: float, rng: np.random.Generator
) -> Head:
    """everyday (row, column) holds embeddings of any sounds, with which rows are disturbed.

    A positive row also fades toward one of them by up to max_fade, as it would under that sound.
    """
    mean = examples.rows.mean(axis=0)
    spread = float((examples.rows - mean).std())
    examples = examples._replace(rows=(examples.rows - mean) / spread)
    disturber = _Disturber((everyday - mean) / spread, max_fade, rng)
    head = _untrained(examples, rng)
    n_classes = max(_FEW_CLASSES, examples.answers.shape[1])
    n_batches = round(_BATCHES_PER_ROUND * (n_classes / _FEW_CLASSES) ** 0.5)
    optimiser = _Adam(head, _N_ROUNDS * n_batches)

    for _ in range(_N_ROUNDS):
        chances = _draw_chances(head, examples)
        for drawn in rng.choice(len(chances), (n_batches, _BATCH_ROWS), p=chances):
            # A row that is drawn more often weighs less, so that the loss stays the same.
            n_expected = _BATCH_ROWS * chances[drawn, None].astype(np.float32)
            weights = examples.weights[drawn] / n_expected
            batch = Examples(examples.rows[drawn], examples.answers[drawn], weights)
            optimiser.step(loss_gradient(head, disturber.disturb(batch)))

    hidden_weight = head.hidden_weight / spread
    hidden_bias = head.hidden_bias - hidden_weight @ mean
    return head._replace(hidden_weight=hidden_weight, hidden_bias=hidden_bias)
