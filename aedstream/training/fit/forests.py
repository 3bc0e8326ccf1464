"""Fits the default design's forests on bottlenecks."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from sklearn.ensemble import RandomForestClassifier
from tqdm import tqdm

from ...detector.builder import build
from ...kernels.layers import Net
from ...kernels.trees import Forest
from ...labels.energy import GAP_FRAMES
from ...messages.events import UNCLAIMED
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
_MAX_DEPTH = 12
# Most rows are plainly one thing or the other, and teach a forest little. A row is drawn in
# proportion to the net's error there, plus this share of its probability, plus this much.
_LIKELY_ROW_INTEREST = 0.2
_LEAST_INTEREST = 0.003
_MIN_LOGIT_COPIES = 8
_SCENE_FRAMES = 2000
# The net knows the sounds that forests are fitted on. To make it err as on unfamiliar ones, this
# share of the scenes has bands blanked.
_MASK_SHARE = 0.7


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
    """outputs lists the answers whose probabilities the forest gives."""

    outputs: Sequence[int]
    n_trees: int
    max_leaves: int
    criterion: str = "gini"
    min_leaf_rows: int = 10
    feature_share: float = 0.5
    max_rows: int = 60_000


_ACTIVITY = ForestSpec(
    [1], n_trees=24, max_leaves=96, criterion="entropy", min_leaf_rows=20, feature_share=0.3
)
_ONSET = ForestSpec(range(ONSET_EDGES.size), n_trees=10, max_leaves=256)
_OFFSET = ForestSpec(range(OFFSET_EDGES.size), n_trees=8, max_leaves=96, max_rows=40_000)


class _Fitter:
    """Fits forests on samples of one set of rows (row, column)."""

    def __init__(self, rows: np.ndarray, seed: int, row_fraction: float) -> None:
        self._rows = rows
        self._rng = np.random.default_rng(seed)
        self._row_fraction = row_fraction

    def fit(
        self, spec: ForestSpec, answers: np.ndarray, interest: np.ndarray, columns: np.ndarray
    ) -> Forest:
        """Fit on rows drawn in proportion to interest, weighted so that probabilities stay true."""
        if not interest.any():
            return constant(np.zeros(len(spec.outputs)), spec.n_trees)
        n_wanted = self._row_fraction * spec.max_rows
        chance = np.minimum(1, interest * (n_wanted / interest.sum()))
        chosen = np.flatnonzero(self._rng.random(chance.size) < chance)
        forest = RandomForestClassifier(
            spec.n_trees,
            criterion=spec.criterion,
            max_depth=_MAX_DEPTH,
            max_leaf_nodes=spec.max_leaves,
            min_samples_leaf=spec.min_leaf_rows,
            max_features=spec.feature_share,
            bootstrap=False,
            n_jobs=-1,
            random_state=draw_seed(self._rng),
        )
        rows = self._rows[np.ix_(chosen, columns)]
        forest.fit(rows, answers[chosen], sample_weight=1 / chance[chosen])
        return compile_forest(forest, columns, np.array(spec.outputs))


def draw_seed(rng: np.random.Generator) -> int:
    """For a library that has its own generator."""
    return int(rng.integers(2**31))


def _activity_columns(categories: np.ndarray, c: int) -> np.ndarray:
    """What a category forest reads: its bottleneck, and the other classes' logits."""
    logits = categories[:, 0]
    # Its own logit, repeated, is on offer at nearly every split.
    copies = [logits[c]] * max(_MIN_LOGIT_COPIES, len(logits) // 2)
    return np.r_[categories[c], np.delete(logits, c), copies]


def fit_forests(
    rows: np.ndarray,
    targets: Targets,
    categories: np.ndarray,
    seed: int = 0,
    row_fraction: float = 1,
    *,
    logit_only: bool = False,
) -> Forests:
    """Fit all forests on a net's output, rows (row, column), and targets (row, class).

    categories (class, size) lists the columns of each class's bottleneck, its activity logit first.
    Each forest draws row_fraction of its usual number of rows. If logit_only, a category forest
    reads that logit alone: anything else would tell a few recordings apart.
    """
    # A last class for any sound gets no forests.
    n_classes = len(categories)
    active = targets.active[:, :n_classes]
    recent = targets.recent
    onset_class = targets.onset_class
    offset_class = targets.offset_class
    logits = categories[:, 0]
    probability = logistic(rows[:, logits])
    interest = np.abs(active - probability) + _LIKELY_ROW_INTEREST * probability + _LEAST_INTEREST
    interest[targets.unsure[:, :n_classes]] = 0

    fitter = _Fitter(rows, seed, row_fraction)
    background = fitter.fit(_ACTIVITY, active.max(axis=1), interest.max(axis=1), logits)
    category = []
    onset = []
    offset = []
    for c, bottleneck in enumerate(tqdm(categories, "forests", unit="label", disable=None)):
        columns = bottleneck[:1] if logit_only else _activity_columns(categories, c)
        category.append(fitter.fit(_ACTIVITY, active[:, c], interest[:, c], columns))
        onset.append(fitter.fit(_ONSET, onset_class[:, c], active[:, c].astype(float), bottleneck))
        # Past the hold, a row votes for the offset only as far as the net still finds it likely.
        late_voters = np.where(recent[:, c], probability[:, c], 0)
        voters = np.maximum(active[:, c], late_voters)
        offset.append(fitter.fit(_OFFSET, offset_class[:, c], voters, bottleneck))
    return Forests(background, tuple(category), tuple(onset), tuple(offset))


def add_forests(
    net: Net, mixer: Mixer, scene_spec: SceneSpec, n_scenes: int, seed: int, row_fraction: float = 1
) -> Model:
    """Make an uncalibrated model of a net, with forests fitted on n_scenes new scenes."""
    rng = np.random.default_rng(seed)
    scene_spec = replace(scene_spec, n_frames=_SCENE_FRAMES)
    frontend = FrontendSpec(mixer.spec, (net,))
    nets = build(frontend, start_from="nets")
    rows = []
    targets = []
    for _ in range(n_scenes):
        scene = mixer.mix(rng, scene_spec)
        features = imitate_microphones(rng, [scene], mixer.spec, scene_spec.narrow_share)
        mask_bands(rng, features, _MASK_SHARE)
        nets.reset()
        rows.append(nets.push(features)[0])
        targets.append(make_targets([scene], frontend.step_frames))
    labels = tuple(UNCLAIMED if label == ANY else label for label in mixer.labels)
    columns = category_columns(len(labels))
    forests = fit_forests(np.concatenate(rows), Targets.join(targets), columns, seed, row_fraction)
    return Model(labels, frontend, forests, uncalibrated_votes(len(labels), mixer.spec))
