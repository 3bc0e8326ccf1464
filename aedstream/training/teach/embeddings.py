"""Embeddings of the user's sounds and of everyday ones, and cross-validated discriminants on them.

An embedding is the output of the built-in net's trunk at one step.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from tqdm import trange

from ...detector.builder import build
from ...detector.steps import whole_recording
from ...model.frontend import FrontendSpec
from ...model.model import Model
from ..data.audio import TrainingAudio
from ..data.augment import N_FOLDS, AugmentedSounds
from ..data.negatives import Negatives
from ..data.scenes import SceneSpec, imitate_microphones
from ..data.targets import Targets, make_targets
from ..fit.cached_scores import SceneRows
from .discriminants import fit_discriminants

_SCENE = SceneSpec(2000, mean_gap_frames=120, target_share=0.75, overlap_share=0.1, snr_db=(3, 32))
_SOUNDS_PER_LABEL = 150
_AUGMENTATION_STRENGTH = 1.3
# In each fold, for each label and for the background.
_SCENES_PER_LABEL = 4
_MAX_SCENES = 1000

# Each discriminant is fitted once without each fold, and last on all of them.
_N_FITS = N_FOLDS + 1
_PENALTY = 1e-2
# Neighbouring steps of a scene are nearly the same, so only one in this many is fitted on.
_SCENE_ROW_STRIDE = 3
# Even so, each says less than a row of the negatives, which are unrelated to each other.
_SCENE_ROW_WEIGHT = np.float32(0.3)
# Bounds the time that a fit takes. Rows with a positive answer are kept besides.
_MAX_SAMPLED_ROWS = 40_000


class Discriminant(NamedTuple):
    """One class's logistic regression. weight (column,) and bias were fitted on every fold.

    fold_weights (fold, column) and fold_biases were each fitted without their fold, and
    held_out_logits (row,) gives each row's logit by the one that did not see it.
    """

    weight: np.ndarray
    bias: np.float32
    fold_weights: np.ndarray
    fold_biases: np.ndarray
    held_out_logits: np.ndarray


class EmbeddingSet:
    """rows (row, column) holds scenes of the user's sounds, and then the negatives.

    scene_part and negative_part are those slices of it, of targets (row, class) and of folds. These
    are for fitting. scenes is for scoring, so its rows go on over the padding that a detector adds.
    """

    def __init__(self, base: Model, negatives: Negatives, audio: TrainingAudio, seed: int) -> None:
        rng = np.random.default_rng(seed)
        n_labels = len(audio.labels)
        self.negatives = negatives
        self._built_in_classes = base.labels
        self.sounds = AugmentedSounds(audio, rng, _SOUNDS_PER_LABEL, _AUGMENTATION_STRENGTH)
        mixers = [self.sounds.mixer([fold]) for fold in range(N_FOLDS)]
        frontend = FrontendSpec(base.features, (base.frontend.nets[0].trunk(),))
        trunk = build(frontend, start_from="nets")
        hop_s = 1 / base.features.frame_rate_hz

        self.scenes: list[SceneRows] = []
        self.scene_folds: list[int] = []
        rows = []
        targets = []
        n_scenes = min(_MAX_SCENES, N_FOLDS * _SCENES_PER_LABEL * (n_labels + 1))
        n_steps = _SCENE.n_frames // base.step_frames
        for index in trange(n_scenes, desc="listening", unit="scene", disable=None):
            fold = index % N_FOLDS
            scene = mixers[fold].mix(rng, _SCENE)
            padded = replace(scene, samples=whole_recording(base, scene.samples)[0])
            trunk.reset()
            scene_rows = trunk.push(imitate_microphones(rng, [padded], base.features))[0]
            self.scenes.append(SceneRows(scene_rows, scene.sounding, scene.unsure, hop_s))
            self.scene_folds.append(fold)
            rows.append(scene_rows[:n_steps])
            targets.append(make_targets([scene], base.step_frames))

        self.scene_part = slice(n_scenes * n_steps)
        self.negative_part = slice(n_scenes * n_steps, None)
        self.rows = np.concatenate([*rows, negatives.rows])
        self.targets = Targets.join([*targets, Targets.silent(len(negatives.rows), n_labels)])
        # Whole kinds are held out, as the sounds of a real home will be unknown too.
        _, kinds = np.unique(negatives.kinds, return_inverse=True)
        self.folds = np.concatenate([np.repeat(self.scene_folds, n_steps), kinds % N_FOLDS])

    def ignore_kinds(self, c: int, kinds: Sequence[str]) -> None:
        """Stop counting some kinds of everyday sound against a class."""
        is_ignored = self.negatives.holding(kinds, self._built_in_classes)
        self.targets.unsure[self.negative_part, c] |= is_ignored

    def discriminate(
        self, answers: np.ndarray, counted: np.ndarray, folds: np.ndarray, positive_weight: float
    ) -> list[Discriminant]:
        """Fit a discriminant for each class of answers (row, class), on the rows that are counted.

        In each fit the negative rows weigh 1 in all, and the positive ones positive_weight.
        """
        sampled = self._sample_rows(answers, counted)
        # These are (sampled row, class, fit). No row is in fold N_FOLDS, so the last fit sees all.
        is_outside_fold = folds[sampled, None, None] != np.arange(_N_FITS)
        is_fitted = counted[sampled, :, None] & is_outside_fold
        is_positive = np.broadcast_to(answers[sampled, :, None], is_fitted.shape)
        row_weights = self._weigh(sampled, is_fitted & is_positive, positive_weight)
        row_weights += self._weigh(sampled, is_fitted & ~is_positive, 1)

        # Each pair of a class and a fit is one problem.
        weights, biases = fit_discriminants(
            self.rows[sampled],
            is_positive.reshape(len(sampled), -1),
            row_weights.reshape(len(sampled), -1),
            _PENALTY,
        )
        return self._split_by_class(weights, biases, folds)

    def _sample_rows(self, answers: np.ndarray, counted: np.ndarray) -> np.ndarray:
        """Return the indices of the rows to fit on."""
        is_candidate = np.arange(len(self.rows)) % _SCENE_ROW_STRIDE == 0
        is_candidate[self.negative_part] = True
        is_candidate &= counted.any(axis=1)
        chance = _MAX_SAMPLED_ROWS / max(1, is_candidate.sum())
        is_drawn = np.random.default_rng(0).random(len(self.rows)) < chance
        return np.flatnonzero(is_candidate & (is_drawn | answers.any(axis=1)))

    def _weigh(self, sampled: np.ndarray, is_included: np.ndarray, total: float) -> np.ndarray:
        """Return weights (sampled row, class, fit) that add up to total for each class and fit."""
        worth = np.where(sampled < self.scene_part.stop, _SCENE_ROW_WEIGHT, 1)
        weights = np.where(is_included, worth[:, None, None], 0)
        return weights * (total / weights.sum(axis=0).clip(1e-3))

    def _split_by_class(
        self, weights: np.ndarray, biases: np.ndarray, folds: np.ndarray
    ) -> list[Discriminant]:
        """weights (problem, column) and biases hold each class's fits in turn."""
        n_rows, n_columns = self.rows.shape
        logits = (self.rows @ weights.T + biases).reshape(n_rows, -1, _N_FITS)
        held_out_logits = logits[np.arange(n_rows), :, folds]  # (row, class)
        weights = weights.reshape(-1, _N_FITS, n_columns)
        biases = biases.reshape(-1, _N_FITS)
        return [
            Discriminant(
                weight=weights[c, N_FOLDS],
                bias=biases[c, N_FOLDS],
                fold_weights=weights[c, :N_FOLDS],
                fold_biases=biases[c, :N_FOLDS],
                held_out_logits=held_out_logits[:, c],
            )
            for c in range(len(biases))
        ]
