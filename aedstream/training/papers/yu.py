"""The deep forest of Yu, Liu and Qi (2017): one cascade for each class, and one for silence."""

import hashlib
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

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
from ..fit.forests import draw_seed
from ..fit.tree_layout import compile_forest, constant, pool, with_columns
from ..settings import Yu
from .frames import Corpus, Frames, draw, samples_in, with_floor

# Of the frames that a class is trained on.
_POSITIVE_SHARE = 0.3
# A class vector holds the probabilities of these answers.
_CLASS_VECTOR = np.array([False, True])


def features_of(settings: Yu) -> FeatureSpec:
    rate_hz = settings.sample_rate_hz
    window = samples_in(settings.frame_ms, settings)
    hop = samples_in(settings.hop_ms, settings)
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


class Problem(NamedTuple):
    """What one cascade learns: rows (row, column), and for each a yes or no, and a fold."""

    rows: np.ndarray
    answers: np.ndarray
    folds: np.ndarray


class _Inputs(NamedTuple):
    """Training values (row, input), and the column of a model's row that each input will be."""

    values: np.ndarray
    columns: np.ndarray


class _Fitted(NamedTuple):
    """A forest, and its out-of-fold class vectors (row, 2)."""

    forest: Forest
    vectors: np.ndarray


class Cascade:
    """Grows levels until the out-of-fold accuracy stops improving. The result is in forest.

    Each level reads the rows, any scanned class vectors, and the class vectors of the level before.
    """

    def __init__(
        self, rows: np.ndarray, answers: np.ndarray, folds: np.ndarray, settings: Yu, seed: int
    ) -> None:
        self._settings = settings
        self._rng = np.random.default_rng(seed)
        self._answers = answers
        self._folds = folds
        self._n_columns = rows.shape[1]

        earlier = []
        base = _Inputs(rows, np.arange(rows.shape[1]))
        for n_frames in settings.scan_frames:
            for completely_random in (False, True):
                scanner = self._scan(rows, n_frames, completely_random)
                earlier.append(scanner.forest)
                base = self._extend(base, scanner.vectors)
        *lower_levels, last_level = self._grow_levels(base)
        for level in lower_levels:
            earlier += level
        last = pool(last_level)
        probability_of_yes = last.leaves[:, 1:].copy()
        self.forest = replace(last, leaves=probability_of_yes, earlier=tuple(earlier))

    def _grow_levels(self, base: _Inputs) -> list[list[Forest]]:
        settings = self._settings
        are_completely_random = [False] * settings.random_forests
        are_completely_random += [True] * settings.completely_random_forests
        levels: list[list[Forest]] = []
        best_accuracy = -np.inf
        inputs = base
        while len(levels) < settings.max_levels:
            level = [self._fit(inputs, settings.trees, kind) for kind in are_completely_random]
            vectors = np.column_stack([fitted.vectors for fitted in level])
            says_yes = vectors[:, 1::2].mean(axis=1) > 0.5
            accuracy = float((says_yes == self._answers).mean())
            if accuracy <= best_accuracy + settings.min_gain:
                break
            best_accuracy = accuracy
            levels.append([fitted.forest for fitted in level])
            inputs = self._extend(base, vectors)
        return levels

    def _extend(self, inputs: _Inputs, vectors: np.ndarray) -> _Inputs:
        """Add class vectors, which take the next free columns of a model's row."""
        columns = self._n_columns + np.arange(vectors.shape[1])
        self._n_columns += columns.size
        values = np.column_stack([inputs.values, vectors])
        return _Inputs(values, np.concatenate([inputs.columns, columns]))

    def _fit(self, inputs: _Inputs, n_trees: int, completely_random: bool) -> _Fitted:
        """An equal share of the trees skips each fold, and gives that fold's class vectors."""
        rows = inputs.values
        # Scanning makes several rows of each.
        n_copies = len(rows) // len(self._answers)
        answers = self._answers.repeat(n_copies)
        folds = self._folds.repeat(n_copies)
        all_folds = np.unique(folds)
        parts = []
        vectors = np.zeros((len(rows), _CLASS_VECTOR.size), np.float32)
        for fold, trees in zip(
            all_folds, np.array_split(range(n_trees), len(all_folds)), strict=True
        ):
            in_fold = folds == fold
            is_fitted = ~in_fold if len(all_folds) > 1 else in_fold
            seed = draw_seed(self._rng)
            fitted = new_forest(
                self._settings, len(trees), seed, completely_random=completely_random
            )
            fitted.fit(rows[is_fitted], answers[is_fitted])
            part = compile_forest(fitted, np.arange(rows.shape[1]), _CLASS_VECTOR)
            vectors[in_fold] = predict(part, rows[in_fold])
            parts.append(with_columns(part, inputs.columns))
        return _Fitted(pool(parts), vectors)

    def _scan(self, rows: np.ndarray, n_frames: int, completely_random: bool) -> _Fitted:
        """Multi-grained scanning: a class vector for each place of a window of n_frames."""
        settings = self._settings
        frame_size = rows.shape[1] // settings.stacked_frames
        last_place = settings.stacked_frames - n_frames
        shifts = frame_size * np.arange(0, last_place + 1, settings.scan_stride_frames)
        columns = np.arange(n_frames * frame_size)
        windows = rows[:, shifts[:, None] + columns].reshape(-1, columns.size)
        fitted = self._fit(_Inputs(windows, columns), settings.scan_trees, completely_random)
        forest = replace(fitted.forest, shifts=tuple(shifts.tolist()))
        return _Fitted(forest, fitted.vectors.reshape(len(rows), -1))


class YuSystem:
    """Problem 0 is whether anything sounds, and problem 1 + c whether class c does."""

    def __init__(self, corpus: Corpus, settings: Yu, seed: int) -> None:
        self.settings = settings
        self.labels = corpus.audio.labels
        self.frontend = FrontendSpec(features_of(settings), (), settings.stacked_frames)
        self.frames = Frames(corpus, self.frontend.features)
        self._seed = seed

    def problem(self, index: int) -> Problem:
        """Half of a class's negatives are other classes, and half are silence."""
        rng = np.random.default_rng([self._seed, index])

        def sample(is_wanted: np.ndarray, share: float) -> np.ndarray:
            return draw(rng, np.flatnonzero(is_wanted), round(share * self.settings.max_frames))

        is_sound = self.frames.active.max(axis=1)
        if index == 0:
            answers = is_sound
            groups = [sample(is_sound, 0.5), sample(~is_sound, 0.5)]
        else:
            answers = self.frames.active[:, index - 1]
            negative_share = 1 - _POSITIVE_SHARE
            groups = [
                sample(answers, _POSITIVE_SHARE),
                sample(is_sound & ~answers, negative_share / 2),
                sample(~is_sound, negative_share / 2),
            ]
        chosen = np.concatenate(groups)
        rows = self.frames.around(chosen, self.settings.stacked_frames)
        return Problem(rows, answers[chosen], self.frames.folds[chosen])

    def assemble(self, forests: list[Forest]) -> Model:
        """Make a model of a forest for each of the first problems."""
        settings = self.settings
        background, *category = forests
        n_classes = len(category)
        decoder = YuDecoderSpec(
            thresholds=(0.5,) * n_classes,
            intercepts=(0.0,) * n_classes,
            gate=0.5,
            lag_frames=settings.stacked_frames // 2,
            window_frames=max(1, round(settings.window_s * self.frontend.features.frame_rate_hz)),
            min_active_frames=settings.min_active_frames,
        )
        labels = self.labels[:n_classes]
        return Model(labels, self.frontend, Forests(background, tuple(category)), decoder)

    def model(self, work: Path) -> Model:
        """Each finished cascade is kept in the folder work, so that another run can resume."""
        work.mkdir(exist_ok=True)
        indices = trange(1 + len(self.labels), desc="cascades", unit="label", disable=None)
        return self.assemble([self._load_or_grow(index, work) for index in indices])

    def _load_or_grow(self, index: int, work: Path) -> Forest:
        """A cascade is kept as a model of one class, named for all that it depends on."""
        problem = self.problem(index)
        digest = hashlib.sha256()
        for array in problem:
            digest.update(array.tobytes())
        digest.update(repr((self.settings, self._seed)).encode())
        path = work / f"{digest.hexdigest()[:20]}.aed"
        if not path.exists():
            cascade = Cascade(*problem, self.settings, self._seed + index)
            always = constant(np.ones(1), 1)
            save_model(self.assemble([always, cascade.forest]), path)
        return load_model(path).forests.category[0]
