"""A forest that is computed instead of fitted: it turns one column's log-odds into probability.

Fitted on five recordings, a forest ranks its surest steps by chance, and those decide the events.
"""

import numpy as np

from ...kernels.trees import Forest
from ...model.decoders import logistic
from ..fit.tree_layout import branch, constant, pool

# From below any vote floor to above the strictest threshold.
_STAIRS_LOG_ODDS = np.arange(-5.0, 11.0)


def _staircase(column: int, stairs: np.ndarray) -> Forest:
    """One tree, which gives the probability of the nearest of these rising log-odds."""
    if len(stairs) == 1:
        return constant(logistic(stairs), n_trees=1)
    lower, upper = np.array_split(stairs, 2)
    halfway = (lower[-1] + upper[0]) / 2
    return branch(column, halfway, _staircase(column, lower), _staircase(column, upper))


def logistic_forest(column: int, n_trees: int) -> Forest:
    """Each tree's stairs lie a little above the last one's, so that their mean is smooth."""
    return pool([_staircase(column, _STAIRS_LOG_ODDS + tree / n_trees) for tree in range(n_trees)])
