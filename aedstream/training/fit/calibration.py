"""Sets thresholds and confidence from scenes that the net and the forests have never heard."""

from dataclasses import replace

import numpy as np
from scipy import ndimage
from sklearn.linear_model import LogisticRegression

from ...detector.options import DetectionOptions
from ...model.decoders import logistic, logit
from ...model.model import Model
from .cached_scores import CachedScores

# The thresholds that are tried, in log-odds.
GRID = np.arange(-0.5, 7.1, 0.5)
# Past this, the forests run out of confidence and recall collapses.
_HIGHEST = 6.0
_KEPT_RECALL = 0.35


def with_thresholds(model: Model, log_odds: np.ndarray | float) -> Model:
    thresholds = logistic(np.broadcast_to(log_odds, len(model.labels)))
    return replace(model, decoder=model.decoder.replace(thresholds=tuple(thresholds.tolist())))


def sweep(model: Model, rehearsal: CachedScores, *keys: str) -> np.ndarray:
    """Some of Scorer's figures, shaped (key, label, GRID)."""
    rows = []
    for log_odds in GRID:
        figures = rehearsal.score(with_thresholds(model, log_odds), DetectionOptions()).figures()[
            "labels"
        ]
        rows.append([[figures.get(x, {}).get(key) or 0 for key in keys] for x in model.labels])
    return np.array(rows, float).T


def crossing(curves: np.ndarray, level: float) -> np.ndarray:
    """For each of sweep's curves, the threshold past which it stays below level."""
    rising = np.maximum.accumulate(curves[:, ::-1], axis=1) + 1e-9 * np.arange(GRID.size)
    return np.array([np.interp(level, curve, GRID[::-1]) for curve in rising])


def share_false_alarms(per_hour: np.ndarray, budget_per_hour: float) -> np.ndarray:
    """Return the thresholds at which each of sweep's curves takes an equal share of the budget.

    None goes so high that one stubborn look-alike would mute its class.
    """
    return np.minimum(crossing(per_hour, budget_per_hour / len(per_hour)), _HIGHEST)


def fit_confidence(model: Model, rehearsal: CachedScores) -> Model:
    """Make confidence the chance that an event overlaps a true sound of its label."""
    n_labels = len(model.labels)
    raw = replace(model, decoder=model.decoder.replace(slope=1.0, intercepts=(0.0,) * n_labels))
    evidence, classes, right = [], [], []
    for reference, estimate in rehearsal.vote(with_thresholds(raw, GRID[0]), DetectionOptions()):
        for found in estimate:
            evidence.append(found.confidence or 0.0)
            classes.append(model.labels.index(found.label))
            right.append(found.overlaps_any(reference))
    if len(set(right)) < 2:
        return raw
    # The penalty pulls each class toward the others, since each has few recordings behind it.
    fitted = LogisticRegression(C=0.1).fit(
        np.column_stack([logit(evidence), np.eye(n_labels)[classes]]), right
    )
    slope, *intercepts = fitted.coef_[0].tolist()
    if slope <= 0:
        return raw
    shared = float(fitted.intercept_[0])
    return replace(
        model,
        decoder=model.decoder.replace(
            slope=slope, intercepts=tuple(shared + own for own in intercepts)
        ),
    )


def calibrate(model: Model, held_out: CachedScores, lowest: np.ndarray | None = None) -> Model:
    """Give each class the threshold that is best for event F, and a true confidence.

    A class has few recordings behind it, so the others' curve counts as much as its own. It is
    then raised toward lowest, in log-odds, for as long as it keeps some of its recall.
    """
    quality, recall = sweep(model, held_out, "event_f", "event_recall")
    quality = ndimage.uniform_filter1d(quality + quality.mean(axis=0), 3, mode="nearest")
    # Thresholds that do equally well here differ on unfamiliar sounds, where higher is safer.
    good = quality >= 0.99 * quality.max(axis=1, keepdims=True)
    log_odds = np.array([np.median(GRID[own]) for own in good])
    if lowest is not None:
        highest = crossing(recall / recall.max(axis=1, keepdims=True).clip(1e-9), _KEPT_RECALL)
        log_odds = np.maximum(log_odds, np.minimum(lowest, highest))
    return with_thresholds(fit_confidence(model, held_out), log_odds)
