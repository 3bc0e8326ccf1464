"""The systems that the papers compare theirs with. Each stands in for a model's forests."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from sklearn.ensemble import RandomForestRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from torch import nn

from aedstream.backends import ForestBackend
from aedstream.kernels.trees import Forest
from aedstream.model.forests import ForestScores
from aedstream.model.model import Model
from aedstream.training.fit.tree_layout import compile_forest, constant
from aedstream.training.papers.xia import XiaEstimators, XiaSystem
from aedstream.training.papers.yu import YuSystem, new_forest

# An SVM trains on at most this many rows, evenly spaced.
_SVM_ROWS = 4000
# Neither a regressor nor an SVM gives a probability, so all their votes weigh the same.
_VOTE = 0.2
# The CNN trains for this many steps, and the MLP for four times as many.
_NET_STEPS = 1500
_BATCH_ROWS = 128
_LEARNING_RATE = 2e-3
_POSITIVE_WEIGHT = 3.0
_DROPOUT = 0.2
_HIDDEN_UNITS = 50
_MLP_FRAMES = 5


class _Executor:
    """Runs score, from rows (step, column) to scores without a stream axis, on one stream."""

    def __init__(self, score: Callable[[np.ndarray], ForestScores]) -> None:
        self._score = score

    def push(self, rows: np.ndarray) -> ForestScores:
        scores = self._score(rows[0])
        return ForestScores(*(part.astype(np.float32)[None] for part in scores))


def _as_backend(score: Callable[[np.ndarray], ForestScores]) -> ForestBackend:
    """A backend that ignores the forests that it is given."""
    return lambda *_, **__: _Executor(score)


def _xia_backend(system: XiaSystem, estimators: XiaEstimators) -> ForestBackend:
    n_classes = len(system.labels)

    def votes(localisers: Sequence[Any], rows: np.ndarray, is_winner: np.ndarray) -> np.ndarray:
        """Shaped (step, class, distance). Each step's winner votes for one distance."""
        cast = np.zeros((len(rows), n_classes, len(system.edges)))
        for c, localiser in enumerate(localisers):
            steps = np.flatnonzero(is_winner[:, c])
            if steps.size:
                distances = localiser.predict(rows[np.ix_(steps, system.localising[c])])
                cast[steps, c, np.round(distances).astype(int)] = _VOTE
        return cast

    def score(rows: np.ndarray) -> ForestScores:
        acoustic = rows[:, system.acoustic]
        is_event = estimators.background.predict(acoustic)
        winners = np.where(is_event, estimators.category.predict(acoustic), -1)
        is_winner = winners[:, None] == np.arange(n_classes)
        onset = votes(estimators.onset, rows, is_winner)
        offset = votes(estimators.offset, rows, is_winner)
        return ForestScores(is_winner, onset, offset)

    return _as_backend(score)


def regression_forests(system: XiaSystem) -> ForestBackend:
    settings = system.settings

    def fit(rows: np.ndarray, answers: np.ndarray) -> RandomForestRegressor:
        forest = RandomForestRegressor(
            settings.trees,
            max_depth=settings.depth,
            min_samples_leaf=settings.min_leaf,
            max_features="sqrt",
            random_state=0,
        )
        return forest.fit(rows, answers)

    forests = system.forests
    onset, offset = system.fit_localisers(fit)
    return _xia_backend(system, forests._replace(onset=onset, offset=offset))


def support_vectors(system: XiaSystem) -> ForestBackend:
    def fit(rows: np.ndarray, answers: np.ndarray) -> Any:
        stride = math.ceil(len(rows) / _SVM_ROWS)
        return make_pipeline(StandardScaler(), SVC(C=3)).fit(rows[::stride], answers[::stride])

    return _xia_backend(system, system.fit_all(fit))


def plain_forests(system: YuSystem, seed: int) -> Model:
    forests: list[Forest] = []
    for index in range(1 + len(system.labels)):
        rows, answers, _ = system.problem(index)
        fitted = new_forest(system.settings, system.settings.trees, seed, completely_random=False)
        columns = np.arange(rows.shape[1])
        forests.append(compile_forest(fitted.fit(rows, answers), columns, np.array([True])))
    return system.assemble(forests)


class _YuNet(nn.Module):
    """mlp has two layers of 50 over 5 frames of log-mel; cnn has two convolutions and two dense."""

    def __init__(self, system: YuSystem, kind: str) -> None:
        super().__init__()
        self._kind = kind
        self._n_frames = system.settings.stacked_frames
        n_bands = system.settings.bands
        # Both are (band, channel). The first channel is the log-mel itself.
        self._mean = system.frames.values.mean(axis=0).reshape(n_bands, 2)
        self._spread = system.frames.values.std(axis=0).reshape(n_bands, 2)
        if kind == "mlp":
            layers = [
                nn.Flatten(),
                nn.Linear(_MLP_FRAMES * n_bands, _HIDDEN_UNITS),
                nn.ReLU(),
                nn.Dropout(_DROPOUT),
                nn.Linear(_HIDDEN_UNITS, _HIDDEN_UNITS),
            ]
        else:
            layers = [
                nn.Conv2d(2, 16, kernel_size=5, stride=2),
                nn.ReLU(),
                nn.Conv2d(16, 32, kernel_size=3),
                nn.ReLU(),
                nn.MaxPool2d((4, 2)),
                nn.Flatten(),
                nn.LazyLinear(_HIDDEN_UNITS),
            ]
        last = nn.Linear(_HIDDEN_UNITS, len(system.labels))
        self.layers = nn.Sequential(*layers, nn.ReLU(), nn.Dropout(_DROPOUT), last)

    def forward(self, rows: np.ndarray) -> torch.Tensor:
        """Return logits (row, class)."""
        # (row, frame, band, channel)
        unscaled = rows.reshape(-1, self._n_frames, *self._mean.shape)
        windows = torch.from_numpy((unscaled - self._mean) / self._spread)
        if self._kind == "mlp":
            first = (self._n_frames - 1) // 2 - _MLP_FRAMES // 2
            return self.layers(windows[:, first : first + _MLP_FRAMES, :, 0])
        return self.layers(windows.permute(0, 3, 1, 2))


def _fit_network(system: YuSystem, kind: str, seed: int) -> _YuNet:
    torch.manual_seed(seed)
    rng = np.random.default_rng(seed)
    frames = system.frames
    n_stacked = system.settings.stacked_frames
    net = _YuNet(system, kind)
    net(frames.around(np.arange(2), n_stacked))  # gives the lazy layer its weights
    optimiser = torch.optim.Adam(net.parameters(), _LEARNING_RATE)
    loss = nn.BCEWithLogitsLoss(pos_weight=torch.tensor(_POSITIVE_WEIGHT))
    n_steps = 4 * _NET_STEPS if kind == "mlp" else _NET_STEPS
    for _ in range(n_steps):
        batch = rng.integers(len(frames), size=_BATCH_ROWS)
        answers = torch.from_numpy(frames.active[batch]).float()
        optimiser.zero_grad()
        loss(net(frames.around(batch, n_stacked)), answers).backward()
        optimiser.step()
    return net.eval().requires_grad_(False)


def network(system: YuSystem, kind: str, seed: int) -> tuple[Model, ForestBackend]:
    """Return a model whose forests are placeholders, and the net to run instead of them."""
    net = _fit_network(system, kind, seed)
    n_classes = len(system.labels)

    def score(rows: np.ndarray) -> ForestScores:
        no_votes = np.zeros((len(rows), n_classes, 0))
        return ForestScores(net(rows).sigmoid().numpy(), no_votes, no_votes)

    placeholders = [constant(np.ones(1), 1)] * (1 + n_classes)
    return system.assemble(placeholders), _as_backend(score)
