"""Teaches new labels on the built-in net, which stays frozen.

Each label gets one linear discriminant on the 192 values that all the bottlenecks are made from.
Forests and thresholds are fitted on discriminants that had not seen the recording in question.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ...kernels.tree_tables import predict
from ...model.decoders import logistic
from ...model.frontend import FrontendSpec
from ...model.model import Model
from ..data.negatives import is_akin
from ..fit import calibration
from ..fit.cached_scores import CachedScores
from ..fit.forests import CATEGORY_SIZE, fit_forests, uncalibrated_votes
from ..fit.report import Trained, report_labels
from .embeddings import EmbeddingSet, with_outputs

_FALSE_ALARMS_PER_HOUR = 5
# A false alarm lasts about this many steps, which turns a share of rows into a rate.
_STEPS_PER_FALSE_ALARM = 10
# If this share of a kind of everyday sound passes for a label, it is taken to be that sound.
_SAME_SOUND_SHARE = 0.25
_LABELS_AT_ONCE = 5
_N_LOOK_ALIKES = 2
_NAMELESS = ("background", "other", "warped")
# Lower than the built-in ones, these keep a long sound in one piece.
_FLOOR, _RATE = 0.12, 0.35
_FAMILIAR_SHARE = 0.5


def _discriminate(lessons: EmbeddingSet, classes: Sequence[int]) -> list[np.ndarray]:
    parts = []
    for at in range(0, len(classes), _LABELS_AT_ONCE):
        some = list(classes[at : at + _LABELS_AT_ONCE])
        targets = lessons.targets
        parts.append(lessons.discriminate(targets.active[:, some], ~targets.unsure[:, some]))
    weights, biases, logits = zip(*parts, strict=True)
    return [np.concatenate(weights), np.concatenate(biases), np.concatenate(logits, axis=1)]


def _fit_outputs(lessons: EmbeddingSet) -> tuple[list[np.ndarray], list[list[str]]]:
    """Return _discriminate's results for all classes, and the everyday sounds that each one is."""
    labels, kinds = lessons.bank.material.labels, lessons.negatives.kinds
    names, index, sizes = np.unique(kinds, return_inverse=True, return_counts=True)
    for c, label in enumerate(labels):
        lessons.excuse(c, [name for name in names if is_akin(name, label)])
    weight, bias, logits = _discriminate(lessons, range(len(labels)))
    same_sounds = []
    for c in range(len(labels)):
        typical = np.median(logits[lessons.targets.active[:, c], c])
        passing = logits[lessons.n_own :, c] > max(typical, -1)
        same_sounds.append(names[np.bincount(index, passing) > _SAME_SOUND_SHARE * sizes].tolist())
        lessons.excuse(c, same_sounds[-1])
    if again := [c for c, own in enumerate(same_sounds) if own]:
        weight[again], bias[again], logits[:, again] = _discriminate(lessons, again)
    return [weight, bias, logits], same_sounds


class _Mistakes:
    """What a model's forests make of the bank of everyday sounds."""

    def __init__(self, model: Model, lessons: EmbeddingSet, rows: np.ndarray) -> None:
        self._kinds = lessons.negatives.kinds
        self._chances = np.column_stack([predict(own, rows) for own in model.forests.category])
        self._chances[lessons.targets.unsure[lessons.n_own :]] = 0
        steps_per_hour = 3600 * model.features.frame_rate_hz / model.step_frames
        self._per_row = steps_per_hour / _STEPS_PER_FALSE_ALARM / len(rows)

    def lowest_thresholds(self) -> np.ndarray:
        """The kinds that most resemble a label are named in the report instead of deafening it."""
        passing = self._chances[..., None] >= logistic(calibration.GRID)
        by_kind = [passing[self._kinds == kind].sum(axis=0) for kind in np.unique(self._kinds)]
        per_hour = self._per_row * np.sort(by_kind, axis=0)[:-_N_LOOK_ALIKES].sum(axis=0)
        return calibration.share_false_alarms(per_hour, _FALSE_ALARMS_PER_HOUR)

    def per_hour(self, c: int, threshold: float) -> float:
        return self._per_row * float((self._chances[:, c] >= threshold).sum())

    def look_alikes(self, c: int) -> list[str]:
        near = Counter(self._kinds[self._chances[:, c] >= 0.5].tolist()).most_common(_N_LOOK_ALIKES)
        return [kind for kind, count in near if count >= 5 and kind not in _NAMELESS]


def teach(base: Model, lessons: EmbeddingSet, seed: int) -> Trained:
    """The model that results has the new labels alone, on base's trunk."""
    labels, net = lessons.bank.material.labels, base.frontend.nets[0]
    (weight, bias, logits), same_sounds = _fit_outputs(lessons)
    # The built-in net's last category is any sound at all, so its boundaries suit new ones.
    any_weight, any_bias = net.weights[-1][-CATEGORY_SIZE:, 0, 0], net.biases[-1][-CATEGORY_SIZE:]
    rows = np.column_stack([lessons.rows @ any_weight.T + any_bias, logits])
    columns = np.array([np.r_[CATEGORY_SIZE + c, :CATEGORY_SIZE] for c in range(len(labels))])
    net = with_outputs(net, np.r_[any_weight, weight], np.r_[any_bias, bias])
    model = Model(
        labels,
        FrontendSpec(base.features, (net,)),
        fit_forests(rows, lessons.targets, columns, seed, row_fraction=0.1, logit_only=True),
        uncalibrated_votes(len(labels), base.features).replace(
            floors=(_FLOOR,) * len(labels),
            rates=(_RATE,) * len(labels),
        ),
    )
    pieces = np.split(rows[: lessons.n_own], len(lessons.scenes))
    held_out = CachedScores(
        model, (replace(s, rows=own) for s, own in zip(lessons.scenes, pieces, strict=True))
    )
    # A room's sounds are partly of the bank's kinds, and partly as strange as the held-out ones.
    everyday = rows[lessons.n_own :].copy()
    familiar = lessons.negatives.rows @ weight.T + bias
    everyday[:, CATEGORY_SIZE:] += _FAMILIAR_SHARE * (familiar - logits[lessons.n_own :])
    mistakes = _Mistakes(model, lessons, everyday)
    model = calibration.calibrate(model, held_out, mistakes.lowest_thresholds())
    expected = {
        label: (
            mistakes.per_hour(c, model.decoder.thresholds[c]),
            [f"({kind})" for kind in same_sounds[c] + mistakes.look_alikes(c)],
        )
        for c, label in enumerate(labels)
    }
    return Trained(model, report_labels(model, held_out, lessons.bank, expected))
