"""Fits scikit-learn forests on bottlenecks, and compiles them through treelite into tables."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import treelite
from sklearn.ensemble import RandomForestClassifier
from tqdm import tqdm

from ..detector.forests import LEAF_SCALE, Forest, Forests
from ..detector.votes import logistic
from .targets import OFFSET_EDGES, ONSET_EDGES, Targets


def _round_down(thresholds: np.ndarray) -> np.ndarray:
    """Rounding up to float32 would send a row that equals the result to the wrong side."""
    rounded = thresholds.astype(np.float32)
    return np.where(rounded > thresholds, np.nextafter(rounded, np.float32(-np.inf)), rounded)


def compile_forest(
    fitted: RandomForestClassifier, columns: np.ndarray, outputs: np.ndarray
) -> Forest:
    """Make tables that read the columns that fitted saw, and give the classes in outputs."""
    model = treelite.sklearn.import_model(fitted)
    fields = ("cleft", "cright", "split_index", "threshold", "leaf_vector", "leaf_vector_begin")
    trees = [
        {name: model.get_tree_accessor(index).get_field(name) for name in fields}
        for index in range(model.num_tree)
    ]
    # Breadth first over all trees at once puts the roots first and each pair of children together.
    queue = [(tree, 0, 0) for tree in trees]
    feature, threshold, child, leaves = [], [], [], []
    for position, (tree, node, depth) in enumerate(queue):
        if tree["cleft"][node] < 0:
            begin = int(tree["leaf_vector_begin"][node])
            leaves.append(tree["leaf_vector"][begin : begin + fitted.n_classes_])
            split = 0, np.inf, position
        else:
            split = columns[tree["split_index"][node]], tree["threshold"][node], len(queue)
            queue += [(tree, tree[side][node], depth + 1) for side in ("cleft", "cright")]
        feature.append(split[0])
        threshold.append(split[1])
        child.append(split[2])
    probabilities = np.array(leaves) @ (fitted.classes_[:, None] == outputs)
    return Forest(
        n_trees=len(trees),
        depth=queue[-1][2],
        feature=np.array(feature, np.int32),
        threshold=_round_down(np.array(threshold)),
        child=np.array(child, np.int32),
        leaves=np.round(probabilities * LEAF_SCALE).astype(np.uint16),
    )


@dataclass(frozen=True)
class ForestSpec:
    outputs: Sequence[int]
    n_trees: int
    max_leaves: int
    criterion: str = "gini"
    min_leaf_rows: int = 10
    feature_share: float = 0.5
    max_rows: int = 60_000


_ACTIVITY = ForestSpec([1], 24, 96, criterion="entropy", min_leaf_rows=20, feature_share=0.3)
_ONSET = ForestSpec(range(ONSET_EDGES.size), n_trees=10, max_leaves=256)
_OFFSET = ForestSpec(range(OFFSET_EDGES.size), n_trees=8, max_leaves=96, max_rows=40_000)


class _Fitter:
    def __init__(self, rows: np.ndarray, seed: int) -> None:
        self._rows, self._rng = rows, np.random.default_rng(seed)

    def fit(
        self, spec: ForestSpec, answers: np.ndarray, interest: np.ndarray, columns: np.ndarray
    ) -> Forest:
        """Fit on rows drawn in proportion to interest, weighted so that probabilities stay true."""
        chance = np.minimum(1, interest * (spec.max_rows / interest.sum()))
        chosen = np.flatnonzero(self._rng.random(chance.size) < chance)
        forest = RandomForestClassifier(
            spec.n_trees,
            criterion=spec.criterion,
            max_depth=12,
            max_leaf_nodes=spec.max_leaves,
            min_samples_leaf=spec.min_leaf_rows,
            max_features=spec.feature_share,
            bootstrap=False,
            n_jobs=-1,
            random_state=int(self._rng.integers(2**31)),
        )
        forest.fit(self._rows[np.ix_(chosen, columns)], answers[chosen], 1 / chance[chosen])
        return compile_forest(forest, columns, np.array(spec.outputs))


def fit_forests(
    rows: np.ndarray, targets: Targets, categories: np.ndarray, seed: int = 0
) -> Forests:
    """Fit all forests on a net's output, rows (scene, step, output).

    categories (class, size) lists the columns of each class's bottleneck, its activity logit first.
    """
    rows = rows.reshape(-1, rows.shape[-1])
    active, recent, unsure, onset_class, offset_class = (
        getattr(targets, name).reshape(len(rows), -1)
        for name in ("active", "recent", "unsure", "onset_class", "offset_class")
    )
    fitter, logits = _Fitter(rows, seed), categories[:, 0]
    belief = logistic(rows[:, logits])
    # Most rows are plainly one thing or the other, and teach a forest little.
    doubt = (np.abs(active - belief) + 0.2 * belief + 0.003) * ~unsure
    background = fitter.fit(_ACTIVITY, active.max(axis=1), doubt.max(axis=1), logits)
    category, onset, offset = [], [], []
    for c, own in enumerate(tqdm(categories, "forests", disable=None)):
        # Its own logit, repeated, is on offer at nearly every split.
        columns = np.r_[own, np.delete(logits, c), [own[0]] * 8]
        category.append(fitter.fit(_ACTIVITY, active[:, c], doubt[:, c], columns))
        onset.append(fitter.fit(_ONSET, onset_class[:, c], active[:, c] * 1.0, own))
        late_voters = np.maximum(active[:, c], recent[:, c] * belief[:, c])
        offset.append(fitter.fit(_OFFSET, offset_class[:, c], late_voters, own))
    return Forests(background, tuple(category), tuple(onset), tuple(offset))
