"""What a user may change about a model, checked against it."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from ..errors import AedstreamError
from ..model.decoders import MAX_MERGE_GAP_S
from ..model.file import load_model
from ..model.model import Model
from .sensitivity import DEFAULT_SENSITIVITY, thresholds_at

# One number, or one for each label. The key "*" stands for the labels that are not named.
PerLabel = float | Mapping[str, float]


@dataclass(frozen=True)
class DetectionOptions:
    """None means the model's default labels, and the model's own merge gap."""

    labels: Sequence[str] | None = None
    sensitivity: PerLabel = DEFAULT_SENSITIVITY
    merge_gap_s: PerLabel | None = None

    def chosen_labels(self, model: Model) -> tuple[str, ...]:
        """In the model's order. Giving an optional label a sensitivity asks for it too."""
        if self.labels is None:
            left_out = set(model.optional_labels) - set(as_mapping(self.sensitivity))
            return tuple(label for label in model.all_labels if label not in left_out)
        _check_labels(self.labels or [""], model.all_labels)
        return tuple(label for label in model.all_labels if label in self.labels)

    def thresholds(self, model: Model) -> np.ndarray:
        sensitivities = _for_each_class(
            model, self.sensitivity, "sensitivity", default=DEFAULT_SENSITIVITY, most=1
        )
        return thresholds_at(model.decoder, sensitivities)

    def gap_frames(self, model: Model) -> np.ndarray:
        given = {} if self.merge_gap_s is None else self.merge_gap_s
        gaps_s = _for_each_class(
            model, given, "the merge gap", default=model.decoder.merge_gap_s, most=MAX_MERGE_GAP_S
        )
        return np.round(gaps_s * model.features.frame_rate_hz)


DEFAULT_OPTIONS = DetectionOptions()


def as_mapping(setting: PerLabel) -> dict[str, float]:
    return dict(setting) if isinstance(setting, Mapping) else {"*": setting}


def _check_labels(names: Iterable[str], known: Sequence[str]) -> None:
    for name in names:
        if name not in known:
            remedy = f"choose from {', '.join(known)}"
            if name in load_model().all_labels:
                remedy += ", or train it with --keep-built-in"
            raise AedstreamError(f"the model has no label {name!r}; {remedy}")


def _for_each_class(
    model: Model, setting: PerLabel, name: str, *, default: float, most: float
) -> np.ndarray:
    given = as_mapping(setting)
    for label, value in given.items():
        if not 0 <= value <= most:
            raise AedstreamError(f"{name} is {value}; give a number from 0 to {most:g}")
        if label in model.pattern_labels:
            raise AedstreamError(
                f"{label} follows a fixed pattern; set {name} for other labels only"
            )
    for_others = given.pop("*", default)
    _check_labels(given, model.labels)
    return np.array([given.get(label, for_others) for label in model.labels], float)
