"""Trains the default design's net on a user's data: from the built-in one, or from nothing."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from torch.nn import functional

from ...backends.torch_net import load_net
from ...kernels.layers import Net
from ...model.model import Model
from ..data.audio import TrainingAudio
from ..data.augment import N_FOLDS, AugmentedSounds
from ..data.negatives import Negatives, is_akin
from ..data.scenes import Mixer, Scene, SceneSpec, imitate_microphones
from ..fit import calibration
from ..fit.cached_scores import CachedScores, rows_of_scenes
from ..fit.forests import add_forests
from ..fit.net_training import AuxiliaryLoss, Schedule, fit_net
from ..fit.nets import DEFAULT_TRUNK, BottleneckNet, Outputs
from ..fit.report import Trained, report_labels
from ..settings import Finetune

# This share of the steps leaves a fifth of the recordings out, to set thresholds on.
_TRIAL_SHARE = 0.6
_MAX_SOUNDS, _NEGATIVE_ROWS = 12_000, 512


class DriftPenalty(AuxiliaryLoss):
    """Holds the trunk near the built-in one, so that its bank of negatives still applies."""

    def __init__(self, net: Net, negatives: Negatives, labels: Sequence[str]) -> None:
        super().__init__()
        self._frozen = [load_net(net.trunk()).eval()]
        self._rows = torch.from_numpy(negatives.rows)
        names, index = np.unique(negatives.kinds, return_inverse=True)
        akin = np.array([[is_akin(name, label) for label in labels] for name in names])
        self._counted = torch.from_numpy(~akin[index])
        self._variance = float(negatives.rows.var(axis=0).mean())

    def forward(
        self, net: BottleneckNet, frames: torch.Tensor, outputs: Outputs, scenes: Sequence[Scene]
    ) -> torch.Tensor:
        with torch.no_grad():
            before = self._frozen[0].to(frames.device)(frames[::2])
        drift = functional.mse_loss(outputs.trunk[::2].float(), before.float()) / self._variance
        drawn = torch.randint(len(self._rows), (_NEGATIVE_ROWS,))
        logits = net.project(self._rows[drawn].to(frames.device)).categories[..., 0].float()
        false = functional.softplus(logits) * self._counted[drawn].to(frames.device)
        return 0.5 * drift + 0.3 * false.sum(dim=1).mean()


@torch.no_grad()
def _inherit(module: BottleneckNet, net: Net, frames: torch.Tensor) -> None:
    """Copy a trunk, with batch norms that start out changing nothing."""
    rows = frames.transpose(1, 2)
    for stage, weight, bias in zip(module.trunk.stages, net.weights, net.biases, strict=False):
        norm, stage.norm = stage.norm, None
        assert norm is not None
        layer, stage.layer = stage.layer, replace(stage.layer, activation="none", residual=False)
        stage.weight.copy_(torch.tensor(weight).flatten(1))
        stage.bias.copy_(torch.tensor(bias))
        rows = functional.pad(rows, (0, 0, layer.history, 0))
        spread, mean = torch.std_mean(stage(rows).flatten(0, 2), dim=0)
        stage.layer = layer
        rows = stage(rows)
        # The norm undoes any scale, so give every row of weights the one that the optimiser suits.
        stage.weight.div_(stage.weight.square().mean(dim=1, keepdim=True).sqrt().clamp(1e-8) / 0.06)
        norm.weight.copy_(spread)
        norm.bias.copy_(mean)
        stage.norm = norm


def tune(
    material: TrainingAudio, settings: Finetune, seed: int, base: tuple[Net, Negatives] | None
) -> Trained:
    rng, labels, spec = np.random.default_rng(seed), material.labels, material.spec
    per_label = int(np.clip(settings.steps // 5, 40, _MAX_SOUNDS // len(labels)))
    bank = AugmentedSounds(material, rng, per_label)
    scene = SceneSpec(target_share=0.8, overlap_share=0.3, snr_db=settings.snr_db)
    torch.manual_seed(seed)
    module, coach = BottleneckNet(DEFAULT_TRUNK, len(labels), dropout=0.2), AuxiliaryLoss()
    trial, final = bank.mixer(range(1, N_FOLDS)), bank.mixer()
    if base:
        sample = imitate_microphones(rng, [final.mix(rng, scene) for _ in range(48)], spec)
        _inherit(module, base[0], torch.from_numpy(sample))
        coach = DriftPenalty(*base, labels)
    n_trial, rate = round(_TRIAL_SHARE * settings.steps), 2e-3 if base else 5e-3
    schedule = Schedule(n_trial, 16, rate, mask_share=0.4, scene=scene, seed=seed)
    n_scenes = int(np.clip(settings.steps // 100, 6, 25)) * min(40, len(labels) + 2)

    def fit(mixer: Mixer, n_steps: int, rate: float) -> Model:
        fit_net(module, coach, mixer, replace(schedule, n_steps=n_steps, learning_rate=rate))
        return add_forests(module.export(), mixer, scene, n_scenes, seed, row_fraction=0.2)

    model = fit(trial, n_trial, rate)
    plain = replace(scene, n_frames=2000, mean_gap_frames=150, overlap_share=0.15, rough=False)
    strangers = bank.mixer([0])
    scenes = (strangers.mix(rng, plain) for _ in range(n_scenes // 2))
    held_out = CachedScores(model, rows_of_scenes(model, scenes))
    model = calibration.calibrate(model, held_out)
    reports = report_labels(model, held_out, bank)
    whole = fit(final, settings.steps - n_trial, 0.6 * rate)
    return Trained(replace(whole, decoder=model.decoder), reports)
