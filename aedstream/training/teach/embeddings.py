"""Embeddings of the user's sounds and of everyday ones, and cross-validated heads on them.

An embedding is the output of the built-in net's trunk at one step.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from tqdm import trange

from ...detector.builder import build
from ...detector.steps import whole_recording
from ...labels.dataset import DENIAL
from ...model.frontend import FrontendSpec
from ...model.model import Model
from ..data.audio import TrainingAudio
from ..data.augment import N_FOLDS, AugmentedSounds
from ..data.negatives import Negatives
from ..data.scenes import SceneSpec, imitate_microphones
from ..data.targets import Targets, make_targets
from ..fit.cached_scores import SceneRows
from ..fit.report import NOISY_SNR_DB, QUIET_SNR_DB
from .heads import Examples, Head, fit_head

_QUIET_SCENE = SceneSpec(
    n_frames=2000, mean_gap_frames=70, target_share=0.75, overlap_share=0.1, snr_db=QUIET_SNR_DB
)
_NOISY_SCENE = replace(_QUIET_SCENE, snr_db=NOISY_SNR_DB)
_SOUNDS_PER_LABEL = 150
# A new label must reach other sources than the few recorded, so its examples are altered heavily.
_AUGMENTATION_STRENGTH = 1.7
# A mistake must stay distinct from the true sound that it resembles.
_DENIAL_STRENGTH = 1.0
# In each fold, for each label and for the background.
_SCENES_PER_LABEL = 4
_MAX_SCENES = 1000

# Neighbouring steps of a scene are nearly the same, so only one in this many is fitted on.
_SCENE_ROW_STRIDE = 3
# Even so, each says less than a row of the negatives, which are unrelated to each other.
_SCENE_ROW_WEIGHT = np.float32(0.3)


class FoldedHeads(NamedTuple):
    """final was fitted on every fold, and each of without_fold on all but one.

    held_out_logits (row, class) gives each row's logits by the head that did not see it.
    """

    final: Head
    without_fold: Sequence[Head]
    held_out_logits: np.ndarray

    def raised_by(self, log_odds: float) -> "FoldedHeads":
        heads = self.final, *self.without_fold
        final, *without_fold = (head._replace(bias=head.bias + log_odds) for head in heads)
        return FoldedHeads(final, without_fold, self.held_out_logits + log_odds)


class EmbeddingSet:
    """rows (row, column) holds scenes of the user's sounds, and then the negatives.

    scene_part and negative_part are those slices of it, of targets (row, class) and of folds. These
    are for fitting. scenes is for scoring, so its rows go on over the padding that a detector adds.
    """

    def __init__(self, base: Model, negatives: Negatives, audio: TrainingAudio, seed: int) -> None:
        rng = np.random.default_rng(seed)
        n_labels = len(audio.labels)
        self._rng = rng
        self.negatives = negatives
        self._built_in_classes = base.labels
        has_denials = any(label.startswith(DENIAL) for label in audio.labels)
        strength = _DENIAL_STRENGTH if has_denials else _AUGMENTATION_STRENGTH
        self.sounds = AugmentedSounds(audio, rng, _SOUNDS_PER_LABEL, strength)
        mixers = [self.sounds.mixer([fold]) for fold in range(N_FOLDS)]
        frontend = FrontendSpec(base.features, (base.frontend.nets[0].trunk(),))
        trunk = build(frontend, start_from="nets")
        hop_s = 1 / base.features.frame_rate_hz

        self.scenes: list[SceneRows] = []
        self.scene_folds: list[int] = []
        self.is_noisy: list[bool] = []
        rows = []
        targets = []
        n_scenes = min(_MAX_SCENES, N_FOLDS * _SCENES_PER_LABEL * (n_labels + 1))
        n_steps = _QUIET_SCENE.n_frames // base.step_frames
        for index in trange(n_scenes, desc="listening", unit="scene", disable=None):
            fold = index % N_FOLDS
            is_noisy = index % 2 == 1
            scene = mixers[fold].mix(rng, _NOISY_SCENE if is_noisy else _QUIET_SCENE)
            padded = replace(scene, samples=whole_recording(base, scene.samples)[0])
            trunk.reset()
            scene_rows = trunk.push(imitate_microphones(rng, [padded], base.features))[0]
            self.scenes.append(SceneRows(scene_rows, scene.sounding, scene.unsure, hop_s))
            self.scene_folds.append(fold)
            self.is_noisy.append(is_noisy)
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

    def weigh(self, is_included: np.ndarray) -> np.ndarray:
        """Return weights (row, class) for these rows, which add up to 1 for each class."""
        worth = np.zeros(len(self.rows), np.float32)
        worth[self.scene_part][::_SCENE_ROW_STRIDE] = _SCENE_ROW_WEIGHT
        worth[self.negative_part] = self.negatives.commonness
        weights = worth[:, None] * is_included
        return weights / weights.sum(axis=0).clip(1e-3)

    def fit_heads(
        self, answers: np.ndarray, weights: np.ndarray, folds: np.ndarray, max_fade: float
    ) -> FoldedHeads:
        """Learn answers (row, class) without each fold in turn, and then from all of them."""
        has_weight = weights.sum(axis=1) > 0

        def fit(is_fitted: np.ndarray) -> Head:
            examples = Examples(self.rows[is_fitted], answers[is_fitted], weights[is_fitted])
            return fit_head(examples, self.negatives.rows, max_fade, self._rng)

        without_fold = [fit(has_weight & (folds != fold)) for fold in range(N_FOLDS)]
        held_out_logits = np.empty(answers.shape, np.float32)
        for fold, head in enumerate(without_fold):
            held_out_logits[folds == fold] = head.logits(self.rows[folds == fold])
        return FoldedHeads(fit(has_weight), without_fold, held_out_logits)
