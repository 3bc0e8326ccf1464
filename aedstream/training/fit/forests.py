"""Fits the default design's forests on bottlenecks."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from sklearn.ensemble import RandomForestClassifier
from tqdm import tqdm

from ...detector.builder import build
from ...kernels.layers import Net, frames_per_step
from ...kernels.trees import Forest
from ...labels.energy import GAP_FRAMES
from ...model.decoders import VOTE_FLOOR, VoteSpec, logistic
from ...model.features import FeatureSpec
from ...model.forests import Forests
from ...model.frontend import FrontendSpec
from ...model.model import Model
from ..data.scenes import ANY, Mixer, SceneSpec, imitate_microphones, mask_bands
from ..data.targets import OFFSET_EDGES, ONSET_EDGES, Targets, make_targets
from .tree_layout import compile_forest, constant

GLOBAL_SIZE = 128
# Each category's bottleneck starts with its activity logit; the rest locate its boundaries.
CATEGORY_SIZE = 12
_EVIDENCE_RATE = 0.5


def category_columns(n_labels: int) -> np.ndarray:
    """Where each category's bottleneck lies in a net's output: (label, CATEGORY_SIZE)."""
    return GLOBAL_SIZE + np.arange(n_labels * CATEGORY_SIZE).reshape(n_labels, -1)


def uncalibrated_votes(n_labels: int, spec: FeatureSpec) -> VoteSpec:
    return VoteSpec(
        onset_edges=tuple(ONSET_EDGES.tolist()),
        offset_edges=tuple(OFFSET_EDGES.tolist()),
        thresholds=(0.5,) * n_labels,
        rates=(_EVIDENCE_RATE,) * n_labels,
        intercepts=(0.0,) * n_labels,
        floors=(VOTE_FLOOR,) * n_labels,
        merge_gap_s=GAP_FRAMES / spec.frame_rate_hz,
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
    def __init__(self, rows: np.ndarray, seed: int, row_fraction: float) -> None:
        self._rows, self._rng, self._effort = rows, np.random.default_rng(seed), row_fraction

    def fit(
        self, spec: ForestSpec, answers: np.ndarray, interest: np.ndarray, columns: np.ndarray
    ) -> Forest:
        """Fit on rows drawn in proportion to interest, weighted so that probabilities stay true."""
        if not interest.any():
            return constant(np.zeros(len(spec.outputs)), spec.n_trees)
        chance = np.minimum(1, interest * (self._effort * spec.max_rows / interest.sum()))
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
    rows: np.ndarray,
    targets: Targets,
    categories: np.ndarray,
    seed: int = 0,
    row_fraction: float = 1,
    *,
    logit_only: bool = False,
) -> Forests:
    """Fit all forests on a net's output, rows (..., output), with row_fraction of the usual rows.

    categories (class, size) lists the columns of each class's bottleneck, its activity logit first.
    If logit_only, a category forest reads that logit alone: anything tells a few recordings apart.
    """
    rows = rows.reshape(-1, rows.shape[-1])
    active, recent, unsure, onset_class, offset_class = (
        getattr(targets, name).reshape(len(rows), -1)[:, : len(categories)]
        for name in ("active", "recent", "unsure", "onset_class", "offset_class")
    )
    fitter, logits = _Fitter(rows, seed, row_fraction), categories[:, 0]
    belief = logistic(rows[:, logits])
    # Most rows are plainly one thing or the other, and teach a forest little.
    doubt = (np.abs(active - belief) + 0.2 * belief + 0.003) * ~unsure
    background = fitter.fit(_ACTIVITY, active.max(axis=1), doubt.max(axis=1), logits)
    category, onset, offset = [], [], []
    for c, own in enumerate(tqdm(categories, "forests", unit="label", disable=None)):
        # Its own logit, repeated, is on offer at nearly every split.
        columns = np.r_[own, np.delete(logits, c), [own[0]] * max(8, len(logits) // 2)]
        columns = own[:1] if logit_only else columns
        category.append(fitter.fit(_ACTIVITY, active[:, c], doubt[:, c], columns))
        onset.append(fitter.fit(_ONSET, onset_class[:, c], active[:, c] * 1.0, own))
        late_voters = np.maximum(active[:, c], recent[:, c] * belief[:, c])
        offset.append(fitter.fit(_OFFSET, offset_class[:, c], late_voters, own))
    return Forests(background, tuple(category), tuple(onset), tuple(offset))


def add_forests(
    net: Net, mixer: Mixer, plan: SceneSpec, n_scenes: int, seed: int, row_fraction: float = 1
) -> Model:
    """The net knows these sounds, so most have bands blanked to make it err as on strangers."""
    rng, spec = np.random.default_rng(seed), mixer.spec
    frontend = FrontendSpec(spec, (net,))
    executor = build(frontend, start_from="nets")
    rows, targets = [], []
    labels = tuple(label for label in mixer.labels if label != ANY)
    for _ in range(n_scenes):
        scenes = [mixer.mix(rng, replace(plan, n_frames=2000))]
        features = imitate_microphones(rng, scenes, spec, plan.narrow_share)
        mask_bands(rng, features, 0.7)
        executor.reset()
        rows.append(executor.push(features)[0])
        targets.append(make_targets(scenes, frames_per_step(net.layers)))
    columns = category_columns(len(labels))
    forests = fit_forests(np.concatenate(rows), Targets.join(targets), columns, seed, row_fraction)
    return Model(labels, frontend, forests, uncalibrated_votes(len(labels), spec))
