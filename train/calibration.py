"""Sets the final model's thresholds and confidence. docs/training.md gives the same steps."""

import logging
from collections.abc import Iterable
from dataclasses import replace
from itertools import chain
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from aedstream.messages.events import UNCLAIMED
from aedstream.model.decoders import VOTE_FLOOR, logistic
from aedstream.model.model import Model
from aedstream.training.data.scenes import Scene
from aedstream.training.fit.cached_scores import CachedScores, rows_of_scenes
from aedstream.training.fit.calibration import GRID, fit_confidence, sweep, with_thresholds

from .corpus import CLASSES
from .validation import ValidationScenes

log = logging.getLogger(__name__)
# On the blended curves, for spells far denser than a room's, in which no second is quiet.
_FALSE_ALARMS_PER_HOUR = 25
_OPTIONAL_LABELS = ("footsteps", UNCLAIMED)
# Thresholds here are in log-odds. These classes have no share of the budget. doorbell has heard
# only synthetic bells, so real ones score low, and it is seldom wrong. The rest are commonplace.
_FIXED_THRESHOLDS = {
    "beep": 2.0,
    "doorbell": 1.2,
    "music": 2.0,
    "running_water": 2.5,
    "speech": 1.7,
    UNCLAIMED: 2.5,
}
# At equal false alarms, this finds as much as slower rates do, and sooner.
_EVIDENCE_RATE = 0.9
# These go on for long, so their evidence gathers slowly, and a lapse does not end them.
_LASTING = ("music", "running_water")
_LASTING_EVIDENCE_RATE = 0.13
_LASTING_VOTE_FLOOR = 0.1
# No class may go where its recall is below this. A missed warning costs more than a false one.
_LEAST_RECALL = 0.3
# For siren, any more would let some lone notes of music through.
_LEAST_RECALL_OF_WARNINGS = {"alarm": 0.5, "siren": 0.45}
# In a home scene, a wrong event costs this share of what a right one gains.
_WRONG_EVENT_COST = 0.35
# A class's curves rest on a few recordings, so they are blended with the mean of all classes'.
_POOLED_RECALL_SHARE = 0.7
_POOLED_FALSE_ALARM_SHARE = 0.5
# Sounds that we have no recordings of raise some classes far more often than others. These are how
# often, against the mean of all classes: clatter and machines imitate the first, but no voice.
_IMITATED_OFTEN = dict.fromkeys(("applause", "footsteps", "glass_break", "keyboard", "knock"), 3.0)
_IMITATED_SELDOM = dict.fromkeys(("cat_meow", "cough", "laugh", "sneeze"), 0.15)
_IMITATED_OTHERWISE = 0.6
# Another home's sounds will score otherwise, so curves are also blurred, by this many log-odds.
_BLUR = 0.5
THRESHOLDS = np.arange(GRID[0], GRID[-1], 0.05)
# In recall for one false alarm an hour.
_PRICES = np.geomspace(1e-4, 10, 400)
# All classes share this at sensitivity 0.8.
_EAGER_THRESHOLD = 0.5


class Curves(NamedTuple):
    """Each is (class, threshold), on THRESHOLDS. wrong is as a share of the true events."""

    recall: np.ndarray
    wrong: np.ndarray
    false_alarms_per_hour: np.ndarray


def with_rates_and_floors(model: Model) -> Model:
    is_lasting = np.isin(CLASSES, _LASTING)
    rates = np.where(is_lasting, _LASTING_EVIDENCE_RATE, _EVIDENCE_RATE)
    floors = np.where(is_lasting, _LASTING_VOTE_FLOOR, VOTE_FLOOR)
    decoder = model.decoder.replace(rates=tuple(rates.tolist()), floors=tuple(floors.tolist()))
    return replace(model, decoder=decoder)


def _scores(model: Model, scenes: Iterable[Scene]) -> CachedScores:
    return CachedScores(model, rows_of_scenes(model, scenes))


def calibrate(final: Model, holdout: Model, scenes: ValidationScenes, minutes: int) -> Model:
    """The final model has trained on most target clips, so the holdout one shows what is found."""
    home = _scores(holdout, scenes.home(minutes))
    negatives = _scores(final, chain(scenes.busy(3 * minutes), scenes.false_bouts(minutes)))
    curves = measure_curves(final, holdout, home, negatives)
    thresholds = choose_thresholds(curves)
    for c, label in enumerate(CLASSES):
        recall, _, per_hour = (np.interp(thresholds[c], THRESHOLDS, curve[c]) for curve in curves)
        text = "%-14s log-odds %.2f, recall %.2f, %.2f false alarms an hour"
        log.info(text, label, thresholds[c], recall, per_hour)

    holdout = with_thresholds(fit_confidence(holdout, home), thresholds)
    decoder = holdout.decoder.replace(eager_threshold=float(logistic(np.array(_EAGER_THRESHOLD))))
    return replace(final, decoder=decoder, optional_labels=_OPTIONAL_LABELS)


def measure_curves(
    final: Model, holdout: Model, home: CachedScores, negatives: CachedScores
) -> Curves:
    keys = "reference_events", "estimated_events", "matched_events"
    n_true, n_found, n_right = sweep(holdout, home, *keys)
    (n_false,) = sweep(final, negatives, "estimated_events")
    n_true = n_true.clip(min=1)
    imitated = _IMITATED_OFTEN | _IMITATED_SELDOM
    likeness = np.array([[imitated.get(label, _IMITATED_OTHERWISE)] for label in CLASSES])
    return Curves(
        recall=_smoothed(n_right / n_true, _POOLED_RECALL_SHARE),
        wrong=_smoothed((n_found - n_right) / n_true, _POOLED_RECALL_SHARE),
        false_alarms_per_hour=_smoothed(
            n_false / negatives.hours, _POOLED_FALSE_ALARM_SHARE, likeness
        ),
    )


def _smoothed(curves: np.ndarray, pooled_share: float, scale: np.ndarray | float = 1) -> np.ndarray:
    """From GRID to THRESHOLDS. scale (class, 1) is how much of the mean to expect of each class."""
    mean = curves[~np.isin(CLASSES, list(_FIXED_THRESHOLDS))].mean(axis=0)
    pooled = (1 - pooled_share) * curves + pooled_share * scale * mean
    fine = np.array([np.interp(THRESHOLDS, GRID, curve) for curve in pooled])
    return ndimage.gaussian_filter1d(fine, _BLUR / (THRESHOLDS[1] - THRESHOLDS[0]), mode="nearest")


def choose_thresholds(curves: Curves) -> np.ndarray:
    """The most recall within the budget.

    A false alarm gets a price, and each class takes the threshold that is worth most at that price.
    The price rises until the classes together keep to the budget.
    """
    least_recall = np.array([_LEAST_RECALL_OF_WARNINGS.get(x, _LEAST_RECALL) for x in CLASSES])
    least_recall = np.minimum(least_recall, curves.recall.max(axis=1))
    gain = curves.recall - _WRONG_EVENT_COST * curves.wrong
    gain[curves.recall < least_recall[:, None]] = -np.inf
    has_budget = ~np.isin(CLASSES, [*_FIXED_THRESHOLDS, *_OPTIONAL_LABELS])
    for price in _PRICES:
        chosen = (gain - price * curves.false_alarms_per_hour).argmax(axis=1)
        per_hour = curves.false_alarms_per_hour[np.arange(len(CLASSES)), chosen]
        if per_hour[has_budget].sum() <= _FALSE_ALARMS_PER_HOUR:
            break
    log.info("%.1f false alarms an hour in all", per_hour[has_budget].sum())
    thresholds = dict(zip(CLASSES, THRESHOLDS[chosen], strict=True)) | _FIXED_THRESHOLDS
    return np.array(list(thresholds.values()))
