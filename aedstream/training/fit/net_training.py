"""Trains the default net on scenes mixed afresh at every step."""

import logging
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import nn
from tqdm import tqdm

from ...safe_files import replacing
from ..data.scenes import Mixer, SceneSpec
from .batches import Batch, Batches
from .nets import BottleneckNet, Outputs, peak_loss

log = logging.getLogger(__name__)
_CHECKPOINT_STEPS = 500
# The learning rate rises over this many steps, or a tenth of a short run. It falls to nothing over
# the last share of the run.
_WARM_UP_STEPS = 100
_FALLING_SHARE = 0.6
_ADAM_WEIGHT_DECAY = 0.02
_MAX_GRADIENT_NORM = 5.0
# What is left of a sound's hardness after a scene in which it fooled nothing.
_HARDNESS_DECAY = 0.5


@dataclass(frozen=True)
class Schedule:
    """A step trains on n_scenes, of which mask_share have bands blanked.

    warped_share of them have no labels, and serve the auxiliary loss alone.
    peak_weight is that of peak_loss.
    """

    n_steps: int
    n_scenes: int = 16
    learning_rate: float = 4e-3
    weight_decay: float = 0.15
    mask_share: float = 0.8
    warped_share: float = 0.0
    peak_weight: float = 0.0
    scene: SceneSpec = SceneSpec()  # noqa: RUF009 (it is frozen)
    seed: int = 0

    def rate_at(self, step: int) -> float:
        rising = (step + 1) / min(_WARM_UP_STEPS, self.n_steps / 10)
        falling = (1 - step / self.n_steps) / _FALLING_SHARE
        return self.learning_rate * min(rising, 1, falling)


class AuxiliaryLoss(nn.Module):
    """A further loss, which may have weights of its own. This one is always zero."""

    def forward(self, net: BottleneckNet, batch: Batch, outputs: Outputs) -> torch.Tensor:
        return batch.frames.new_zeros(())


def choose_device() -> str:
    return "cuda" if torch.cuda.is_available() else "cpu"


def _has_bfloat16(device: str) -> bool:
    """Emulated, it is several times slower than float32."""
    if device == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return torch.cpu._is_avx512_bf16_supported()


def _update_hardness(mixer: Mixer, batch: Batch, outputs: Outputs) -> None:
    """Blame each false score on the loudest sound at the end of that step."""
    # (scene, step, class)
    probability = outputs.categories[..., 0].detach().float().sigmoid()
    false_scores = probability.masked_fill(batch.answers.active | batch.answers.unsure, 0)
    loudest = batch.loudest.cpu().numpy()
    mixer.hardness[loudest] *= _HARDNESS_DECAY
    np.maximum.at(mixer.hardness, loudest, false_scores.amax(dim=-1).cpu().numpy())


class _Trainer:
    """Everything that training changes: the weights, the optimisers and the mixer's hardness."""

    def __init__(
        self, net: BottleneckNet, auxiliary_loss: AuxiliaryLoss, mixer: Mixer, schedule: Schedule
    ) -> None:
        self._net = net
        self._auxiliary_loss = auxiliary_loss
        self._mixer = mixer
        self._schedule = schedule
        self._device = choose_device()
        self._has_bfloat16 = _has_bfloat16(self._device)
        self.modules = nn.ModuleList([net, auxiliary_loss]).to(self._device).train()
        # Muon takes the trunk's hidden weight matrices, and AdamW all the rest.
        matrices = [stage.weight for stage in net.trunk.stages[1:]]
        matrix_ids = {id(matrix) for matrix in matrices}
        others = [p for p in self.modules.parameters() if id(p) not in matrix_ids]
        self._optimisers = [
            torch.optim.Muon(
                matrices, weight_decay=schedule.weight_decay, adjust_lr_fn="match_rms_adamw"
            ),
            torch.optim.AdamW(others, weight_decay=_ADAM_WEIGHT_DECAY, fused=True),
        ]

    def take_step(self, step: int, batch: Batch) -> dict[str, torch.Tensor]:
        """Return the losses."""
        schedule = self._schedule
        with torch.autocast(self._device, torch.bfloat16, enabled=self._has_bfloat16):
            outputs = self._net(batch.frames)
            losses = self._net.losses(outputs.categories, batch.answers)
            if schedule.peak_weight:
                peaks = peak_loss(outputs.categories, batch.answers)
                losses["peaks"] = schedule.peak_weight * peaks
            losses["auxiliary"] = self._auxiliary_loss(self._net, batch, outputs)
        self.modules.zero_grad()
        torch.stack(list(losses.values())).sum().backward()
        nn.utils.clip_grad_norm_(self.modules.parameters(), _MAX_GRADIENT_NORM)
        for optimiser in self._optimisers:
            optimiser.param_groups[0]["lr"] = schedule.rate_at(step)
            optimiser.step()
        _update_hardness(self._mixer, batch, outputs)
        return losses

    def save(self, checkpoint: Path, n_done: int) -> None:
        state = {
            "step": n_done,
            "modules": self.modules.state_dict(),
            "optimisers": [optimiser.state_dict() for optimiser in self._optimisers],
            "hardness": torch.from_numpy(self._mixer.hardness),
        }
        with replacing(checkpoint) as partial, partial.open("wb") as file:
            torch.save(state, file)

    def resume(self, checkpoint: Path) -> int:
        """Return how many steps are done."""
        saved = torch.load(checkpoint, map_location="cpu", weights_only=True)
        self.modules.load_state_dict(saved["modules"])
        for optimiser, state in zip(self._optimisers, saved["optimisers"], strict=True):
            optimiser.load_state_dict(state)
        self._mixer.hardness[:] = saved["hardness"].numpy()
        return saved["step"]


def fit_net(
    net: BottleneckNet,
    auxiliary_loss: AuxiliaryLoss,
    mixer: Mixer,
    schedule: Schedule,
    checkpoint: Path | None = None,
) -> None:
    """Train on CUDA if there is one, resuming from checkpoint if it exists."""
    torch.manual_seed(schedule.seed)
    trainer = _Trainer(net, auxiliary_loss, mixer, schedule)
    first_step = 0
    if checkpoint and checkpoint.exists():
        first_step = trainer.resume(checkpoint)
    seed = schedule.seed, schedule.n_steps
    batches = Batches(
        mixer,
        schedule.scene,
        schedule.n_scenes,
        schedule.mask_share,
        schedule.warped_share,
        net.step_frames,
        seed,
    )
    steps = range(first_step, schedule.n_steps)
    progress = tqdm(steps, desc="net", unit="step", disable=None)
    for step, batch in zip(progress, batches.stream(steps, choose_device()), strict=True):
        losses = trainer.take_step(step, batch)
        n_done = step + 1
        if checkpoint and (n_done % _CHECKPOINT_STEPS == 0 or n_done == schedule.n_steps):
            trainer.save(checkpoint, n_done)
            shown = ", ".join(f"{name} {loss.item():.3f}" for name, loss in losses.items())
            log.info("step %d of %d: %s", n_done, schedule.n_steps, shown)
    trainer.modules.cpu().eval()
