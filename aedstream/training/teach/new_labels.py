"""Teaches new labels on the built-in net, which stays frozen.

Each label gets one linear discriminant on the 192 values that all the bottlenecks are made from.
Forests and thresholds are fitted on discriminants that had not seen the recording in question.

A threshold comes from two measurements, which calibration.calibrate weighs against each other.
Scenes of the user's held-out sounds give event F and recall. The negatives give false alarms.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from ...kernels.layers import Net
from ...kernels.tree_tables import predict
from ...labels.dataset import BACKGROUND
from ...model.decoders import logistic
from ...model.frontend import FrontendSpec
from ...model.model import Model
from ..fit import calibration
from ..fit.cached_scores import CachedScores, SceneRows
from ..fit.forests import CATEGORY_SIZE, fit_forests, uncalibrated_votes
from ..fit.report import FalseAlarms, Trained, report_labels
from .embeddings import Discriminant, EmbeddingSet
from .outputs import with_outputs

# What a label's positive rows weigh in all, beside 1 for its negative ones.
_POSITIVE_WEIGHT = 0.05
# Bounds the memory of a fit.
_LABELS_AT_ONCE = 5
# If this share of a kind of everyday sound passes for a label, it is taken to be that sound. To
# pass, its logit must exceed the label's median, and this.
_SAME_SOUND_SHARE = 0.25
_SAME_SOUND_LOGIT = -1
_FOREST_ROW_FRACTION = 0.1
# Lower than the built-in ones, these keep a long sound in one piece.
_VOTE_FLOOR = 0.12
_EVIDENCE_RATE = 0.35

# The budget for all new labels together.
_FALSE_ALARMS_PER_HOUR = 5
# A false alarm lasts about this many steps, which turns a share of rows into a rate.
_STEPS_PER_FALSE_ALARM = 10
# Each negative has two logits: a high one from a fit that never met its kind of sound, and a lower
# one from the final fit, which did. A real room has both sorts, so false alarms are estimated from
# a blend, with this share of the second.
_FAMILIAR_SHARE = 0.5
# The kinds that most resemble a label are named in the report, instead of deafening it.
_N_LOOK_ALIKES = 2
# To be named, a kind must have this many rows that are likelier than not, and a useful name.
_MIN_LOOK_ALIKE_ROWS = 5
_NAMELESS_KINDS = (BACKGROUND, "object", "other", "warped")


def teach(base: Model, embeddings: EmbeddingSet, seed: int) -> Trained:
    """The model that results has the new labels alone, on base's trunk."""
    discriminants, same_sounds = _fit_labels(embeddings)
    last_layer = _LastLayer(base.frontend.nets[0], discriminants)
    rows = last_layer.held_out_rows(embeddings)
    model = _fit_model(base, last_layer, rows, embeddings, seed)

    held_out = CachedScores(model, last_layer.held_out_scenes(embeddings))
    estimate = _FalseAlarmEstimate(model, embeddings, last_layer.everyday_rows(embeddings, rows))
    model = calibration.calibrate(model, held_out, estimate.budget_thresholds())

    expected = {}
    for c, label in enumerate(model.labels):
        kinds = same_sounds[c] + estimate.look_alikes(c)
        per_hour = estimate.per_hour(c, model.decoder.thresholds[c])
        expected[label] = FalseAlarms(per_hour, [f"({kind})" for kind in kinds])
    return Trained(model, report_labels(model, held_out, embeddings.sounds, expected))


def _discriminate(embeddings: EmbeddingSet, classes: Sequence[int]) -> list[Discriminant]:
    discriminants = []
    for first in range(0, len(classes), _LABELS_AT_ONCE):
        batch = list(classes[first : first + _LABELS_AT_ONCE])
        answers = embeddings.targets.active[:, batch]
        counted = ~embeddings.targets.unsure[:, batch]
        discriminants += embeddings.discriminate(
            answers, counted, embeddings.folds, _POSITIVE_WEIGHT
        )
    return discriminants


def _same_sounds(embeddings: EmbeddingSet, c: int, logits: np.ndarray) -> list[str]:
    """The kinds of everyday sound that a class cannot be told from."""
    typical_logit = np.median(logits[embeddings.targets.active[:, c]])
    passes = logits[embeddings.negative_part] > max(typical_logit, _SAME_SOUND_LOGIT)
    kinds, kind_of_row, n_rows = np.unique(
        embeddings.negatives.kinds, return_inverse=True, return_counts=True
    )
    n_passing = np.bincount(kind_of_row, passes)
    return kinds[n_passing > _SAME_SOUND_SHARE * n_rows].tolist()


def _fit_labels(embeddings: EmbeddingSet) -> tuple[list[Discriminant], list[list[str]]]:
    """Return each class's discriminant, and the everyday sounds that it turned out to be.

    Those do not count against it, and nor do the ones that its label names.
    """
    labels = embeddings.sounds.audio.labels
    for c, label in enumerate(labels):
        embeddings.ignore_kinds(c, embeddings.negatives.akin_to(label))
    discriminants = _discriminate(embeddings, range(len(labels)))

    same_sounds = []
    for c, discriminant in enumerate(discriminants):
        same_sounds.append(_same_sounds(embeddings, c, discriminant.held_out_logits))
        embeddings.ignore_kinds(c, same_sounds[c])
    changed = [c for c in range(len(labels)) if same_sounds[c]]
    for c, refitted in zip(changed, _discriminate(embeddings, changed), strict=True):
        discriminants[c] = refitted
    return discriminants, same_sounds


class _LastLayer:
    """The taught net's. It makes rows of a bottleneck for boundaries, and then each class's logit.

    The built-in net's last category is any sound at all, so its bottleneck suits new ones.
    """

    def __init__(self, built_in: Net, discriminants: Sequence[Discriminant]) -> None:
        self._built_in = built_in
        self._discriminants = discriminants
        self._any_weight = built_in.weights[-1][-CATEGORY_SIZE:, 0, 0]
        self._any_bias = built_in.biases[-1][-CATEGORY_SIZE:]
        self._weight = np.stack([each.weight for each in discriminants])
        self._bias = np.array([each.bias for each in discriminants])

    def net(self) -> Net:
        weight = np.concatenate([self._any_weight, self._weight])
        bias = np.concatenate([self._any_bias, self._bias])
        return with_outputs(self._built_in, weight, bias)

    def category_columns(self) -> np.ndarray:
        """(class, column): each class's logit, and then the bottleneck that they share."""
        classes = range(len(self._discriminants))
        return np.array([[CATEGORY_SIZE + c, *range(CATEGORY_SIZE)] for c in classes])

    def _bottleneck(self, embedding_rows: np.ndarray) -> np.ndarray:
        return embedding_rows @ self._any_weight.T + self._any_bias

    def held_out_rows(self, embeddings: EmbeddingSet) -> np.ndarray:
        """A row for each of embeddings.rows, by discriminants that had not seen it."""
        logits = [each.held_out_logits for each in self._discriminants]
        return np.column_stack([self._bottleneck(embeddings.rows), *logits])

    def held_out_scenes(self, embeddings: EmbeddingSet) -> Iterator[SceneRows]:
        """Each scene's rows, padding included, by the discriminants that had not seen its fold."""
        for scene, fold in zip(embeddings.scenes, embeddings.scene_folds, strict=True):
            logits = [
                scene.rows @ each.fold_weights[fold] + each.fold_biases[fold]
                for each in self._discriminants
            ]
            yield replace(scene, rows=np.column_stack([self._bottleneck(scene.rows), *logits]))

    def everyday_rows(self, embeddings: EmbeddingSet, held_out_rows: np.ndarray) -> np.ndarray:
        """The negatives' held-out rows, with logits moved toward those that the final net gives."""
        rows = held_out_rows[embeddings.negative_part].copy()
        familiar_logits = embeddings.negatives.rows @ self._weight.T + self._bias
        rows[:, CATEGORY_SIZE:] += _FAMILIAR_SHARE * (familiar_logits - rows[:, CATEGORY_SIZE:])
        return rows


def _fit_model(
    base: Model, last_layer: _LastLayer, rows: np.ndarray, embeddings: EmbeddingSet, seed: int
) -> Model:
    """Return a model that is not yet calibrated."""
    labels = embeddings.sounds.audio.labels
    columns = last_layer.category_columns()
    forests = fit_forests(
        rows, embeddings.targets, columns, seed, _FOREST_ROW_FRACTION, logit_only=True
    )
    decoder = uncalibrated_votes(len(labels), base.features).replace(
        floors=(_VOTE_FLOOR,) * len(labels), rates=(_EVIDENCE_RATE,) * len(labels)
    )
    return Model(labels, FrontendSpec(base.features, (last_layer.net(),)), forests, decoder)


class _FalseAlarmEstimate:
    """From the negatives. They are single steps, so they are counted and not decoded."""

    def __init__(self, model: Model, embeddings: EmbeddingSet, rows: np.ndarray) -> None:
        self._kinds = embeddings.negatives.kinds
        # (row, class)
        self._probability = np.column_stack([predict(f, rows) for f in model.forests.category])
        self._probability[embeddings.targets.unsure[embeddings.negative_part]] = 0
        steps_per_hour = 3600 * model.features.frame_rate_hz / model.step_frames
        self._per_hour_per_row = steps_per_hour / _STEPS_PER_FALSE_ALARM / len(rows)

    def budget_thresholds(self) -> np.ndarray:
        """In log-odds, the lowest at which each class keeps to its share of the budget."""
        # (row, class, threshold)
        passes = self._probability[..., None] >= logistic(calibration.GRID)
        # (kind, class, threshold)
        n_passing = [passes[self._kinds == kind].sum(axis=0) for kind in np.unique(self._kinds)]
        without_look_alikes = np.sort(n_passing, axis=0)[:-_N_LOOK_ALIKES]
        per_hour = self._per_hour_per_row * without_look_alikes.sum(axis=0)
        return calibration.share_false_alarms(per_hour, _FALSE_ALARMS_PER_HOUR)

    def per_hour(self, c: int, threshold: float) -> float:
        """Look-alikes included. threshold is a probability."""
        return self._per_hour_per_row * float((self._probability[:, c] >= threshold).sum())

    def look_alikes(self, c: int) -> list[str]:
        n_likely = Counter(self._kinds[self._probability[:, c] >= 0.5].tolist())
        return [
            kind
            for kind, n_rows in n_likely.most_common(_N_LOOK_ALIKES)
            if n_rows >= _MIN_LOOK_ALIKE_ROWS and kind not in _NAMELESS_KINDS
        ]
