"""Chooses each class's threshold, for the most recall within a rate of false alarms.

A false alarm gets a price, and each class takes the candidate that is worth most at that price. The
price rises until the classes together keep to the rate. Arrays are (candidate, class).
"""

import numpy as np

from ....model.decoders import logistic
from .candidates import OFF, PRESENT, SHIFTS, UNSHIFTED, Candidates
from .tally import Tally

# Thresholds set just over the loudest mistakes of one day would be passed on the next. So each
# mistake stands for others whose log-odds scatter about its own, logistically, on this scale.
_LEAST_SCATTER = 0.45
# The fewer false alarms the audio may hold, the less it shows, and up to this much is added.
_SCATTER_OF_FEW = 0.4
# Lowering every class to its limit is taken to bring this many false alarms that the audio did not
# hold. It is why a few clean minutes lower the thresholds only a little.
_UNSEEN_FALSE_ALARMS = 0.5
# False alarms grow by a factor of e for each fall in threshold of this many log-odds.
_FALSE_ALARM_SCALE = 1.2
# However many false alarms no threshold can stop, this share of the rate is left for the others.
_LEAST_AVOIDABLE_SHARE = 0.5
# If so many of a class's events, and this share, pass even the strictest threshold, they are likely
# true, as in a night of snoring. Raising it would lose recall and not meet the rate, so it stays.
_LEAST_TRUE = 3
_TRUE_SHARE = 0.5
# Not so for these, which clatter imitates and which call for nobody. If no label vouches for one,
# and what passes would take this share of the rate, it is turned off.
_EXPENDABLE = ("applause", "footsteps", "keyboard")
_HOPELESS_SHARE = 0.5
# In log-odds. A threshold rises at most this far past the last false alarm that it stops.
_MARGIN = 1.5
# A sound was taught because the home makes it, so its events there are often true. Unless the user
# has labelled or corrected some, its threshold rises by at most this many log-odds.
_MOST_TAUGHT_RISE = 1.0
# In log-odds, for audio that is too short to hold even one false alarm at the wanted rate.
_MOST_UNPROVEN_FALL = 0.5
# A class may lose at most this share of the labelled events that it finds now.
_MOST_LOST_SHARE = 0.2

# The built-in model's mean recall on held-out clips in rooms: at even odds, and the fall in its log
# for each log-odds above that. benchmarks/tune.py checks what follows from them.
_RECALL_AT_EVEN_ODDS = 0.73
_RECALL_FALL = 0.17
# That curve counts for as much as this many of the user's own labelled events.
_CURVE_WEIGHT = 10
# In the log of recall, the cost of repeating all of a class's corrected mistakes, if it has many.
_MISTAKE_COST = 1.5
# In the log of recall, for one false alarm in the audio.
_PRICES = np.r_[0, np.geomspace(1e-5, 1e5, 1000)]


def usual_recall(log_odds: np.ndarray) -> np.ndarray:
    """Of a typical label at a threshold. It is a guide for where the user has no labels."""
    return _RECALL_AT_EVEN_ODDS * np.exp(-_RECALL_FALL * log_odds)


def choose(candidates: Candidates, tally: Tally, false_alarms_per_day: float) -> np.ndarray:
    """Return the index of each class's candidate, or OFF. Those that are not tunable get any."""
    n_wanted = false_alarms_per_day * tally.days
    classes = np.flatnonzero(candidates.tunable)
    # A lower threshold can join two events into one, which is no gain.
    n_false = np.maximum.accumulate(tally.n_false[:PRESENT, classes][::-1])[::-1]
    is_unjudged = candidates.is_taught[classes] & ((tally.n_true + tally.n_mistakes)[classes] == 0)
    is_too_high = is_unjudged & (SHIFTS[:, None] > _MOST_TAUGHT_RISE)
    is_allowed = candidates.is_allowed[:, classes] & ~is_too_high
    n_stubborn = n_false.min(axis=0, where=is_allowed, initial=n_false.max())
    is_allowed &= _is_justified(tally, classes, n_false)
    if n_wanted < 1:
        is_allowed[SHIFTS < -_MOST_UNPROVEN_FALL] = False

    is_expendable = np.isin(candidates.model.labels, _EXPENDABLE)[classes]
    is_hopeless = n_stubborn >= max(_LEAST_TRUE, _HOPELESS_SHARE * n_wanted)
    is_off = is_expendable & is_hopeless & (tally.n_true[classes] == 0)
    if is_off.sum() == len(candidates.model.all_labels) - len(candidates.model.optional_labels):
        is_off[:] = False  # a model must report something
    seems_true = n_stubborn >= np.maximum(_LEAST_TRUE, _TRUE_SHARE * n_false[UNSHIFTED])
    is_allowed[:, is_off | (seems_true & ~is_expendable)] = SHIFTS[:, None] == 0
    n_false[:, is_off] = 0
    n_stubborn[is_off] = 0

    scatter = _LEAST_SCATTER + _SCATTER_OF_FEW / np.sqrt(1 + n_wanted)
    expected = _expected_false_alarms((n_false - n_stubborn).clip(min=0), is_allowed, scatter)
    least_expected = expected.min(axis=0, where=is_allowed, initial=np.inf)
    avoidable = expected - least_expected
    n_untunable = np.delete(tally.n_false[PRESENT], classes).sum()
    n_unavoidable = n_untunable + n_stubborn.sum() + least_expected.sum()
    n_spare = max(n_wanted - n_unavoidable, _LEAST_AVOIDABLE_SHARE * n_wanted)

    worth = np.where(is_allowed, _worth(candidates, tally, classes), -np.inf)
    for price in _PRICES:
        best = (worth - price * avoidable).argmax(axis=0)
        if avoidable[best, np.arange(classes.size)].sum() <= n_spare:
            break
    chosen = np.zeros(candidates.tunable.size, int)
    chosen[classes] = np.where(is_off, OFF, best)
    return chosen


def _is_justified(tally: Tally, classes: np.ndarray, n_false: np.ndarray) -> np.ndarray:
    """Mark the candidates that the user's audio, labels and corrections give a reason for."""
    n_repeated = tally.n_repeated[:PRESENT, classes]
    is_wrong = (n_false + n_repeated) > 0
    last_wrong = np.where(is_wrong, SHIFTS[:, None], -np.inf).max(axis=0)
    highest = np.where(is_wrong[UNSHIFTED], last_wrong + _MARGIN, 0)
    # Whoever has corrected a label has had too many of it already.
    lowest = np.where(n_repeated[UNSHIFTED] > 0, 0, -np.inf)
    n_found = tally.n_found[:PRESENT, classes]
    keeps_enough = n_found >= (1 - _MOST_LOST_SHARE) * n_found[UNSHIFTED]
    return (lowest <= SHIFTS[:, None]) & (SHIFTS[:, None] <= highest) & keeps_enough


def _expected_false_alarms(
    n_false: np.ndarray, is_allowed: np.ndarray, scatter: float
) -> np.ndarray:
    """From the counts in this audio, to those to expect in as much again from the same room."""
    # How many have their highest evidence between each candidate and the next, and so where.
    n_peaks = -np.diff(n_false, axis=0, append=0)
    peak_shifts = SHIFTS + (SHIFTS[1] - SHIFTS[0]) / 2
    chance_of_passing = logistic((peak_shifts - SHIFTS[:, None]) / scatter)  # (candidate, peak)

    growth = np.expm1(-SHIFTS / _FALSE_ALARM_SCALE).clip(min=0)[:, None]
    growth_at_limits = (growth * is_allowed).max(axis=0).sum()
    unseen = _UNSEEN_FALSE_ALARMS * growth / max(growth_at_limits, 1e-9)
    return chance_of_passing @ n_peaks + unseen


def _worth(candidates: Candidates, tally: Tally, classes: np.ndarray) -> np.ndarray:
    """The log of recall, so that no class is muted to spare the others, less corrected mistakes."""
    from_curve = _CURVE_WEIGHT * usual_recall(candidates.log_odds[:, classes])
    recall = (tally.n_found[:PRESENT, classes] + from_curve) / (
        tally.n_true[classes] + _CURVE_WEIGHT
    )
    repeated = tally.n_repeated[:PRESENT, classes] / (tally.n_mistakes[classes] + _CURVE_WEIGHT)
    return np.log(recall) - _MISTAKE_COST * repeated
