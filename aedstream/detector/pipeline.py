"""The stages joined up: samples at the model's rate in, decisions out."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ..errors import AedstreamError
from .convolve import NetExecutor, NumbaNet
from .features import FeatureExtractor
from .forests import ForestRunner
from .model import Model
from .patterns import PatternMatcher
from .votes import DECISION, MERGE_GAP_S, VoteAccumulator, logistic, logit

DEFAULT_SENSITIVITY = 0.5
MAX_MERGE_GAP_S = 3600.0
# Full scale is 1. The limit admits floats that hold 32-bit integers, and keeps their power finite.
_MAX_SAMPLE = np.float32(2**31)
_MAX_STEPS = 256
# Enough stillness after the last sample for a sound at the very end to be recognised and ended.
_FLUSH_S = 0.4
# In log-odds, a threshold falls in a straight line as sensitivity rises, to meet the others here.
_LOWEST_LOG_ODDS = -0.5
_NOTHING = np.empty(0, DECISION)

PerLabel = float | Mapping[str, float]


@dataclass(frozen=True)
class Tuning:
    """What a user may change about a model. In a mapping, the key "*" stands for other labels."""

    labels: Sequence[str] | None = None
    sensitivity: PerLabel = DEFAULT_SENSITIVITY
    merge_gap_s: PerLabel = MERGE_GAP_S


def _check_labels(names: Sequence[str], known: Sequence[str]) -> None:
    for name in names:
        if name not in known:
            raise AedstreamError(f"the model has no label {name!r}; choose from {', '.join(known)}")


def _for_each(model: Model, setting: PerLabel, name: str, default: float, top: float) -> np.ndarray:
    given = dict(setting) if isinstance(setting, Mapping) else {"*": setting}
    for value in given.values():
        if not 0 <= value <= top:
            raise AedstreamError(f"{name} is {value}; give a number from 0 to {top:g}")
    default = given.pop("*", default)
    for label in given.keys() & model.pattern_labels:
        raise AedstreamError(f"{label} follows a fixed pattern; set {name} for other labels only")
    _check_labels(list(given), model.labels)
    return np.array([given.get(label, default) for label in model.labels], float)


def make_accumulator(model: Model, tuning: Tuning, n_streams: int = 1) -> VoteAccumulator:
    """The model's last stage, with a user's sensitivity and merge gaps."""
    sensitivity = _for_each(model, tuning.sensitivity, "sensitivity", DEFAULT_SENSITIVITY, 1)
    gaps_s = _for_each(model, tuning.merge_gap_s, "the merge gap", MERGE_GAP_S, MAX_MERGE_GAP_S)
    usual = logit(model.votes.thresholds)
    lowest = np.minimum(_LOWEST_LOG_ODDS, usual - 1)
    log_odds = lowest + (usual - lowest) * (1 - sensitivity) / (1 - DEFAULT_SENSITIVITY)
    votes = replace(model.votes, thresholds=tuple(logistic(log_odds)))
    gap_frames = np.round(gaps_s * model.features.frame_rate_hz)
    return VoteAccumulator(votes, model.step_frames, gap_frames, n_streams)


class Pipeline:
    """Runs streams in lockstep. Decisions count frames since the last flush."""

    def __init__(
        self, model: Model, tuning: Tuning, n_streams: int = 1, net: NetExecutor | None = None
    ) -> None:
        labels = model.all_labels if tuning.labels is None else tuning.labels
        _check_labels(labels or [""], model.all_labels)
        classes = [c for c, label in enumerate(model.labels) if label in labels]
        self.labels = tuple(label for label in model.all_labels if label in labels)
        self._features = FeatureExtractor(model.features, n_streams)
        self._net = net or NumbaNet(model.net, model.features.n_bands, n_streams)
        self._forests = ForestRunner(
            model.forests, classes, gate=model.votes.gate, floor=model.votes.floor
        )
        self._votes = make_accumulator(model, tuning, n_streams)
        self._patterns = None
        if patterns := [pattern for pattern in model.patterns if pattern.label in labels]:
            self._patterns = PatternMatcher(
                patterns,
                model.pattern_labels,
                len(model.labels),
                model.features,
                model.step_frames,
                n_streams,
            )
        self._step_samples = model.step_samples
        self._flush_samples = round(_FLUSH_S * model.features.sample_rate_hz)
        self._pending = np.empty((n_streams, 0), np.float32)
        self._last = np.zeros((n_streams, 1), np.float32)

    def push(self, samples: np.ndarray) -> np.ndarray:
        """Take any amount of (n_streams, n_samples), and return DECISION records."""
        decisions = []
        block = _MAX_STEPS * self._step_samples
        for start in range(0, samples.shape[1], block):
            fresh = samples[:, start : start + block]
            fresh = np.where(np.abs(fresh) <= _MAX_SAMPLE, fresh, 0)  # NaN fails the test too
            self._last = fresh[:, -1:]
            waiting = np.concatenate([self._pending, fresh], axis=1, dtype=np.float32)
            whole = waiting.shape[1] - waiting.shape[1] % self._step_samples
            self._pending = waiting[:, whole:]
            if whole:
                power = self._features.band_power(waiting[:, :whole])
                rows = self._net.push(self._features.relative_levels(power))
                decisions.append(self._votes.push(self._forests.push(rows)))
                if self._patterns:
                    decisions.append(self._patterns.push(power))
        return _in_order(decisions)

    def flush(self) -> np.ndarray:
        """Decide what is left and reset. The decisions' times may lie past the last sample."""
        last = self.push(np.repeat(self._last, self._flush_samples, axis=1))
        self._features.reset()
        self._net.reset()
        self._pending = self._pending[:, :0]
        self._last = np.zeros_like(self._last)
        return _in_order(
            [last, *(stage.flush() for stage in (self._votes, self._patterns) if stage)]
        )


def _in_order(decisions: Sequence[np.ndarray]) -> np.ndarray:
    if not any(map(len, decisions)):
        return _NOTHING
    joined = np.concatenate(decisions)
    return joined[np.argsort(joined["decided"], kind="stable")]
