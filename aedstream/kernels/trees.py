"""A random forest as flat arrays."""

from dataclasses import dataclass

import numpy as np

# Probabilities are stored in 16 bits, as a share of this.
LEAF_SCALE = 65535


@dataclass(frozen=True, eq=False)
class Forest:
    """Trees whose nodes share one set of arrays. The first n_trees nodes are the roots.

    A row goes from node i to child[i] if row[feature[i]] <= threshold[i], and to child[i] + 1
    otherwise. A leaf is its own child, with an infinite threshold, so a tree may step on past
    its end. leaves (n_leaves, n_outputs) holds probabilities times LEAF_SCALE, in
    the order of the nodes.

    A cascade's lower levels are its earlier forests. In turn, each is run once for each of its
    shifts, on the row less that many leading columns, and adds its outputs to the row's end.
    """

    n_trees: int
    feature: np.ndarray
    threshold: np.ndarray
    child: np.ndarray
    leaves: np.ndarray
    earlier: tuple["Forest", ...] = ()
    shifts: tuple[int, ...] = (0,)

    @property
    def is_leaf(self) -> np.ndarray:
        return self.child == np.arange(self.child.size)

    @property
    def n_outputs(self) -> int:
        return self.leaves.shape[1]

    @property
    def n_added_columns(self) -> int:
        """How many columns the earlier forests add to a row."""
        return sum(part.n_outputs * len(part.shifts) for part in self.earlier)

    def with_earlier(self) -> tuple["Forest", ...]:
        """The earlier forests and then this one, in the order in which they run."""
        return (*self.earlier, self)
