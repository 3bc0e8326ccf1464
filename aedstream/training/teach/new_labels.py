"""Teaches new labels on the built-in net, which stays frozen.

One head gives each label's log-odds, from the embedding that all the bottlenecks are made from.
Forests and thresholds are fitted on heads that had not seen the recording in question.

A threshold comes from two measurements, which calibration.calibrate weighs against each other.
Scenes of the user's held-out sounds give event F and recall. The negatives give false alarms.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from ...kernels.layers import Net
from ...model.decoders import logit
from ...model.frontend import FrontendSpec
from ...model.model import Model
from ..fit import calibration
from ..fit.cached_scores import CachedScores, SceneRows
from ..fit.forests import CATEGORY_SIZE, fit_forests, uncalibrated_votes
from ..fit.report import FalseAlarms, Trained, report_labels
from .embeddings import EmbeddingSet, FoldedHeads
from .false_alarms import FalseAlarmEstimate
from .logistic_forest import logistic_forest
from .outputs import with_head

# What a label's negative rows weigh in all, beside 1 for its positive ones. It makes the head
# attend to the few that would be false alarms.
_NEGATIVE_WEIGHT = 100
# This takes most of that weight out of the logits again, so that true sounds pass even odds.
_LOGIT_RISE = 3.0
# A sound under another is still that sound, so its rows are faded by up to this much.
_MAX_FADE = 0.4
# If this share of a kind of everyday sound passes for a label, it is taken to be that sound. To
# pass, its logit must exceed the label's median, and this.
_SAME_SOUND_SHARE = 0.25
_SAME_SOUND_LOGIT = 0
# Fewer rows than this come from too few recordings to tell.
_MIN_SAME_SOUND_ROWS = 50
_FOREST_ROW_FRACTION = 0.1
# Lower than the built-in ones, these keep a long sound in one piece.
_VOTE_FLOOR = 0.12
_EVIDENCE_RATE = 0.3
# What each label adds to their joint budget, as estimated for a room that is never still.
_FALSE_ALARMS_PER_HOUR = 2


def teach(base: Model, embeddings: EmbeddingSet, seed: int) -> Trained:
    """The model that results has the new labels alone, on base's trunk."""
    heads, same_sounds = _fit_labels(embeddings)
    outputs = _Outputs(base.frontend.nets[0], heads)
    model = _fit_model(base, outputs, embeddings, seed)

    held_out = CachedScores(model, outputs.held_out_scenes(embeddings))
    step_s = model.step_frames / model.features.frame_rate_hz
    estimate = FalseAlarmEstimate(embeddings, heads, step_s)
    budget_per_hour = _FALSE_ALARMS_PER_HOUR * len(model.labels)
    budget_thresholds = calibration.share_false_alarms(estimate.curves(), budget_per_hour)
    model = calibration.calibrate(model, held_out, budget_thresholds)

    expected = {}
    for c, threshold in enumerate(logit(model.decoder.thresholds)):
        expected[model.labels[c]] = FalseAlarms(
            estimate.interval(c, threshold), estimate.look_alikes(c, threshold), same_sounds[c]
        )
    reports = report_labels(model, held_out, embeddings.sounds, expected, embeddings.is_noisy)
    return Trained(model, reports)


def _fit_heads(embeddings: EmbeddingSet) -> FoldedHeads:
    is_positive = embeddings.targets.active
    is_negative = ~is_positive & ~embeddings.targets.unsure
    weights = embeddings.weigh(is_positive) + _NEGATIVE_WEIGHT * embeddings.weigh(is_negative)
    heads = embeddings.fit_heads(is_positive, weights, embeddings.folds, _MAX_FADE)
    return heads.raised_by(_LOGIT_RISE)


def _same_sounds(embeddings: EmbeddingSet, c: int, logits: np.ndarray) -> list[str]:
    """The kinds of everyday sound that a class cannot be told from, besides those it names."""
    typical_logit = np.median(logits[embeddings.targets.active[:, c]])
    passes = logits[embeddings.negative_part] > max(typical_logit, _SAME_SOUND_LOGIT)
    passes &= ~embeddings.targets.unsure[embeddings.negative_part, c]
    kinds, kind_of_row, n_rows = np.unique(
        embeddings.negatives.kinds, return_inverse=True, return_counts=True
    )
    n_passing = np.bincount(kind_of_row, passes)
    is_same = (n_passing > _SAME_SOUND_SHARE * n_rows) & (n_rows >= _MIN_SAME_SOUND_ROWS)
    return kinds[is_same].tolist()


def _fit_labels(embeddings: EmbeddingSet) -> tuple[FoldedHeads, list[list[str]]]:
    """Return the heads, and for each class the everyday sounds that it turned out to be.

    Those do not count against it, and nor do the ones that its label names.
    """
    labels = embeddings.sounds.audio.labels
    for c, label in enumerate(labels):
        embeddings.ignore_kinds(c, embeddings.negatives.akin_to(label))
    heads = _fit_heads(embeddings)

    same_sounds = []
    for c, logits in enumerate(heads.held_out_logits.T):
        same_sounds.append(_same_sounds(embeddings, c, logits))
        embeddings.ignore_kinds(c, same_sounds[c])
    if any(same_sounds):
        heads = _fit_heads(embeddings)
    return heads, same_sounds


class _Outputs:
    """The taught net's. A row holds a bottleneck for boundaries, and then each class's logit.

    The built-in net's last category is any sound at all, so its bottleneck suits new ones.
    """

    def __init__(self, built_in: Net, heads: FoldedHeads) -> None:
        self._built_in = built_in
        self._heads = heads
        self._any_sound = range(built_in.n_outputs)[-CATEGORY_SIZE:]

    def net(self) -> Net:
        return with_head(self._built_in, self._heads.final, self._any_sound)

    def category_columns(self) -> np.ndarray:
        """(class, column): each class's logit, and then the bottleneck that they share."""
        classes = range(len(self._heads.final.bias))
        return np.array([[CATEGORY_SIZE + c, *range(CATEGORY_SIZE)] for c in classes])

    def rows(self, embedding_rows: np.ndarray, logits: np.ndarray) -> np.ndarray:
        weight = self._built_in.weights[-1][self._any_sound, 0, 0]
        bottleneck = embedding_rows @ weight.T + self._built_in.biases[-1][self._any_sound]
        return np.column_stack([bottleneck, logits])

    def held_out_rows(self, embeddings: EmbeddingSet) -> np.ndarray:
        """A row for each of embeddings.rows, by a head that had not seen it."""
        return self.rows(embeddings.rows, self._heads.held_out_logits)

    def held_out_scenes(self, embeddings: EmbeddingSet) -> Iterator[SceneRows]:
        """Each scene's rows, padding included, by the head that had not seen its fold."""
        for scene, fold in zip(embeddings.scenes, embeddings.scene_folds, strict=True):
            logits = self._heads.without_fold[fold].logits(scene.rows)
            yield replace(scene, rows=self.rows(scene.rows, logits))


def _fit_model(base: Model, outputs: _Outputs, embeddings: EmbeddingSet, seed: int) -> Model:
    """Return a model that is not yet calibrated."""
    labels = embeddings.sounds.audio.labels
    rows = outputs.held_out_rows(embeddings)
    columns = outputs.category_columns()
    forests = fit_forests(
        rows, embeddings.targets, columns, seed, _FOREST_ROW_FRACTION, logit_only=True
    )
    # Forests that are merged into one class must have equally many trees.
    n_trees = forests.category[0].n_trees
    category = tuple(logistic_forest(column, n_trees) for column in columns[:, 0])
    decoder = uncalibrated_votes(len(labels), base.features).replace(
        floors=(_VOTE_FLOOR,) * len(labels), rates=(_EVIDENCE_RATE,) * len(labels)
    )
    frontend = FrontendSpec(base.features, (outputs.net(),))
    return Model(labels, frontend, replace(forests, category=category), decoder)
