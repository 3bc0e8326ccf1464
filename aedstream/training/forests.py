"""Fits scikit-learn forests on bottlenecks, and compiles them through treelite into tables."""

from dataclasses import dataclass

import numpy as np
import treelite
from sklearn.ensemble import RandomForestClassifier
from tqdm import tqdm

from ..detector.forests import LEAF_SCALE, Forest, Forests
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
    n_trees: int
    max_leaves: int
    min_leaf_rows: int
    feature_share: float
    max_rows: int


_ACTIVITY = ForestSpec(
    n_trees=24, max_leaves=96, min_leaf_rows=20, feature_share=0.3, max_rows=60_000
)
_ONSET = ForestSpec(
    n_trees=10, max_leaves=256, min_leaf_rows=10, feature_share=0.5, max_rows=60_000
)
_OFFSET = ForestSpec(n_trees=8, max_leaves=96, min_leaf_rows=10, feature_share=0.5, max_rows=40_000)


def fit_forest(
    rng: np.random.Generator,
    rows: np.ndarray,
    answers: np.ndarray,
    interest: np.ndarray,
    columns: np.ndarray,
    outputs: np.ndarray,
    spec: ForestSpec,
) -> Forest:
    """Fit on rows drawn in proportion to interest, weighted so that probabilities stay true."""
    chance = np.minimum(1, interest * (spec.max_rows / interest.sum()))
    chosen = np.flatnonzero(rng.random(chance.size) < chance)
    forest = RandomForestClassifier(
        spec.n_trees,
        criterion="entropy" if outputs.size == 1 else "gini",
        max_depth=12,
        max_leaf_nodes=spec.max_leaves,
        min_samples_leaf=spec.min_leaf_rows,
        max_features=spec.feature_share,
        bootstrap=False,
        n_jobs=None,
        random_state=int(rng.integers(2**31)),
    )
    forest.fit(rows[np.ix_(chosen, columns)], answers[chosen], 1 / chance[chosen])
    return compile_forest(forest, columns, outputs)


def fit_forests(
    rows: np.ndarray, targets: Targets, categories: np.ndarray, seed: int = 0
) -> Forests:
    """Fit all forests on a net's output, rows (scene, step, output).

    categories (class, size) lists the columns of each class's bottleneck, its activity logit first.
    """
    rng = np.random.default_rng(seed)
    rows = rows.reshape(-1, rows.shape[-1])
    active, recent, unsure, onset_class, offset_class = (
        array.reshape(len(rows), -1)
        for array in (
            targets.active,
            targets.recent,
            targets.unsure,
            targets.onset_class,
            targets.offset_class,
        )
    )
    logits, yes = categories[:, 0], np.array([True])
    belief = 1 / (1 + np.exp(-rows[:, logits].clip(-30, 30)))
    # Most rows are plainly one thing or the other, and teach a forest little.
    doubt = (np.abs(active - belief) + 0.2 * belief + 0.003) * ~unsure
    background = fit_forest(
        rng, rows, active.max(axis=1), doubt.max(axis=1), logits, yes, _ACTIVITY
    )
    category, onset, offset = [], [], []
    for c, own in enumerate(tqdm(categories, "forests", disable=None)):
        # Its own logit, repeated, is on offer at nearly every split.
        columns = np.r_[own, np.delete(logits, c), [own[0]] * 8]
        category.append(fit_forest(rng, rows, active[:, c], doubt[:, c], columns, yes, _ACTIVITY))
        voters = active[:, c].astype(float)
        onset.append(
            fit_forest(
                rng, rows, onset_class[:, c], voters, own, np.arange(ONSET_EDGES.size), _ONSET
            )
        )
        late_voters = np.maximum(voters, recent[:, c] * belief[:, c])
        offset.append(
            fit_forest(
                rng,
                rows,
                offset_class[:, c],
                late_voters,
                own,
                np.arange(OFFSET_EDGES.size),
                _OFFSET,
            )
        )
    return Forests(background, tuple(category), tuple(onset), tuple(offset))
