"""tune's choice as sensitivities, which belong to one source and leave its model as it is."""

import numpy as np

from ....detector.options import DetectionOptions
from ....detector.sensitivity import sensitivities_for, thresholds_at
from ....model.decoders import logistic, logit
from .candidates import OFF, PRESENT, Candidates
from .tally import Tally

# In log-odds. Thresholds that are closer than this are the same.
_SAME = 1e-3
# Enough that rounding a sensitivity leaves its threshold the same.
_DECIMALS = 5


def within_reach(candidates: Candidates, chosen: np.ndarray) -> np.ndarray:
    """Move each class's choice to the nearest candidate that a sensitivity from 0 to 1 gives."""
    spec = candidates.model.decoder
    highest = logit(thresholds_at(spec, np.zeros(chosen.size)))
    lowest = logit(thresholds_at(spec, np.ones(chosen.size)))
    n_too_low = np.sum(candidates.log_odds < lowest - _SAME, axis=0)
    n_not_too_high = np.sum(candidates.log_odds <= highest + _SAME, axis=0)
    return np.where(chosen == OFF, OFF, chosen.clip(n_too_low, n_not_too_high - 1))


def without_needless_changes(
    candidates: Candidates, tally: Tally, present: DetectionOptions, chosen: np.ndarray
) -> np.ndarray:
    """PRESENT replaces a choice that changes nothing, or that is stricter with no reason.

    The latter happens where the user has made a label more sensitive, and it has made no mistake.
    """
    present_log_odds = logit(present.thresholds(candidates.model))
    n_wrong = tally.n_false[PRESENT] + tally.n_repeated[PRESENT]
    kept = chosen.copy()
    for index in np.flatnonzero(chosen < PRESENT):
        rise = candidates.log_odds[chosen[index], index] - present_log_odds[index]
        if abs(rise) < _SAME or (rise > 0 and not n_wrong[index]):
            kept[index] = PRESENT
    return kept


def as_sensitivities(candidates: Candidates, chosen: np.ndarray) -> dict[str, float]:
    """For each tunable label whose choice is a candidate."""
    is_changed = candidates.tunable & (chosen < PRESENT)
    log_odds = candidates.log_odds[np.where(is_changed, chosen, 0), np.arange(chosen.size)]
    sensitivities = sensitivities_for(candidates.model.decoder, logistic(log_odds))
    return {
        candidates.model.labels[index]: round(float(sensitivities[index]), _DECIMALS)
        for index in np.flatnonzero(is_changed)
    }
