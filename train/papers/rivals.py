"""The systems that the papers compare theirs with. Each stands in for a model's forests."""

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
from aedstream.training.papers.xia import XiaSystem
from aedstream.training.papers.yu import YuSystem, new_forest

_SVM_ROWS = 4000
# Neither a regressor nor an SVM gives a probability, so all their votes weigh the same.
_VOTE = 0.2
_NET_STEPS, _NET_ROWS = 1500, 128


class _Executor:
    def __init__(self, vote: Callable[[np.ndarray], Sequence[np.ndarray]]) -> None:
        self._vote = vote

    def push(self, rows: np.ndarray) -> ForestScores:
        return ForestScores(*(part.astype(np.float32)[None] for part in self._vote(rows[0])))


def _xia_backend(system: XiaSystem, fitted: Sequence[Any]) -> ForestBackend:
    """fitted is in the order of XiaSystem.fit_all."""
    background, category, *localisers = fitted
    n, n_distances = len(system.labels), len(system.edges)

    def vote(rows: np.ndarray) -> Sequence[np.ndarray]:
        acoustic = rows[:, system.acoustic]
        winners = np.where(background.predict(acoustic), category.predict(acoustic), -1)
        ballots = np.zeros((2, len(rows), n, n_distances))
        for index, localiser in enumerate(localisers):
            side, c = divmod(index, n)
            if (own := np.flatnonzero(winners == c)).size:
                distances = localiser.predict(rows[np.ix_(own, system.localising[c])])
                ballots[side, own, c, np.round(distances).astype(int)] = _VOTE
        return winners[:, None] == np.arange(n), *ballots

    return lambda *_, **__: _Executor(vote)


def regression_forests(system: XiaSystem) -> ForestBackend:
    settings = system.settings

    def fit(rows: np.ndarray, answers: np.ndarray) -> RandomForestRegressor:
        limits = {"max_depth": settings.depth, "min_samples_leaf": settings.min_leaf}
        forest = RandomForestRegressor(
            settings.trees, max_features="sqrt", random_state=0, **limits
        )
        return forest.fit(rows, answers)

    return _xia_backend(system, [*system.forests[:2], *system.fit_localisers(fit)])


def support_vectors(system: XiaSystem) -> ForestBackend:
    def fit(rows: np.ndarray, answers: np.ndarray) -> Any:
        every = -(-len(rows) // _SVM_ROWS)
        return make_pipeline(StandardScaler(), SVC(C=3)).fit(rows[::every], answers[::every])

    return _xia_backend(system, system.fit_all(fit))


def plain_forests(system: YuSystem, seed: int) -> Model:
    forests: list[Forest] = []
    for index in range(1 + len(system.labels)):
        rows, answers, _ = system.problem(index)
        fitted = new_forest(system.settings, system.settings.trees, seed, completely_random=False)
        columns = np.arange(rows.shape[1])
        forests.append(compile_forest(fitted.fit(rows, answers), columns, np.array([True])))
    return system.assemble(forests)


def network(system: YuSystem, kind: str, seed: int) -> tuple[Model, ForestBackend]:
    """mlp has two layers of 50 over 5 frames of log-mel; cnn has two convolutions and two dense."""
    torch.manual_seed(seed)
    n, frames, settings = len(system.labels), system.frames, system.settings
    shape = settings.stacked_frames, settings.bands, 2
    mean, spread = (f(frames.values, axis=0).reshape(shape[1:]) for f in (np.mean, np.std))
    middle = shape[0] - 1 - shape[0] // 2
    dense = [nn.ReLU(), nn.Dropout(0.2)]
    module = nn.Sequential(
        *(
            [nn.Flatten(), nn.Linear(5 * shape[1], 50), *dense, nn.Linear(50, 50)]
            if kind == "mlp"
            else [
                *(nn.Conv2d(2, 16, 5, 2), nn.ReLU(), nn.Conv2d(16, 32, 3), nn.ReLU()),
                *(nn.MaxPool2d((4, 2)), nn.Flatten(), nn.LazyLinear(50)),
            ]
        ),
        *dense,
        nn.Linear(50, n),
    )

    def logits(rows: np.ndarray) -> torch.Tensor:
        windows = torch.from_numpy((rows.reshape(-1, *shape) - mean) / spread)
        near = windows[:, middle - 2 : middle + 3, :, 0]
        return module(near if kind == "mlp" else windows.permute(0, 3, 1, 2))

    logits(frames.around(np.arange(2), shape[0]))
    rng, optimiser = np.random.default_rng(seed), torch.optim.Adam(module.parameters(), 2e-3)
    for _ in range(_NET_STEPS * (4 if kind == "mlp" else 1)):
        batch = rng.integers(len(frames), size=_NET_ROWS)
        answers = torch.from_numpy(frames.active[batch]).float()
        optimiser.zero_grad()
        nn.functional.binary_cross_entropy_with_logits(
            logits(frames.around(batch, shape[0])), answers, pos_weight=torch.tensor(3.0)
        ).backward()
        optimiser.step()
    module.eval().requires_grad_(False)

    def vote(rows: np.ndarray) -> Sequence[np.ndarray]:
        return logits(rows).sigmoid().numpy(), *np.zeros((2, len(rows), n, 0))

    return system.assemble([constant(np.ones(1), 1)] * (n + 1)), lambda *_, **__: _Executor(vote)
