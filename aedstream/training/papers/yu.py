"""The deep forest of Yu, Liu and Qi (2017): one cascade for each class, and one for silence."""

import hashlib
from dataclasses import replace
from pathlib import Path

import numpy as np
from sklearn.ensemble import ExtraTreesClassifier, RandomForestClassifier
from tqdm import trange

from ...errors import AedstreamError
from ...kernels.tree_tables import predict
from ...kernels.trees import Forest
from ...model.features import FeatureSpec
from ...model.file import load_model, save_model
from ...model.forests import Forests
from ...model.frontend import FrontendSpec
from ...model.model import Model
from ...model.papers import YuDecoderSpec, YuFeatureSpec
from ..fit.tree_layout import compile_forest, constant, pool
from ..settings import Yu
from .frames import Corpus, Frames, draw, with_floor

_POSITIVE_SHARE = 0.3
_CLASS_VECTOR = np.array([False, True])


def features_of(settings: Yu) -> FeatureSpec:
    rate_hz = settings.sample_rate_hz
    window, hop = (round(ms * rate_hz / 1000) for ms in (settings.frame_ms, settings.hop_ms))
    if not hop <= window <= 16384 or window < 16:
        raise AedstreamError("frame_ms must be at least hop_ms, and hold 16 to 16384 samples")
    if max(settings.scan_frames, default=0) > settings.stacked_frames:
        raise AedstreamError("scan_frames cannot exceed stacked_frames")
    spec = YuFeatureSpec(
        sample_rate_hz=rate_hz,
        window_samples=window,
        hop_samples=hop,
        n_bands=settings.bands,
        low_hz=0.0,
        high_hz=rate_hz / 2,
    )
    return with_floor(spec, settings)


def new_forest(
    settings: Yu, n_trees: int, seed: int, *, completely_random: bool
) -> RandomForestClassifier | ExtraTreesClassifier:
    kind = ExtraTreesClassifier if completely_random else RandomForestClassifier
    return kind(
        n_trees,
        max_features=1 if completely_random else "sqrt",
        min_samples_split=float(settings.min_split_share),
        n_jobs=-1,
        random_state=seed,
    )


class Cascade:
    """Grows levels on rows until the out-of-fold accuracy stops improving."""

    def __init__(
        self, rows: np.ndarray, answers: np.ndarray, folds: np.ndarray, settings: Yu, seed: int
    ) -> None:
        self._settings, self._rng = settings, np.random.default_rng(seed)
        self._answers, self._folds = answers, folds
        self._earlier: list[Forest] = []
        self._n_columns = rows.shape[1]
        base, columns = rows, np.arange(rows.shape[1])
        for n_frames in settings.scan_frames:
            vectors = self._scan(rows, n_frames)
            base, columns = np.column_stack([base, vectors]), np.r_[columns, self._claim(vectors)]
        kinds = [False] * settings.random_forests + [True] * settings.completely_random_forests
        inputs, read, levels = base, columns, list[list[Forest]]()
        self.accuracies: list[float] = []
        while len(levels) < settings.max_levels:
            level = [self._fit(inputs, read, settings.trees, kind) for kind in kinds]
            vectors = np.column_stack([vector for _, vector in level])
            accuracy = float(((vectors[:, 1::2].mean(axis=1) > 0.5) == answers).mean())
            if levels and accuracy <= self.accuracies[-1] + settings.min_gain:
                break
            self.accuracies.append(accuracy)
            levels.append([forest for forest, _ in level])
            inputs, read = np.column_stack([base, vectors]), np.r_[columns, self._claim(vectors)]
        last = pool(levels.pop())
        earlier = (*self._earlier, *(forest for level in levels for forest in level))
        self.forest = replace(last, leaves=last.leaves[:, 1:].copy(), earlier=earlier)

    def _claim(self, vectors: np.ndarray) -> np.ndarray:
        """The columns that these class vectors will have in a row."""
        self._n_columns += vectors.shape[1]
        return np.arange(self._n_columns - vectors.shape[1], self._n_columns)

    def _fit(
        self, rows: np.ndarray, columns: np.ndarray, n_trees: int, completely_random: bool
    ) -> tuple[Forest, np.ndarray]:
        """Return a forest and out-of-fold class vectors: a share of its trees skips each fold."""
        copies = len(rows) // len(self._answers)
        answers, folds = self._answers.repeat(copies), self._folds.repeat(copies)
        parts, vectors, names = [], np.zeros((len(rows), 2), np.float32), np.unique(folds)
        for fold, trees in zip(names, np.array_split(range(n_trees), len(names)), strict=True):
            seed, unseen = int(self._rng.integers(2**31)), folds == fold
            fitted = new_forest(
                self._settings, len(trees), seed, completely_random=completely_random
            )
            seen = ~unseen if len(names) > 1 else unseen
            fitted.fit(rows[seen], answers[seen])
            part = compile_forest(fitted, np.arange(rows.shape[1]), _CLASS_VECTOR)
            vectors[unseen] = predict(part, rows[unseen])
            parts.append(replace(part, feature=columns[part.feature].astype(np.int32)))
        return pool(parts), vectors

    def _scan(self, rows: np.ndarray, n_frames: int) -> np.ndarray:
        """Multi-grained scanning: class vectors for each place of a shorter window."""
        settings = self._settings
        size = rows.shape[1] // settings.stacked_frames
        starts = size * np.arange(
            0, settings.stacked_frames - n_frames + 1, settings.scan_stride_frames
        )
        columns, vectors = np.arange(n_frames * size), []
        pieces = rows[:, starts[:, None] + columns].reshape(-1, columns.size)
        for completely_random in (False, True):
            forest, own = self._fit(pieces, columns, settings.scan_trees, completely_random)
            self._earlier.append(replace(forest, shifts=tuple(starts.tolist())))
            vectors.append(own.reshape(len(rows), -1))
        return np.column_stack(vectors)


class YuSystem:
    """Problem 0 is whether anything sounds, and problem 1 + c whether class c does."""

    def __init__(self, corpus: Corpus, settings: Yu, seed: int) -> None:
        self.settings, self.labels, self._seed = settings, corpus.material.labels, seed
        self.frontend = FrontendSpec(features_of(settings), (), settings.stacked_frames)
        self.frames = Frames(corpus, self.frontend.features)

    def problem(self, index: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return rows, answers and folds. Half of a class's negatives are other classes."""
        rng, active = np.random.default_rng([self._seed, index]), self.frames.active
        anything, count = active.max(axis=1), self.settings.max_frames
        yes = active[:, index - 1] if index else anything
        rest = (1 - _POSITIVE_SHARE) / 2
        groups = (
            [(yes, _POSITIVE_SHARE), (anything & ~yes, rest), (~anything, rest)]
            if index
            else [(yes, 0.5), (~yes, 0.5)]
        )
        chosen = np.concatenate(
            [draw(rng, np.flatnonzero(group), round(share * count)) for group, share in groups]
        )
        rows = self.frames.around(chosen, self.settings.stacked_frames)
        return rows, yes[chosen], self.frames.folds[chosen]

    def assemble(self, forests: list[Forest]) -> Model:
        settings, n = self.settings, len(forests) - 1
        window_frames = max(1, round(settings.window_s * self.frontend.features.frame_rate_hz))
        votes = YuDecoderSpec(
            thresholds=(0.5,) * n,
            intercepts=(0.0,) * n,
            gate=0.5,
            lag_frames=settings.stacked_frames // 2,
            window_frames=window_frames,
            min_active_frames=settings.min_active_frames,
        )
        return Model(self.labels[:n], self.frontend, Forests(forests[0], tuple(forests[1:])), votes)

    def model(self, work: Path) -> Model:
        """Each finished cascade is kept in the folder work, so that another run can resume."""
        work.mkdir(exist_ok=True)
        forests = []
        for index in trange(1 + len(self.labels), desc="cascades", unit="label", disable=None):
            rows, answers, folds = self.problem(index)
            data = b"".join(array.tobytes() for array in (rows, answers, folds))
            digest = hashlib.sha256(data + repr((self.settings, self._seed)).encode()).hexdigest()
            if not (path := work / f"{digest[:20]}.aed").exists():
                cascade = Cascade(rows, answers, folds, self.settings, self._seed + index).forest
                save_model(self.assemble([constant(np.ones(1), 1), cascade]), path)
            forests.append(load_model(path).forests.category[0])
        return self.assemble(forests)
