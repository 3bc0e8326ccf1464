"""The stages joined up: samples at the model's rate in, decisions out."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..errors import AedstreamError
from ..kernels.convolution import LONG_BLOCK_STEPS, NumbaNet
from ..model.file import load_model
from ..model.model import Model
from .decoder import NO_DECISIONS, Decoder, logistic, logit
from .features import FeatureExtractor, take_steps
from .forests import Ballots, ForestBackend, ForestRunner
from .fused import advance_all, bundle
from .nets import Backend, RowMaker
from .papers.decoders import XiaDecoder, YuDecoder
from .patterns import PatternMatcher
from .votes import VoteAccumulator

DEFAULT_SENSITIVITY, EAGER_SENSITIVITY = 0.5, 0.8
MAX_MERGE_GAP_S = 3600.0
_MAX_STEPS = 256
# Enough stillness after the last sample for a sound at the very end to be recognised and ended.
_FLUSH_FRAMES = 40
# In log-odds, a threshold falls as sensitivity rises, to meet the others here.
_LOWEST_LOG_ODDS = -0.5
# Forests are hardly ever surer than this, so a higher threshold would mute its class.
_HIGHEST_LOG_ODDS = 7.0
_DECODERS = {"votes": VoteAccumulator, "xia": XiaDecoder, "yu": YuDecoder}

PerLabel = float | Mapping[str, float]


@dataclass(frozen=True)
class Tuning:
    """What a user may change about a model. In a mapping, the key "*" stands for other labels."""

    labels: Sequence[str] | None = None
    sensitivity: PerLabel = DEFAULT_SENSITIVITY
    merge_gap_s: PerLabel | None = None


def _check_labels(names: Sequence[str], known: Sequence[str]) -> None:
    for name in names:
        if name not in known:
            remedy = f"choose from {', '.join(known)}"
            if name in load_model().all_labels:
                remedy += ", or train it with --keep-built-in"
            raise AedstreamError(f"the model has no label {name!r}; {remedy}")


def _as_mapping(setting: PerLabel) -> dict[str, float]:
    return dict(setting) if isinstance(setting, Mapping) else {"*": setting}


def _for_each(model: Model, setting: PerLabel, name: str, default: float, top: float) -> np.ndarray:
    given = _as_mapping(setting)
    for value in given.values():
        if not 0 <= value <= top:
            raise AedstreamError(f"{name} is {value}; give a number from 0 to {top:g}")
    default = given.pop("*", default)
    for label in given.keys() & model.pattern_labels:
        raise AedstreamError(f"{label} follows a fixed pattern; set {name} for other labels only")
    _check_labels(list(given), model.labels)
    return np.array([given.get(label, default) for label in model.labels], float)


def _thresholds(model: Model, setting: PerLabel) -> np.ndarray:
    sensitivity = _for_each(model, setting, "sensitivity", DEFAULT_SENSITIVITY, 1)
    usual = logit(model.votes.thresholds)
    lowest = np.minimum(_LOWEST_LOG_ODDS, usual - 1)
    knots = {
        0: np.clip(_HIGHEST_LOG_ODDS, usual + 0.5, 2 * usual - lowest),
        DEFAULT_SENSITIVITY: usual,
    }
    if model.votes.eager_threshold:
        knots[EAGER_SENSITIVITY] = np.minimum(
            logit(model.votes.eager_threshold), usual - 0.25
        ).clip(lowest)
    curves = np.column_stack([*knots.values(), lowest])
    pairs = zip(sensitivity, curves, strict=True)
    return logistic(np.array([np.interp(at, [*knots, 1], curve) for at, curve in pairs]))


def make_decoder(model: Model, tuning: Tuning, n_streams: int = 1) -> Decoder:
    """The model's last stage, with a user's sensitivity and merge gaps."""
    votes = replace(model.votes, thresholds=tuple(_thresholds(model, tuning.sensitivity)))
    gaps = {} if tuning.merge_gap_s is None else tuning.merge_gap_s
    gaps_s = _for_each(model, gaps, "the merge gap", votes.merge_gap_s, MAX_MERGE_GAP_S)
    gap_frames = np.round(gaps_s * model.features.frame_rate_hz)
    return _DECODERS[votes.decoder](votes, model.step_frames, gap_frames, n_streams)


class Pipeline:
    """Runs streams in lockstep. Decisions count frames since the last flush.

    watcher, if set, is shown each block of whole steps, and its ballots, once they are decided.
    """

    def __init__(
        self,
        model: Model,
        tuning: Tuning,
        n_streams: int = 1,
        nets: Backend | None = None,
        forests: ForestBackend = ForestRunner,
    ) -> None:
        labels = model.all_labels if tuning.labels is None else tuning.labels
        _check_labels(labels or [""], model.all_labels)
        classes = [c for c, label in enumerate(model.labels) if label in labels]
        self.labels = tuple(label for label in model.all_labels if label in labels)
        self.watcher: Callable[[np.ndarray, Ballots], None] | None = None
        self.rows = RowMaker(model.front, n_streams, nets)
        votes = model.votes
        self.forests = forests(model.forests, classes, gate=votes.gate, floors=votes.floors)
        self.decoder = make_decoder(model, tuning, n_streams)
        patterns = [pattern for pattern in model.patterns if pattern.label in labels]
        self.patterns = PatternMatcher(
            patterns,
            model.pattern_labels,
            len(model.labels),
            model.features,
            model.step_frames,
            n_streams,
        )
        self._model, self._step_samples = model, model.step_samples
        self.set_sensitivity(tuning.sensitivity)
        n_frames = votes.lag_frames + votes.window_frames - 1 or _FLUSH_FRAMES
        self._flush_samples = n_frames * model.features.hop_samples
        self._n_waiting, self._last = np.zeros(1, np.int64), np.zeros((n_streams, 1), np.float32)
        self._queue: tuple[np.ndarray, ...] = (
            np.empty((n_streams, model.step_samples), np.float32),
            self._n_waiting,
            self._last,
        )
        self._bundle: object = None
        self._net_backend = nets and nets.__class__
        kinds = [
            type(stage)
            for stage in (self.rows.features, *self.rows.parts, self.forests, self.decoder)
        ]
        self._can_fuse = kinds == [FeatureExtractor, NumbaNet, ForestRunner, VoteAccumulator]

    @property
    def samples_wanted(self) -> int:
        """Holding fewer than this back delays no class's start."""
        return (1 + self.decoder.spare_steps) * self._step_samples - self._n_waiting.item()

    def set_sensitivity(self, sensitivity: PerLabel) -> None:
        self.decoder.rules["threshold"] = _thresholds(self._model, sensitivity)
        self.sensitivity = {"*": DEFAULT_SENSITIVITY} | _as_mapping(sensitivity)

    def push(self, samples: np.ndarray) -> np.ndarray:
        """Take any amount of (n_streams, n_samples), and return DECISION records."""
        if len(samples) != len(self._last):
            raise ValueError(f"expected {len(self._last)} streams, got {len(samples)}")
        samples = np.ascontiguousarray(samples, np.float32)
        if (
            self._can_fuse
            and not self.watcher
            and samples.shape[1] < LONG_BLOCK_STEPS * self._step_samples
        ):
            self._bundle = self._bundle or self._make_bundle()
            if not (both := advance_all(self._bundle, samples)):
                return NO_DECISIONS
            return _in_order([self.decoder.calibrated(both[0]), both[1]])

        decisions, block = [], _MAX_STEPS * self._step_samples
        self._bundle = None  # the net may move its state
        for start in range(0, samples.shape[1], block):
            steps = take_steps(self._queue, np.ascontiguousarray(samples[:, start : start + block]))
            if steps.size:
                ballots = self.forests.push(self.rows.push(steps))
                decisions.append(self.decoder.push(ballots))
                if isinstance(self.rows.features, FeatureExtractor):
                    decisions.append(self.patterns.push(self.rows.features.power))
                if watcher := self.watcher:
                    watcher(steps, ballots)
        return _in_order(decisions)

    def can_continue(self, old: "Pipeline") -> bool:
        """Whether old's frames, steps and votes mean the same here."""
        same_frames = self._model.features == old._model.features
        same_steps = self._step_samples == old._step_samples
        return same_frames and same_steps and self.decoder.can_continue(old.decoder)

    def take_over(self, old: "Pipeline", recent: np.ndarray) -> None:
        """Go on from where old is, which is then fit only to be flushed.

        Another model's nets fill their context from recent, the last samples that old was given.
        """
        if self._model.front is old._model.front and self._net_backend is old._net_backend:
            self.rows, old.rows = old.rows, self.rows
        else:
            n_whole = recent.shape[1] - recent.shape[1] % self._step_samples
            if n_whole:
                self.rows.push(np.ascontiguousarray(recent[:, -n_whole:]))
            self.rows.features, old.rows.features = old.rows.features, self.rows.features
        for ours, theirs in zip(self._queue, old._queue, strict=True):
            ours[:] = theirs
        classes = {
            c: old._model.labels.index(label)
            for c, label in enumerate(self._model.labels)
            if label in self.labels and label in old._model.labels
        }
        self.decoder.take_over(old.decoder, classes)
        self.patterns.take_over(old.patterns)
        self._bundle = old._bundle = None

    def _make_bundle(self) -> object:
        features: Any = self.rows.features
        stages: Any = (
            features.mel,
            features,
            *self.rows.parts,
            self.forests,
            self.decoder,
            self.patterns,
        )
        return bundle((self._queue, *(stage.state for stage in stages)))

    def flush(self) -> np.ndarray:
        """Decide what is left and reset. The decisions' times may lie past the last sample."""
        last = self.push(np.repeat(self._last, self._flush_samples, axis=1))
        self.rows.reset()
        self._n_waiting[0] = self._last[:] = 0
        self._bundle = None
        return _in_order([last, self.decoder.flush(), self.patterns.flush()])


def _in_order(decisions: Sequence[np.ndarray]) -> np.ndarray:
    if not any(map(len, decisions)):
        return NO_DECISIONS
    joined = np.concatenate(decisions)
    return joined[np.argsort(joined["decided"], kind="stable")]
