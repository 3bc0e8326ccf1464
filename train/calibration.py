"""Sets the final model's thresholds and confidence. docs/training.md gives the same steps."""

import logging
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from aedstream.detector.options import DetectionOptions
from aedstream.model.decoders import logistic
from aedstream.model.model import Model
from aedstream.training.data.sounds import Sound
from aedstream.training.fit.cached_scores import CachedScores, rows_of_scenes
from aedstream.training.fit.calibration import (
    GRID,
    fit_confidence,
    share_false_alarms,
    sweep,
    with_thresholds,
)

from .corpus import LABELS
from .validation import distractor_scenes, home_scenes

log = logging.getLogger(__name__)
_FALSE_ALARMS_PER_HOUR = 5
# Thresholds here are in log-odds. Speech is everywhere, so it has no budget. This is 0.73.
_SPEECH_THRESHOLD = 1.0
# A missed warning costs more than a false one. At this, 0.98, 95% of synthetic sirens are found.
_CAPPED_LABELS = ("alarm", "siren")
_CAP = 4.0
# All classes share this at sensitivity 0.8. Event F on validation is level from 1 to 1.5, and the
# delay grows.
_EAGER_THRESHOLD = 1.25


def calibrate(
    final: Model, holdout: Model, plain: Sequence[Sound], varied: Sequence[Sound], minutes: int
) -> Model:
    """plain and varied are the validation sounds, as they are and altered."""
    false_alarms = _false_alarms_per_hour(final, [*plain, *varied], 3 * minutes)
    thresholds = _choose_thresholds(false_alarms)
    for label, threshold, curve in zip(LABELS, thresholds, false_alarms, strict=True):
        per_hour = np.interp(threshold, GRID, curve)
        log.info("%-12s log-odds %.1f, %.1f false alarms an hour", label, threshold, per_hour)

    # Confidence depends on how many true sounds are found. The final model has trained on every
    # target clip, so the holdout model is measured instead.
    home = CachedScores(holdout, rows_of_scenes(holdout, home_scenes(plain, minutes)))
    holdout = with_thresholds(fit_confidence(holdout, home), thresholds)
    decoder = holdout.decoder.replace(eager_threshold=float(logistic(np.array(_EAGER_THRESHOLD))))
    _log_figures(replace(holdout, decoder=decoder), home)
    return replace(final, decoder=decoder)


def _false_alarms_per_hour(final: Model, sounds: Sequence[Sound], minutes: int) -> np.ndarray:
    """Step 1: on held-out distractors, every event is a false alarm. Shaped (class, threshold)."""
    scores = CachedScores(final, rows_of_scenes(final, distractor_scenes(sounds, minutes)))
    (n_events,) = sweep(final, scores, "estimated_events")
    return n_events / scores.hours


def _choose_thresholds(false_alarms: np.ndarray) -> np.ndarray:
    # Step 2: each class but speech gets the lowest threshold that keeps it within its share.
    has_budget = np.array(LABELS) != "speech"
    within_share = share_false_alarms(false_alarms[has_budget], _FALSE_ALARMS_PER_HOUR)
    thresholds = np.full(len(LABELS), _SPEECH_THRESHOLD)

    # Step 3: those move halfway to their mean. Each rests on a few look-alike recordings, and a
    # real home will have others.
    thresholds[has_budget] = (within_share + within_share.mean()) / 2

    # Step 4: alarm and siren are capped.
    is_capped = np.isin(LABELS, _CAPPED_LABELS)
    thresholds[is_capped] = np.minimum(thresholds[is_capped], _CAP)
    return thresholds


def _log_figures(holdout: Model, home: CachedScores) -> None:
    for sensitivity in (0.5, 0.65, 0.8, 0.9):
        figures = home.score(holdout, DetectionOptions(sensitivity=sensitivity)).figures()
        shown = {key: figures[key] for key in ("event_f", "segment_er", "alert_delay_ms")}
        log.info("holdout model at sensitivity %g: %s", sensitivity, shown)
