"""The thresholds that tune may give each class, and the model that has the chosen ones.

They are measured from the thresholds that the model was trained with, which a tuned model carries.
So tuning twice on the same audio gives what tuning once does.
"""

import json
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ....detector.options import DetectionOptions
from ....detector.sensitivity import EAGER_SENSITIVITY
from ....errors import AedstreamError
from ....model.decoders import logistic, logit
from ....model.model import Model
from ..roles import is_commonplace, is_warning

# In log-odds, from a class's trained threshold. The lowest only show what came near to an event.
SHIFTS = np.arange(-5, 6.01, 0.25)
UNSHIFTED = int(np.flatnonzero(SHIFTS == 0)[0])
# In log-odds. Forests are hardly ever surer than this, so a higher threshold would mute its class.
_STRICTEST = 7.0
# In log-odds. A candidate that is at a limit must not be lost to rounding.
_ROUNDING = 1e-3
# Keys of a tuned model's about.
_SUMMARY = "tuned"
_TRAINED_THRESHOLDS = "untuned"


class Candidates:
    """labels are those whose false alarms count, and tunable marks the classes that may change.

    log_odds and is_allowed are (candidate, class), with one candidate for each of SHIFTS.
    """

    def __init__(self, model: Model, labels: Sequence[str] | None = None) -> None:
        self.model = model
        reported = DetectionOptions(labels).chosen_labels(model)
        self.labels = tuple(label for label in reported if not is_commonplace(label))
        by_forests = set(self.labels) - set(model.template_labels)
        self.tunable = np.array([x in by_forests and not is_warning(x) for x in model.labels])
        if not self.tunable.any():
            raise AedstreamError(
                f"there is nothing to tune in {', '.join(reported)}: warnings, patterns, "
                "templates and commonplace sounds stay as they are"
            )
        self._trained = _trained_thresholds(model)
        trained_log_odds = logit(self._trained)
        shifted = trained_log_odds + SHIFTS[:, None]
        self.log_odds = np.where(self.tunable, shifted, logit(model.decoder.thresholds))

        # However quiet the room has been, no class goes past what is useful in any room.
        untuned = _with_thresholds(model, self._trained)
        lowest = logit(DetectionOptions(sensitivity=EAGER_SENSITIVITY).thresholds(untuned))
        highest = np.maximum(_STRICTEST, trained_log_odds)
        self.is_allowed = (lowest - _ROUNDING <= shifted) & (shifted <= highest + _ROUNDING)

    def tuned_model(self, chosen: np.ndarray, summary: str) -> Model:
        """chosen (class,) holds the index of each class's candidate."""
        model = self.model
        log_odds = self.log_odds[chosen, np.arange(chosen.size)]
        thresholds = np.where(self.tunable, logistic(log_odds), model.decoder.thresholds)
        trained = dict(zip(model.labels, self._trained.round(6).tolist(), strict=True))
        about = {_SUMMARY: summary, _TRAINED_THRESHOLDS: json.dumps(trained, ensure_ascii=False)}
        return replace(_with_thresholds(model, thresholds), about={**model.about, **about})


def _with_thresholds(model: Model, thresholds: np.ndarray) -> Model:
    return replace(model, decoder=model.decoder.replace(thresholds=tuple(thresholds.tolist())))


def _trained_thresholds(model: Model) -> np.ndarray:
    present = dict(zip(model.labels, model.decoder.thresholds, strict=True))
    try:
        trained = present | json.loads(model.about.get(_TRAINED_THRESHOLDS, "{}"))
        return np.array([float(trained[label]) for label in model.labels])
    except (TypeError, ValueError):
        return np.array(model.decoder.thresholds)  # about is text that anyone may have changed
