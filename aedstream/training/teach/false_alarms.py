"""Estimates taught labels' false alarms in a busy room, from the negatives.

Those are single steps, so they are counted and not decoded. Thresholds are in log-odds.
"""

import numpy as np

from ...labels.dataset import BACKGROUND
from ...model.decoders import logistic
from ..fit import calibration
from ..fit.report import Interval
from .embeddings import EmbeddingSet, FoldedHeads

# A false alarm lasts about this many steps, which turns a share of rows into a rate.
_STEPS_PER_FALSE_ALARM = 10
# Few rows reach a high threshold, so each counts in part from about this far below it.
_BLUR_LOG_ODDS = 0.15
# Rooms differ. The interval reaches from this share of the estimate, in a room that lacks the
# label's look-alikes, to this many times the whole of it.
_LOW_FACTOR = 0.25
_HIGH_FACTOR = 3
# The negatives cannot show a rate much below this, so any estimate may be this much too low.
_LEAST_VISIBLE_PER_HOUR = 1
_N_LOOK_ALIKES = 2
# To be named, a kind must cause this many false alarms an hour, and have a useful name.
_LOOK_ALIKE_PER_HOUR = 0.3
_NAMELESS_KINDS = (BACKGROUND, "household", "object", "other", "rummage", "swarm", "warped")


class FalseAlarmEstimate:
    """The kinds of sound that a class names, or cannot be told from, do not count against it."""

    def __init__(self, embeddings: EmbeddingSet, heads: FoldedHeads, step_s: float) -> None:
        negatives = embeddings.negatives
        self._kinds, self._kind_of_row = np.unique(negatives.kinds, return_inverse=True)
        # A head that never met a negative's kind of sound gives it a higher logit than the final
        # one, which did. A real room has both sorts of sound. These are (negative, class).
        unfamiliar = heads.held_out_logits[embeddings.negative_part]
        self._logits = (unfamiliar + heads.final.logits(negatives.rows)) / 2
        is_counted = ~embeddings.targets.unsure[embeddings.negative_part]
        share_of_time = negatives.commonness / len(negatives.rows)
        per_hour = share_of_time * 3600 / (step_s * _STEPS_PER_FALSE_ALARM)
        self._per_hour_if_raised = per_hour[:, None] * is_counted

    def _per_hour_by_kind(self, c: int, threshold: float) -> np.ndarray:
        is_raised = logistic((self._logits[:, c] - threshold) / _BLUR_LOG_ODDS)
        return np.bincount(self._kind_of_row, is_raised * self._per_hour_if_raised[:, c])

    def curves(self) -> np.ndarray:
        """The rate at each of calibration's thresholds: (class, threshold)."""
        curves = np.empty((self._logits.shape[1], calibration.GRID.size))
        for c, curve in enumerate(curves):
            curve[:] = [self._per_hour_by_kind(c, each).sum() for each in calibration.GRID]
        return curves

    def interval(self, c: int, threshold: float) -> Interval:
        per_hour = np.sort(self._per_hour_by_kind(c, threshold))
        low = _LOW_FACTOR * per_hour[:-_N_LOOK_ALIKES].sum()
        high = _HIGH_FACTOR * (per_hour.sum() + _LEAST_VISIBLE_PER_HOUR)
        return Interval.around(low, high)

    def look_alikes(self, c: int, threshold: float) -> list[str]:
        """The kinds that cause most false alarms."""
        per_hour = self._per_hour_by_kind(c, threshold)
        worst_first = np.argsort(-per_hour)
        frequent = worst_first[per_hour[worst_first] >= _LOOK_ALIKE_PER_HOUR]
        named = [kind for kind in self._kinds[frequent].tolist() if kind not in _NAMELESS_KINDS]
        return named[:_N_LOOK_ALIKES]
