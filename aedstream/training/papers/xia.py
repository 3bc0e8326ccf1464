"""The systems of Xia, Togneri, Sohel and Huang (2018): BS, ES, their PCA forms, CS_G and CS_E."""

from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from sklearn.decomposition import PCA
from sklearn.ensemble import RandomForestClassifier
from tqdm import trange

from ...backends import require
from ...errors import AedstreamError
from ...kernels.layers import Layer, Net
from ...kernels.trees import Forest
from ...model.features import FeatureSpec
from ...model.forests import Forests
from ...model.frontend import FrontendSpec
from ...model.model import Model
from ...model.papers import XiaDecoderSpec, XiaFeatureSpec
from ..fit.forests import draw_seed
from ..fit.tree_layout import compile_forest
from ..settings import Xia
from .frames import Corpus, Frames, draw, samples_in, with_floor

if TYPE_CHECKING:
    from .belief import BeliefNet

_N_BANDS = 16
_MAX_WINDOW_SAMPLES = 4096
# A frame is an event's if the background forest says so. Any winning category then votes.
_GATE = 0.5
_VOTE_FLOOR = 0.01
# The share of itself that a vote loses each frame.
_FORGETTING = 0.15
# Added to each column's spread, so that a constant one can be divided by it.
_LEAST_SPREAD = np.float32(1e-4)
# From rows (row, column) and answers (row,) to a fitted estimator.
Fit = Callable[[np.ndarray, np.ndarray], Any]


def features_of(settings: Xia) -> FeatureSpec:
    frame = samples_in(settings.frame_ms, settings)
    window = samples_in(settings.sub_frame_ms, settings)
    sub_hop = window - samples_in(settings.sub_overlap_ms, settings)
    if sub_hop <= 0 or window + 2 * sub_hop > frame or window > _MAX_WINDOW_SAMPLES:
        raise AedstreamError("a frame must hold three sub-frames, each longer than their overlap")
    spec = XiaFeatureSpec(
        sample_rate_hz=settings.sample_rate_hz,
        window_samples=window,
        hop_samples=frame,
        n_bands=_N_BANDS,
        low_hz=0.0,
        high_hz=settings.sample_rate_hz / 2,
        sub_hop_samples=sub_hop,
    )
    return with_floor(spec, settings)


class _Localising(NamedTuple):
    """What onset and offset forests read. For each class: its training rows, and their columns."""

    nets: tuple[Net, ...]
    rows: list[np.ndarray]
    columns: list[np.ndarray]


class XiaEstimators(NamedTuple):
    """onset and offset have one for each class."""

    background: Any
    category: Any
    onset: list[Any]
    offset: list[Any]


class XiaSystem:
    """Fits the nets at once, and the forests on demand.

    Rows hold the context window and then the nets' outputs. Category forests read acoustic, the
    centre frame's columns, and a class's onset and offset forests read localising[class].
    """

    def __init__(self, corpus: Corpus, settings: Xia, seed: int) -> None:
        self.settings = settings
        self.labels = corpus.audio.labels
        self.networks: list[BeliefNet] = []
        self._rng = np.random.default_rng(seed)
        spec = features_of(settings)
        self._frames = Frames(corpus, spec)
        self._n_window_frames = 2 * settings.context_frames + 1
        n_values = self._frames.values.shape[1]
        self.acoustic = settings.context_frames * n_values + np.arange(n_values)

        # The background forest learns from any frames, and the others from frames of events. A
        # frame of two sounds appears once for each.
        self._any_frames = draw(self._rng, np.arange(len(self._frames)), settings.max_frames)
        cells = draw(self._rng, np.flatnonzero(self._frames.active), settings.max_frames)
        self._event_frames, self._classes = np.divmod(cells, len(self.labels))
        for c, label in enumerate(self.labels):
            if c not in self._classes:
                raise AedstreamError(f"too little of {label!r} is left to train on")

        # The paper's E: the width of a distance class.
        e_frames = max(1, round(settings.e_ms / settings.frame_ms))
        n_distances = max(2, round(settings.longest_s * spec.frame_rate_hz / e_frames) + 1)
        self.edges = tuple(range(0, e_frames * n_distances, e_frames))
        self._onset_classes = self._distance_classes(self._frames.since_onset, e_frames)
        self._offset_classes = self._distance_classes(self._frames.until_offset, e_frames)

        localising = self._fit_nets(self._frames.around(self._event_frames, self._n_window_frames))
        self._localising_rows = localising.rows
        self.localising = localising.columns
        self.frontend = FrontendSpec(spec, localising.nets, self._n_window_frames)

    def _distance_classes(self, distances: np.ndarray, e_frames: int) -> list[np.ndarray]:
        """From distances (frame, class) to the answers for each class's frames."""
        of_events = distances[self._event_frames, self._classes]
        answers = np.round(of_events / e_frames).clip(0, len(self.edges) - 1).astype(int)
        return self._by_class(answers)

    def _by_class(self, of_events: np.ndarray) -> list[np.ndarray]:
        return [of_events[self._classes == c] for c in range(len(self.labels))]

    def _fit_nets(self, windows: np.ndarray) -> _Localising:
        """windows is (event frame, column)."""
        if self.settings.network != "none":
            return self._fit_belief_nets(windows)
        if self.settings.pca:
            return self._fit_pca(windows)
        columns = np.arange(windows.shape[1])
        return _Localising((), self._by_class(windows), [columns] * len(self.labels))

    def _fit_belief_nets(self, windows: np.ndarray) -> _Localising:
        settings = self.settings
        if settings.pca:
            raise AedstreamError("pca belongs to xia-bs and xia-es; a network has its bottleneck")
        require("torch", "a deep belief network", "torch")
        import torch

        from .belief import BeliefNet, Task

        seed = draw_seed(self._rng)
        windows_by_class = self._by_class(windows)
        if settings.network == "global":
            task = Task(self._classes, len(self.labels))
            self.networks.append(BeliefNet(windows, [task], settings, seed))
        else:
            for c in trange(len(self.labels), desc="networks", unit="label", disable=None):
                onset = Task(self._onset_classes[c], len(self.edges))
                offset = Task(self._offset_classes[c], len(self.edges))
                network = BeliefNet(windows_by_class[c], [onset, offset], settings, seed + c)
                self.networks.append(network)

        rows = []
        columns = []
        for c, class_windows in enumerate(windows_by_class):
            index = 0 if settings.network == "global" else c
            bottleneck = self.networks[index](torch.from_numpy(class_windows)).numpy()
            rows.append(np.column_stack([class_windows[:, self.acoustic], bottleneck]))
            first = windows.shape[1] + index * settings.bottleneck
            columns.append(np.concatenate([self.acoustic, first + np.arange(settings.bottleneck)]))
        nets = tuple(network.export(self._n_window_frames) for network in self.networks)
        return _Localising(nets, rows, columns)

    def _fit_pca(self, windows: np.ndarray) -> _Localising:
        """The projection is a net of one layer."""
        size = self.settings.pca
        if size > min(windows.shape):
            raise AedstreamError(f"pca is {size}; give at most {min(windows.shape)}")
        spread = windows.std(axis=0) + _LEAST_SPREAD
        pca = PCA(size, svd_solver="covariance_eigh").fit((windows / spread).astype(float))
        weight = (pca.components_ / spread).astype(np.float32)
        bias = (-pca.components_ @ pca.mean_).astype(np.float32)
        layer = Layer(size, (self._n_window_frames, 1), activation="none")
        net = Net((layer,), (weight.reshape(size, *layer.kernel, -1),), (bias,))
        rows = [class_windows @ weight.T + bias for class_windows in self._by_class(windows)]
        columns = windows.shape[1] + np.arange(size)
        return _Localising((net,), rows, [columns] * len(self.labels))

    def fit_all(self, fit: Fit) -> XiaEstimators:
        """Fit the background, the category, and then the localisers."""
        values = self._frames.values
        is_event = self._frames.active[self._any_frames].any(axis=1)
        background = fit(values[self._any_frames], is_event)
        category = fit(values[self._event_frames], self._classes)
        return XiaEstimators(background, category, *self.fit_localisers(fit))

    def fit_localisers(self, fit: Fit) -> tuple[list[Any], list[Any]]:
        """Fit each class's onset, and then each one's offset."""
        onset = list(map(fit, self._localising_rows, self._onset_classes))
        offset = list(map(fit, self._localising_rows, self._offset_classes))
        return onset, offset

    def _fit_forest(self, rows: np.ndarray, answers: np.ndarray) -> RandomForestClassifier:
        settings = self.settings
        return RandomForestClassifier(
            settings.trees,
            criterion=settings.criterion,
            max_depth=settings.depth,
            min_samples_leaf=settings.min_leaf,
            n_jobs=-1,
            random_state=draw_seed(self._rng),
        ).fit(rows, answers)

    @cached_property
    def forests(self) -> XiaEstimators:
        return self.fit_all(self._fit_forest)

    def _compile_localisers(self, fitted: list[RandomForestClassifier]) -> tuple[Forest, ...]:
        return tuple(
            compile_forest(forest, columns, np.arange(len(self.edges)))
            for forest, columns in zip(fitted, self.localising, strict=True)
        )

    def model(self) -> Model:
        n_classes = len(self.labels)
        background, category, onset, offset = self.forests
        forests = Forests(
            background=compile_forest(background, self.acoustic, np.array([True])),
            category=(compile_forest(category, self.acoustic, np.arange(n_classes)),),
            onset=self._compile_localisers(onset),
            offset=self._compile_localisers(offset),
            exclusive=True,
        )
        decoder = XiaDecoderSpec(
            onset_edges=self.edges,
            offset_edges=self.edges,
            thresholds=(0.5,) * n_classes,
            rates=(_FORGETTING,) * n_classes,
            intercepts=(0.0,) * n_classes,
            gate=_GATE,
            floors=(_VOTE_FLOOR,) * n_classes,
            lag_frames=self.settings.context_frames,
        )
        return Model(self.labels, self.frontend, forests, decoder)
