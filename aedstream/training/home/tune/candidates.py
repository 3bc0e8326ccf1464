"""The thresholds that tune may give each class, and the model that has the chosen ones.

They are measured from the thresholds that the model was trained with, which a tuned model carries.
So tuning twice on the same audio gives what tuning once does.
"""

import json
from collections.abc import Sequence
from dataclasses import replace
from itertools import compress

import numpy as np

from ....detector.options import DetectionOptions
from ....detector.sensitivity import EAGER_SENSITIVITY
from ....errors import AedstreamError
from ....model.decoders import logistic, logit
from ....model.file import load_model
from ....model.model import Model
from ..roles import is_commonplace, is_warning

# In log-odds, from a class's trained threshold. The lowest only show what came near to an event.
SHIFTS = np.arange(-5, 6.01, 0.25)
UNSHIFTED = int(np.flatnonzero(SHIFTS == 0)[0])
# Two more trials follow the candidates: the thresholds that the model has now, and no events.
PRESENT = SHIFTS.size
OFF = PRESENT + 1
# In log-odds. Forests are hardly ever surer than this, so a higher threshold would mute its class.
_STRICTEST = 7.0
# In log-odds. A candidate that is at a limit must not be lost to rounding.
_ROUNDING = 1e-3
# Keys of a tuned model's about.
_SUMMARY = "tuned"
_TRAINED_THRESHOLDS = "untuned"
_TURNED_OFF = "turned off"


class Candidates:
    """labels are those whose false alarms count, and tunable marks the classes that may change.

    log_odds and is_allowed are (candidate, class), with one candidate for each of SHIFTS.
    is_taught marks the classes that the built-in model lacks.
    """

    def __init__(self, model: Model, labels: Sequence[str] | None = None) -> None:
        turned_off = model.about.get(_TURNED_OFF, "").split(", ")
        optional = tuple(label for label in model.optional_labels if label not in turned_off)
        self.model = model = replace(model, optional_labels=optional)
        reported = DetectionOptions(labels).chosen_labels(model)
        self.labels = tuple(label for label in reported if not is_commonplace(label))
        # Those that an earlier tuning turned off stay so, unless they are tuned again.
        self._left_off = [x for x in model.labels if x in turned_off and x not in self.labels]
        by_forests = set(self.labels) - set(model.template_labels)
        self.tunable = np.array([x in by_forests and not is_warning(x) for x in model.labels])
        if not self.tunable.any():
            raise AedstreamError(
                f"there is nothing to tune in {', '.join(reported)}: warnings, patterns, "
                "templates and commonplace sounds stay as they are"
            )
        self.is_taught = ~np.isin(model.labels, load_model().labels)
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
        """chosen (class,) holds the index of each class's candidate, or PRESENT, or OFF.

        A label that is turned off becomes optional, and keeps its trained threshold.
        """
        model = self.model
        is_off = chosen == OFF
        shifts = np.where(chosen < PRESENT, chosen, UNSHIFTED)
        log_odds = self.log_odds[shifts, np.arange(chosen.size)]
        is_tuned = self.tunable & (chosen != PRESENT)
        thresholds = np.where(is_tuned, logistic(log_odds), model.decoder.thresholds)
        newly_off = compress(model.labels, is_off)
        turned_off = [x for x in (*self._left_off, *newly_off) if x not in model.optional_labels]

        trained = dict(zip(model.labels, self._trained.round(6).tolist(), strict=True))
        about = {key: text for key, text in model.about.items() if key != _TURNED_OFF}
        about[_SUMMARY] = summary
        about[_TRAINED_THRESHOLDS] = json.dumps(trained, ensure_ascii=False)
        if turned_off:
            about[_TURNED_OFF] = ", ".join(turned_off)
        optional = (*model.optional_labels, *turned_off)
        return replace(_with_thresholds(model, thresholds), about=about, optional_labels=optional)


def is_tuned_copy(other: Model, model: Model) -> bool:
    """Whether other was made by tune, and has no label or template that model lacks."""
    has_no_more = set(other.all_labels) <= set(model.all_labels)
    return _SUMMARY in other.about and has_no_more and len(other.templates) <= len(model.templates)


def _with_thresholds(model: Model, thresholds: np.ndarray) -> Model:
    return replace(model, decoder=model.decoder.replace(thresholds=tuple(thresholds.tolist())))


def _trained_thresholds(model: Model) -> np.ndarray:
    present = dict(zip(model.labels, model.decoder.thresholds, strict=True))
    try:
        trained = present | json.loads(model.about.get(_TRAINED_THRESHOLDS, "{}"))
        return np.array([float(trained[label]) for label in model.labels])
    except (TypeError, ValueError):
        return np.array(model.decoder.thresholds)  # about is text that anyone may have changed
