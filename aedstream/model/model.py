"""A model, and the checks that make it safe for kernels that check nothing."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from ..detector.decoder import VoteSpec
from ..detector.features import FeatureSpec
from ..detector.forests import Forest, Forests
from ..detector.nets import Front
from ..detector.patterns import Pattern
from ..kernels.layers import Net, frames_per_step

MAX_LABELS = 1000
_MAX_LAYER_VALUES = 1 << 24
_MAX_COLUMNS = 1 << 17


@dataclass(frozen=True)
class Model:
    """Everything from samples to events.

    labels names the forests' classes, and patterns may add more. about holds text for people.
    """

    labels: tuple[str, ...]
    front: Front
    forests: Forests
    votes: VoteSpec
    patterns: tuple[Pattern, ...] = ()
    about: Mapping[str, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        _require(0 < len(set(self.all_labels)) == len(self.all_labels) <= MAX_LABELS, "labels")
        _require(all(isinstance(label, str) and label for label in self.all_labels), "labels")
        _require(all(isinstance(text, str) for text in self.about.values()), "description")
        _check_front(self.front)
        _check_votes(self.votes, len(self.labels))
        _require(self.labels and len(self.patterns) <= 64, "number of classes")
        _require(self.votes.decoder == "votes" or self.step_frames == 1, "decoder")
        for pattern in self.patterns:
            _check_pattern(pattern, self.features)
        forests, n = self.forests, len(self.labels)
        _require(isinstance(forests.exclusive, bool), "forests")
        n_localisers = n * (self.votes.decoder != "yu")
        for group, n_forests, n_outputs in (
            ((forests.background,), 1, 1),
            (forests.category, *((1, n) if forests.exclusive else (n, 1))),
            (forests.onset, n_localisers, len(self.votes.onset_edges)),
            (forests.offset, n_localisers, len(self.votes.offset_edges)),
        ):
            _require(len(group) == n_forests, "number of forests")
            for forest in group:
                _require(forest.shifts == (0,) and forest.n_outputs == n_outputs, "forest leaves")
                n_columns = self.front.n_columns
                for part in (*forest.earlier, forest):
                    _check_forest(part, n_columns)
                    n_columns += part.n_outputs * len(part.shifts)
                _require(n_columns <= _MAX_COLUMNS, "cascade size")

    @property
    def features(self) -> FeatureSpec:
        return self.front.features

    @property
    def pattern_labels(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(pattern.label for pattern in self.patterns))

    @property
    def all_labels(self) -> tuple[str, ...]:
        return self.labels + self.pattern_labels

    @property
    def step_frames(self) -> int:
        return self.front.step_frames

    @property
    def step_samples(self) -> int:
        return self.step_frames * self.features.hop_samples


def _require(condition: object, part: str) -> None:
    if not condition:
        raise ValueError(f"invalid {part}")


def _within(low: int, high: int, *values: object) -> bool:
    return all(type(value) is int and low <= value <= high for value in values)


def _check_front(front: Front) -> None:
    _check_features(front.features)
    _require(_within(0, 1000, front.context_frames) and len(front.nets) <= 256, "context")
    for net in front.nets:
        _check_net(net, *front.features.frame_shape)
        _require(frames_per_step(net.layers) == front.step_frames, "step")
    _require(0 < front.n_columns <= _MAX_COLUMNS, "context")


def _check_features(spec: FeatureSpec) -> None:
    _require(
        _within(1000, 384_000, spec.sample_rate_hz) and _within(1, 512, spec.n_bands), "features"
    )
    _require(_within(16, 16384, spec.window_samples), "window")
    _require(spec.kind in ("relative", "xia", "yu"), "features")
    if spec.kind == "xia":
        _require(_within(1, 4096, spec.window_samples, spec.sub_hop_samples), "window")
        shortest = spec.window_samples + 2 * spec.sub_hop_samples
        _require(_within(shortest, 256 * spec.sub_hop_samples, spec.hop_samples), "frame length")
    else:
        _require(_within(1, spec.window_samples, spec.hop_samples), "hop")
    _require(0 <= spec.low_hz < spec.high_hz <= spec.sample_rate_hz / 2, "band")
    _require(1 <= spec.range_db <= 200 and 0 <= spec.peak_fall_db <= 200, "features")
    _require(0 <= spec.floor_rise <= 1 and 0 <= spec.floor_fall <= 1, "noise floor")


def _check_net(net: Net, n_bands: int, channels: int) -> None:
    _require(0 < len(net.layers) == len(net.weights) == len(net.biases), "number of layers")
    for layer, weight, bias in zip(net.layers, net.weights, net.biases, strict=True):
        sizes = layer.channels, *layer.kernel, *layer.stride, layer.dilation
        _require(len(sizes) == 6 and _within(1, 4096, *sizes), "layer")
        _require(_within(0, layer.kernel[1] - 1, layer.pad_bands) and layer.history >= 0, "layer")
        _require(layer.activation in ("relu", "sigmoid", "none"), "activation")
        _require(not layer.residual or layer.activation != "sigmoid", "activation")
        _require(weight.shape == (layer.channels, *layer.kernel, channels), "weight shape")
        _require(bias.shape == (layer.channels,), "bias shape")
        _require(
            all(a.dtype == np.float32 and np.isfinite(a).all() for a in (weight, bias)), "weights"
        )
        _require((layer.history + 256) * n_bands * channels <= _MAX_LAYER_VALUES, "layer size")
        shape = layer.bands_out(n_bands), layer.channels
        _require(shape[0] >= 1, "layer width")
        _require(
            not layer.residual or (shape, layer.stride) == ((n_bands, channels), (1, 1)), "residual"
        )
        n_bands, channels = shape
    _require(n_bands == 1 and frames_per_step(net.layers) <= 64, "net output")


def _check_votes(spec: VoteSpec, n_labels: int) -> None:
    _require(spec.decoder in ("votes", "xia", "yu"), "decoder")
    _require(_within(0, 10_000, spec.lag_frames, spec.min_active_frames), "decoder")
    _require(_within(1, 10_000, spec.window_frames) and 0 <= spec.merge_gap_s <= 3600, "decoder")
    for edges in (spec.onset_edges, spec.offset_edges) * (spec.decoder != "yu"):
        _require(len(edges) >= 2 and _within(0, 10_000, *edges), "distances")
        _require((np.diff(edges) > 0).all(), "distances")
    _require(
        len(spec.thresholds)
        == len(spec.rates)
        == len(spec.intercepts)
        == len(spec.floors)
        == n_labels,
        "number of thresholds",
    )
    _require(np.isfinite([spec.slope, *spec.intercepts]).all(), "calibration")
    _require(
        all(0 < value < 1 for value in (*spec.thresholds, *spec.rates, *spec.floors)), "thresholds"
    )
    _require(0 <= spec.gate < 1, "gate")
    _require(spec.eager_threshold is None or 0 < spec.eager_threshold < 1, "thresholds")


def _check_pattern(pattern: Pattern, spec: FeatureSpec) -> None:
    _require(spec.kind == "relative", "pattern")
    centres_hz = spec.band_edges_hz()[4:-4]
    _require(((pattern.low_hz <= centres_hz) & (centres_hz <= pattern.high_hz)).any(), "pattern")
    _require(_within(1, 16, pattern.count) and 0 <= pattern.low_hz < pattern.high_hz, "pattern")
    _require(
        all(2 <= time_s * spec.frame_rate_hz <= 500 for time_s in (pattern.on_s, pattern.off_s)),
        "pattern",
    )
    _require(0 < pattern.min_pause_s <= pattern.max_pause_s <= 600, "pattern")


def _check_forest(forest: Forest, n_columns: int) -> None:
    feature, threshold, child, leaves = (
        forest.feature,
        forest.threshold,
        forest.child,
        forest.leaves,
    )
    dtypes = feature.dtype, threshold.dtype, child.dtype, leaves.dtype
    _require(dtypes == (np.int32, np.float32, np.int32, np.uint16), "forest types")
    _require(feature.shape == threshold.shape == child.shape == (child.size,), "forest shape")
    _require(_within(1, child.size, forest.n_trees), "forest size")
    _require(feature.min() >= 0 and forest.shifts, "forest feature")
    _require(_within(0, n_columns - 1 - int(feature.max()), *forest.shifts), "forest feature")
    is_leaf = forest.is_leaf
    _require(is_leaf.any() and leaves.shape == (is_leaf.sum(), forest.n_outputs), "forest leaves")
    _require((threshold[is_leaf] == np.inf).all(), "forest leaves")
    splits = np.flatnonzero(~is_leaf)
    _require(((child[splits] > splits) & (child[splits] < child.size - 1)).all(), "forest branch")
    n_parents = np.bincount(np.r_[: forest.n_trees, child[splits], child[splits] + 1])
    _require(n_parents.max() == 1, "forest branch")
