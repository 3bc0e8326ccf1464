"""Trains the default net on scenes mixed afresh at every step."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import nn
from tqdm import trange

from ...safe_files import replacing
from ..data.scenes import Mixer, Scene, SceneSpec, imitate_microphones, mask_bands
from ..data.targets import Targets, make_targets
from .nets import BottleneckNet, Outputs

log = logging.getLogger(__name__)
_CHECKPOINT_STEPS = 500


@dataclass(frozen=True)
class Schedule:
    n_steps: int
    n_scenes: int = 16
    learning_rate: float = 4e-3
    weight_decay: float = 0.15
    mask_share: float = 0.8
    scene: SceneSpec = SceneSpec()  # noqa: RUF009 (it is frozen)
    seed: int = 0

    def rate_at(self, step: int) -> float:
        """Warm up, hold, then fall to nothing over the last 60%."""
        rise = (step + 1) / min(100, self.n_steps / 10)
        return self.learning_rate * min(rise, 1, (1 - step / self.n_steps) / 0.6)


class AuxiliaryLoss(nn.Module):
    """A further loss, which may have weights of its own."""

    def forward(
        self, net: BottleneckNet, frames: torch.Tensor, outputs: Outputs, scenes: Sequence[Scene]
    ) -> torch.Tensor:
        return frames.new_zeros(())


def choose_device() -> str:
    return "cuda" if torch.cuda.is_available() else "cpu"


def _has_bfloat16(device: str) -> bool:
    """Emulated, it is several times slower than float32."""
    if device == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return torch.cpu._is_avx512_bf16_supported()


def _update_hardness(
    mixer: Mixer, scenes: Sequence[Scene], targets: Targets, scores: torch.Tensor
) -> None:
    """Blame each false score on the loudest sound at that step."""
    loudest = np.stack([scene.loudest.reshape(scores.shape[1], -1)[:, -1] for scene in scenes])
    false_scores = scores.cpu().numpy() * ~(targets.active | targets.unsure)
    mixer.hardness[loudest] *= 0.5
    np.maximum.at(mixer.hardness, loudest, false_scores.max(axis=-1))


def fit_net(
    net: BottleneckNet,
    coach: AuxiliaryLoss,
    mixer: Mixer,
    schedule: Schedule,
    checkpoint: Path | None = None,
) -> None:
    """Train on CUDA if there is one, resuming from checkpoint if it exists."""
    device = choose_device()
    torch.manual_seed(schedule.seed)
    modules = nn.ModuleList([net, coach]).to(device).train()
    matrices = [stage.weight for stage in net.trunk.stages[1:]]
    others = [p for p in modules.parameters() if not any(p is matrix for matrix in matrices)]
    optimisers = [
        torch.optim.Muon(
            matrices, weight_decay=schedule.weight_decay, adjust_lr_fn="match_rms_adamw"
        ),
        torch.optim.AdamW(others, weight_decay=0.02, fused=True),
    ]
    first_step = 0
    if checkpoint and checkpoint.exists():
        saved = torch.load(checkpoint, map_location="cpu", weights_only=True)
        modules.load_state_dict(saved["modules"])
        for optimiser, state in zip(optimisers, saved["optimisers"], strict=True):
            optimiser.load_state_dict(state)
        first_step, mixer.hardness[:] = saved["step"], saved["hardness"].numpy()
    for step in trange(first_step, schedule.n_steps, desc="net", unit="step", disable=None):
        rng = np.random.default_rng([schedule.seed, schedule.n_steps, step])
        scenes = [mixer.mix(rng, schedule.scene) for _ in range(schedule.n_scenes)]
        features = imitate_microphones(rng, scenes, mixer.spec, schedule.scene.narrow_share)
        mask_bands(rng, features, schedule.mask_share)
        targets, frames = (
            make_targets(scenes, net.step_frames),
            torch.from_numpy(features).to(device),
        )
        with torch.autocast(device, torch.bfloat16, enabled=_has_bfloat16(device)):
            outputs = net(frames)
            losses = net.losses(outputs.categories, targets)
            losses["coach"] = coach(net, frames, outputs, scenes)
        modules.zero_grad()
        torch.stack(list(losses.values())).sum().backward()
        nn.utils.clip_grad_norm_(modules.parameters(), 5.0)
        for optimiser in optimisers:
            optimiser.param_groups[0]["lr"] = schedule.rate_at(step)
            optimiser.step()

        scores = outputs.categories[..., 0].detach().float().sigmoid()
        _update_hardness(mixer, scenes, targets, scores)
        if checkpoint and ((step + 1) % _CHECKPOINT_STEPS == 0 or step + 1 == schedule.n_steps):
            state = {
                "step": step + 1,
                "modules": modules.state_dict(),
                "optimisers": [optimiser.state_dict() for optimiser in optimisers],
                "hardness": torch.from_numpy(mixer.hardness),
            }
            with replacing(checkpoint) as partial, partial.open("wb") as file:
                torch.save(state, file)
            shown = ", ".join(f"{name} {loss.item():.3f}" for name, loss in losses.items())
            log.info("step %d of %d: %s", step + 1, schedule.n_steps, shown)
    modules.cpu().eval()
