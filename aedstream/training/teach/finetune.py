"""Trains the default design's net on a user's data: from the built-in one, or from nothing.

It runs twice. The first run holds a fifth of the recordings out, to set thresholds on. The second
goes on with all of them, and keeps those thresholds.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
from torch.nn import functional

from ...backends.torch_net import load_net
from ...kernels.layers import Net
from ...model.model import Model
from ..data.audio import TrainingAudio
from ..data.augment import HELD_OUT_FOLD, TRAINING_FOLDS, AugmentedSounds
from ..data.negatives import Negatives
from ..data.scenes import Mixer, SceneSpec, imitate_microphones
from ..fit import calibration
from ..fit.batches import Batch
from ..fit.cached_scores import CachedScores, rows_of_scenes
from ..fit.forests import add_forests
from ..fit.net_training import AuxiliaryLoss, Schedule, fit_net
from ..fit.nets import DEFAULT_TRUNK, BottleneckNet, Outputs
from ..fit.report import Trained, report_labels
from ..settings import Finetune

# The first run's share of the steps.
_HOLDING_OUT_SHARE = 0.6
_FINETUNE_LEARNING_RATE = 2e-3
_SCRATCH_LEARNING_RATE = 5e-3
_SECOND_RUN_RATE_SHARE = 0.6
_DROPOUT = 0.2
_MASK_SHARE = 0.4
_FOREST_ROW_FRACTION = 0.2
_MIN_SOUNDS_PER_LABEL = 40
_MAX_SOUNDS = 12_000
_TRAINING_SCENE = SceneSpec(target_share=0.8, overlap_share=0.3)
_HELD_OUT_SCENE = SceneSpec(2000, 150, target_share=0.8, overlap_share=0.15, rough=False)

# A copied trunk's batch norms are measured on this many scenes.
_N_NORM_SCENES = 48
# The norm undoes any scale, so every row of weights gets the one that the optimiser suits.
_WEIGHT_RMS = 0.06
_DRIFT_WEIGHT = 0.5
_NEGATIVES_WEIGHT = 0.3
_NEGATIVE_ROWS_PER_STEP = 512


class Pretrained(NamedTuple):
    """A net to start from, its classes, and the negatives that belong to it."""

    net: Net
    classes: Sequence[str]
    negatives: Negatives


class DriftPenalty(AuxiliaryLoss):
    """Holds the trunk near the pretrained one, so that its negatives still apply, and uses them."""

    def __init__(self, pretrained: Pretrained, labels: Sequence[str]) -> None:
        super().__init__()
        negatives = pretrained.negatives
        # In a list, torch does not take it for a part to be trained.
        self._frozen = [load_net(pretrained.net.trunk()).eval()]
        self._rows = torch.from_numpy(negatives.rows)
        self._variance = float(negatives.rows.var(axis=0).mean())
        akin = [negatives.holding(negatives.akin_to(each), pretrained.classes) for each in labels]
        self._is_counted = torch.from_numpy(~np.column_stack(akin))  # (row, class)

    def forward(self, net: BottleneckNet, batch: Batch, outputs: Outputs) -> torch.Tensor:
        frames = batch.frames
        device = frames.device
        # Drift is measured on every other scene.
        with torch.no_grad():
            original = self._frozen[0].to(device)(frames[::2])
        drift = functional.mse_loss(outputs.trunk[::2].float(), original.float()) / self._variance

        drawn = torch.randint(len(self._rows), (_NEGATIVE_ROWS_PER_STEP,))
        logits = net.project(self._rows[drawn].to(device)).categories[..., 0].float()
        log_loss = torch.where(self._is_counted[drawn].to(device), functional.softplus(logits), 0)
        return _DRIFT_WEIGHT * drift + _NEGATIVES_WEIGHT * log_loss.sum(dim=1).mean()


@torch.no_grad()
def _copy_trunk(module: BottleneckNet, net: Net, frames: torch.Tensor) -> None:
    """Give module net's trunk, with batch norms that start out changing nothing on these frames."""
    inputs = frames.transpose(1, 2)
    for stage, weight, bias in zip(module.trunk.stages, net.weights, net.biases, strict=False):
        norm = stage.norm
        layer = stage.layer
        assert norm is not None
        stage.weight.copy_(torch.tensor(weight).flatten(1))
        stage.bias.copy_(torch.tensor(bias))
        inputs = functional.pad(inputs, (0, 0, layer.history, 0))

        # The bare convolution gives what the norm will take in, and must give out again.
        stage.norm = None
        stage.layer = replace(layer, activation="none", residual=False)
        spread, mean = torch.std_mean(stage(inputs).flatten(0, 2), dim=0)
        stage.layer = layer
        inputs = stage(inputs)

        weight_rms = stage.weight.square().mean(dim=1, keepdim=True).sqrt().clamp(1e-8)
        stage.weight.div_(weight_rms / _WEIGHT_RMS)
        norm.weight.copy_(spread)
        norm.bias.copy_(mean)
        stage.norm = norm


def _n_forest_scenes(n_steps: int, n_labels: int) -> int:
    """A longer run, or one with more labels, gets more."""
    per_label = int(np.clip(n_steps // 100, 6, 25))
    return per_label * min(40, n_labels + 2)


def train_net(
    audio: TrainingAudio, settings: Finetune, seed: int, pretrained: Pretrained | None = None
) -> Trained:
    rng = np.random.default_rng(seed)
    n_labels = len(audio.labels)
    per_label = int(np.clip(settings.steps // 5, _MIN_SOUNDS_PER_LABEL, _MAX_SOUNDS // n_labels))
    sounds = AugmentedSounds(audio, rng, per_label)
    full_mixer = sounds.mixer()
    scene_spec = replace(_TRAINING_SCENE, snr_db=settings.snr_db)
    n_scenes = _n_forest_scenes(settings.steps, n_labels)

    torch.manual_seed(seed)
    module = BottleneckNet(DEFAULT_TRUNK, n_labels, dropout=_DROPOUT)
    auxiliary_loss = AuxiliaryLoss()
    learning_rate = _SCRATCH_LEARNING_RATE
    if pretrained:
        norm_scenes = [full_mixer.mix(rng, scene_spec) for _ in range(_N_NORM_SCENES)]
        frames = torch.from_numpy(imitate_microphones(rng, norm_scenes, audio.spec))
        _copy_trunk(module, pretrained.net, frames)
        auxiliary_loss = DriftPenalty(pretrained, audio.labels)
        learning_rate = _FINETUNE_LEARNING_RATE

    def run(mixer: Mixer, n_steps: int, rate: float) -> Model:
        schedule = Schedule(
            n_steps, learning_rate=rate, mask_share=_MASK_SHARE, scene=scene_spec, seed=seed
        )
        fit_net(module, auxiliary_loss, mixer, schedule)
        return add_forests(module.export(), mixer, scene_spec, n_scenes, seed, _FOREST_ROW_FRACTION)

    n_first_steps = round(_HOLDING_OUT_SHARE * settings.steps)
    holdout_model = run(sounds.mixer(TRAINING_FOLDS), n_first_steps, learning_rate)
    held_out_mixer = sounds.mixer([HELD_OUT_FOLD])
    held_out_spec = replace(_HELD_OUT_SCENE, snr_db=settings.snr_db)
    scenes = (held_out_mixer.mix(rng, held_out_spec) for _ in range(n_scenes // 2))
    held_out = CachedScores(holdout_model, rows_of_scenes(holdout_model, scenes))
    holdout_model = calibration.calibrate(holdout_model, held_out)
    reports = report_labels(holdout_model, held_out, sounds)

    model = run(full_mixer, settings.steps - n_first_steps, _SECOND_RUN_RATE_SHARE * learning_rate)
    return Trained(replace(model, decoder=holdout_model.decoder), reports)
