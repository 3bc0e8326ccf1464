"""Trains the net on scenes mixed afresh at every step, with YAMNet as a teacher."""

import logging
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from aedstream.detector.layers import frames_per_step
from aedstream.training.nets import DEFAULT_TRUNK, GLOBAL_SIZE, BottleneckNet
from aedstream.training.scenes import Mixer, Scene, SceneSpec, hear
from aedstream.training.targets import Targets, make_targets

from .bank import LESSON_HOP_FRAMES

log = logging.getLogger(__name__)
_EMBEDDING_SIZE = 1024
_TEMPERATURE = 2.0
_LESSON_STRIDE = 6
_CHECKPOINT_STEPS = 500


@dataclass(frozen=True)
class Schedule:
    n_steps: int
    n_scenes: int = 16
    learning_rate: float = 4e-3
    weight_decay: float = 0.15
    dropout: float = 0.2
    teacher_weight: float = 1.0
    mask_share: float = 0.8

    def rate_at(self, step: int) -> float:
        """Warm up, hold, then fall to nothing over the last 60%."""
        return self.learning_rate * min((step + 1) / 100, 1, (1 - step / self.n_steps) / 0.6)


class Pupil(nn.Module):
    """Makes the global bottleneck predict YAMNet's view of the loudest sound, heard alone."""

    def __init__(self, lessons: Sequence[np.ndarray]) -> None:
        super().__init__()
        self._counts = np.array([len(rows) for rows in lessons])
        self._firsts = self._counts.cumsum() - self._counts
        self._lessons = torch.from_numpy(np.concatenate(lessons))
        self._mean = self._lessons[::20, :_EMBEDDING_SIZE].float().mean(dim=0)
        self.head = nn.Linear(GLOBAL_SIZE, self._lessons.shape[1])

    def losses(
        self, general: torch.Tensor, scenes: Sequence[Scene], step_frames: int
    ) -> torch.Tensor:
        frames = np.s_[step_frames - 1 :: step_frames * _LESSON_STRIDE]
        sound = np.stack([scene.loudest[frames] for scene in scenes])
        position = np.stack([scene.position[frames] for scene in scenes])
        window = np.clip(
            (position - LESSON_HOP_FRAMES) // LESSON_HOP_FRAMES, 0, self._counts[sound] - 1
        )
        lesson = self._lessons[self._firsts[sound] + window].float()
        embedding = (lesson[..., :_EMBEDDING_SIZE] - self._mean).to(general.device)
        scores = (lesson[..., _EMBEDDING_SIZE:] / _TEMPERATURE).softmax(-1).to(general.device)
        guess = self.head(general[:, ::_LESSON_STRIDE]).float()
        similarity = functional.cosine_similarity(guess[..., :_EMBEDDING_SIZE], embedding, dim=-1)
        surprise = -(guess[..., _EMBEDDING_SIZE:].log_softmax(-1) * scores).sum(-1)
        return (3 * (1 - similarity) + 0.5 * surprise).mean()


def mask_bands(rng: np.random.Generator, features: np.ndarray, share: float) -> None:
    """Blank a run of bands in some scenes, so that no class rests on one part of the spectrum."""
    for scene in features:
        if rng.random() < share:
            first = rng.integers(scene.shape[1])
            scene[:, first : first + rng.integers(2, 12)] = 0


def update_hardness(
    mixer: Mixer, scenes: Sequence[Scene], targets: Targets, scores: torch.Tensor
) -> None:
    """Blame each false score on the loudest sound at that step."""
    loudest = np.stack([scene.loudest.reshape(scores.shape[1], -1)[:, -1] for scene in scenes])
    false_scores = scores.cpu().numpy() * ~(targets.active | targets.unsure)
    mixer.hardness[loudest] *= 0.5
    np.maximum.at(mixer.hardness, loudest, false_scores.max(axis=-1))


def fit_net(
    mixer: Mixer,
    lessons: Sequence[np.ndarray],
    schedule: Schedule,
    checkpoint: Path,
    *,
    start_from: Path | None = None,
) -> BottleneckNet:
    """Train on CUDA if there is one, resuming from checkpoint if it exists."""
    device = "cuda" if torch.cuda.is_available() else "cpu"
    torch.manual_seed(0)
    net = BottleneckNet(DEFAULT_TRUNK, len(mixer.labels), dropout=schedule.dropout)
    pupil = Pupil(lessons)
    modules = nn.ModuleList([net, pupil]).to(device)
    matrices = [stage.weight for stage in net.trunk.stages[1:]]
    others = [p for p in modules.parameters() if not any(p is matrix for matrix in matrices)]
    optimisers = [
        torch.optim.Muon(
            matrices, weight_decay=schedule.weight_decay, adjust_lr_fn="match_rms_adamw"
        ),
        torch.optim.AdamW(others, weight_decay=0.02, fused=True),
    ]
    first_step = 0
    if checkpoint.exists():
        saved = torch.load(checkpoint, map_location="cpu", weights_only=True)
        modules.load_state_dict(saved["modules"])
        for optimiser, state in zip(optimisers, saved["optimisers"], strict=True):
            optimiser.load_state_dict(state)
        first_step, mixer.hardness[:] = saved["step"], saved["hardness"].numpy()
    elif start_from:
        modules.load_state_dict(
            torch.load(start_from, map_location="cpu", weights_only=True)["modules"]
        )
    step_frames = frames_per_step(DEFAULT_TRUNK)
    history = defaultdict(list)
    for step in range(first_step, schedule.n_steps):
        rng = np.random.default_rng([schedule.n_steps, step])
        scenes = [mixer.mix(rng, SceneSpec()) for _ in range(schedule.n_scenes)]
        features = hear(rng, scenes, mixer.spec)
        mask_bands(rng, features, schedule.mask_share)
        targets = make_targets(scenes, mixer.spec, step_frames)
        with torch.autocast(device, torch.bfloat16):
            general, categories = net(torch.from_numpy(features).to(device))
            losses = net.losses(categories, targets)
            losses["teacher"] = schedule.teacher_weight * pupil.losses(general, scenes, step_frames)
        modules.zero_grad()
        torch.stack(list(losses.values())).sum().backward()
        nn.utils.clip_grad_norm_(modules.parameters(), 5.0)
        for optimiser in optimisers:
            optimiser.param_groups[0]["lr"] = schedule.rate_at(step)
            optimiser.step()

        update_hardness(mixer, scenes, targets, categories[..., 0].detach().float().sigmoid())
        for name, loss in losses.items():
            history[name].append(loss.item())
        if (step + 1) % _CHECKPOINT_STEPS == 0 or step + 1 == schedule.n_steps:
            state = {
                "step": step + 1,
                "modules": modules.state_dict(),
                "optimisers": [optimiser.state_dict() for optimiser in optimisers],
                "hardness": torch.from_numpy(mixer.hardness),
            }
            torch.save(state, checkpoint.with_suffix(".partial"))
            checkpoint.with_suffix(".partial").replace(checkpoint)
            means = ", ".join(f"{name} {np.mean(values):.3f}" for name, values in history.items())
            log.info("step %d of %d: %s", step + 1, schedule.n_steps, means)
            history.clear()
    return net.eval().cpu()
