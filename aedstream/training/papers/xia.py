"""The systems of Xia, Togneri, Sohel and Huang (2018): BS, ES, their PCA forms, CS_G and CS_E."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
from sklearn.decomposition import PCA
from sklearn.ensemble import RandomForestClassifier
from tqdm import trange

from ...backends import require
from ...errors import AedstreamError
from ...kernels.layers import Layer, Net
from ...model.features import FeatureSpec
from ...model.forests import Forests
from ...model.frontend import FrontendSpec
from ...model.model import Model
from ...model.papers import XiaDecoderSpec, XiaFeatureSpec
from ..fit.tree_layout import compile_forest
from ..settings import Xia
from .frames import Corpus, Frames, draw, with_floor

_N_BANDS = 16
# A frame is an event's if the background forest says so. Any winning category then votes.
_GATE, _FLOOR = 0.5, 0.01
_FORGETTING = 0.15


def features_of(settings: Xia) -> FeatureSpec:
    window, overlap, frame = (
        round(ms * settings.sample_rate_hz / 1000)
        for ms in (settings.sub_frame_ms, settings.sub_overlap_ms, settings.frame_ms)
    )
    if not overlap < window <= frame - 2 * (window - overlap) or window > 4096:
        raise AedstreamError("a frame must hold three sub-frames, each longer than their overlap")
    spec = XiaFeatureSpec(
        sample_rate_hz=settings.sample_rate_hz,
        window_samples=window,
        hop_samples=frame,
        n_bands=_N_BANDS,
        low_hz=0.0,
        high_hz=settings.sample_rate_hz / 2,
        sub_hop_samples=window - overlap,
    )
    return with_floor(spec, settings)


class XiaSystem:
    """Fits the nets at once, and the forests on demand.

    Rows hold the context window and then the nets' outputs. Category forests read acoustic, the
    centre frame's columns, and a class's onset and offset forests read localising[class].
    """

    def __init__(self, corpus: Corpus, settings: Xia, seed: int) -> None:
        self.settings, self.labels = settings, corpus.material.labels
        self._rng, spec = np.random.default_rng(seed), features_of(settings)
        self.frames = frames = Frames(corpus, spec)
        self._n_frames, n_values = 2 * settings.context_frames + 1, frames.values.shape[1]
        self.chosen = draw(self._rng, np.arange(len(frames)), settings.max_frames)
        # A frame of two sounds appears once for each.
        pairs = draw(self._rng, np.flatnonzero(frames.active), settings.max_frames)
        self.events, self.classes = np.divmod(pairs, len(self.labels))
        if missing := set(range(len(self.labels))) - set(self.classes.tolist()):
            raise AedstreamError(f"too little of {self.labels[min(missing)]!r} is left to train on")
        e_frames = max(1, round(settings.e_ms / settings.frame_ms))
        n_distances = max(2, round(settings.longest_s * spec.frame_rate_hz / e_frames) + 1)
        self.edges = tuple(range(0, e_frames * n_distances, e_frames))
        self.distances = [
            np.round(own[self.events, self.classes] / e_frames).clip(0, n_distances - 1).astype(int)
            for own in (frames.before, frames.after)
        ]
        window = frames.around(self.events, self._n_frames)
        self.acoustic = settings.context_frames * n_values + np.arange(n_values)
        self.rows = [window[self.classes == c] for c in range(len(self.labels))]
        self.localising = [np.arange(window.shape[1])] * len(self.labels)
        self.frontend = FrontendSpec(spec, self._fit_nets(window), self._n_frames)

    def _fit_nets(self, window: np.ndarray) -> tuple[Net, ...]:
        """Also replaces each class's rows and localising with what its forests are to read."""
        settings, classes, first = self.settings, range(len(self.labels)), window.shape[1]
        if settings.network == "none":
            return (self._fit_pca(window),) if settings.pca else ()
        if settings.pca:
            raise AedstreamError("pca belongs to xia-bs and xia-es; a network has its bottleneck")
        require("torch", "a deep belief network", "torch")
        import torch

        from .belief import BeliefNet

        seed = int(self._rng.integers(2**31))
        if settings.network == "global":
            self.networks = [BeliefNet(window, [(self.classes, len(classes))], settings, seed)]
        else:
            self.networks = [
                BeliefNet(
                    self.rows[c],
                    [(own[self.classes == c], len(self.edges)) for own in self.distances],
                    settings,
                    seed + c,
                )
                for c in trange(len(classes), desc="networks", unit="label", disable=None)
            ]
        for c in classes:
            which = c % len(self.networks)
            bottleneck = self.networks[which](torch.from_numpy(self.rows[c])).numpy()
            self.rows[c] = np.column_stack([self.rows[c][:, self.acoustic], bottleneck])
            own = first + which * settings.bottleneck + np.arange(settings.bottleneck)
            self.localising[c] = np.r_[self.acoustic, own]
        return tuple(network.export(self._n_frames) for network in self.networks)

    def _fit_pca(self, window: np.ndarray) -> Net:
        size = self.settings.pca
        if size > min(window.shape):
            raise AedstreamError(f"pca is {size}; give at most {min(window.shape)}")
        spread = window.std(axis=0) + np.float32(1e-4)
        pca = PCA(size, svd_solver="covariance_eigh").fit((window / spread).astype(float))
        weight, bias = pca.components_ / spread, -pca.components_ @ pca.mean_
        weight, bias = weight.astype(np.float32), bias.astype(np.float32)
        self.rows = [own @ weight.T + bias for own in self.rows]
        self.localising = [window.shape[1] + np.arange(size)] * len(self.rows)
        layer = Layer(size, (self._n_frames, 1), activation="none")
        return Net((layer,), (weight.reshape(size, self._n_frames, 1, -1),), (bias,))

    def fit_all(self, fit: Callable[[np.ndarray, np.ndarray], Any]) -> list[Any]:
        """Call fit(rows, answers) for the background, the category, each onset and each offset."""
        values = self.frames.values
        return [
            fit(values[self.chosen], self.frames.active[self.chosen].any(axis=1)),
            fit(values[self.events], self.classes),
            *self.fit_localisers(fit),
        ]

    def fit_localisers(self, fit: Callable[[np.ndarray, np.ndarray], Any]) -> list[Any]:
        return [
            fit(rows, distances[self.classes == c])
            for distances in self.distances
            for c, rows in enumerate(self.rows)
        ]

    def _fit_forest(self, rows: np.ndarray, answers: np.ndarray) -> RandomForestClassifier:
        settings = self.settings
        return RandomForestClassifier(
            settings.trees,
            criterion=settings.criterion,
            max_depth=settings.depth,
            min_samples_leaf=settings.min_leaf,
            n_jobs=-1,
            random_state=int(self._rng.integers(2**31)),
        ).fit(rows, answers)

    @cached_property
    def forests(self) -> list[RandomForestClassifier]:
        return self.fit_all(self._fit_forest)

    def model(self) -> Model:
        n, (background, category, *localisers) = len(self.labels), self.forests
        tables = [
            compile_forest(forest, columns, np.arange(len(self.edges)))
            for forest, columns in zip(localisers, self.localising * 2, strict=True)
        ]
        forests = Forests(
            compile_forest(background, self.acoustic, np.array([True])),
            (compile_forest(category, self.acoustic, np.arange(n)),),
            tuple(tables[:n]),
            tuple(tables[n:]),
            exclusive=True,
        )
        votes = XiaDecoderSpec(
            onset_edges=self.edges,
            offset_edges=self.edges,
            thresholds=(0.5,) * n,
            rates=(_FORGETTING,) * n,
            intercepts=(0.0,) * n,
            gate=_GATE,
            floors=(_FLOOR,) * n,
            lag_frames=self.settings.context_frames,
        )
        return Model(self.labels, self.frontend, forests, votes)
