"""The default net, the heads that shape its bottlenecks, and their loss."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import nn
from torch.nn import functional

from ...backends.torch_net import Convolutions
from ...kernels.layers import Layer, Net, frames_per_step, round_weights
from ...model.features import N_CHANNELS
from ..data.targets import OFFSET_EDGES, ONSET_EDGES, Targets
from .forests import CATEGORY_SIZE, GLOBAL_SIZE

DEFAULT_TRUNK = (
    Layer(16, (3, 3), (2, 2), pad_bands=1),
    Layer(32, (3, 3), (2, 1), pad_bands=1),
    Layer(64, (3, 3), (1, 2), pad_bands=1),
    Layer(64, (3, 3), (1, 2), pad_bands=1),
    Layer(192, (1, 8)),
    *(Layer(192, (3, 1), dilation=dilation, residual=True) for dilation in (1, 2, 4, 8, 16)),
)
_EARLY_FRAMES = 60


class Outputs(NamedTuple):
    """Shaped (scene, step, ...): the two kinds of bottleneck, and what they are made from."""

    general: torch.Tensor
    categories: torch.Tensor
    trunk: torch.Tensor


class BottleneckNet(nn.Module):
    """One trunk, a global bottleneck, and a boundary bottleneck for each category."""

    def __init__(self, trunk: Sequence[Layer], n_labels: int, *, dropout: float) -> None:
        super().__init__()
        width = trunk[-1].channels
        self.n_labels, self.step_frames = n_labels, frames_per_step(trunk)
        self.trunk = Convolutions(trunk, N_CHANNELS, batch_norm=True)
        self.dropout = nn.Dropout(dropout)
        self.general = nn.Linear(width, GLOBAL_SIZE)
        # Boundaries look alike across categories, so each learns only its difference from this.
        self.shared = nn.Linear(width, CATEGORY_SIZE)
        self.specific = nn.Linear(width, n_labels * CATEGORY_SIZE)
        self.boundaries = nn.Sequential(
            nn.Linear(CATEGORY_SIZE, 96),
            nn.ReLU(),
            nn.Linear(96, ONSET_EDGES.size + OFFSET_EDGES.size),
        )
        self.specific.weight.data *= 0.1
        self.specific.bias.data[::CATEGORY_SIZE] = -3.5

    def _projection(self) -> tuple[torch.Tensor, torch.Tensor]:
        weight = self.specific.weight + self.shared.weight.repeat(self.n_labels, 1)
        return torch.cat([self.general.weight, weight]), torch.cat(
            [self.general.bias, self.specific.bias]
        )

    def forward(self, frames: torch.Tensor) -> Outputs:
        return self.project(self.trunk(frames))

    def project(self, trunk: torch.Tensor) -> Outputs:
        out = functional.linear(self.dropout(trunk), *self._projection())
        categories = out[..., GLOBAL_SIZE:].unflatten(-1, (self.n_labels, -1))
        return Outputs(out[..., :GLOBAL_SIZE], categories, trunk)

    def losses(self, categories: torch.Tensor, targets: Targets) -> dict[str, torch.Tensor]:
        """Activity and boundary losses, which weigh an event's first moments most."""
        names = "active", "recent", "unsure", "since_onset", "onset_class", "offset_class"
        active, recent, unsure, since_onset, onset_class, offset_class = (
            torch.from_numpy(getattr(targets, name)).to(categories.device) for name in names
        )
        early = torch.where(since_onset < _EARLY_FRAMES, 2.0, 0.7)
        activity = functional.binary_cross_entropy_with_logits(
            categories[..., 0].float(), active.float(), torch.where(active, early, 1.0) * ~unsure
        )
        logits = self.boundaries(categories[recent]).float()
        onset = functional.cross_entropy(
            logits[:, : ONSET_EDGES.size], onset_class[recent], reduction="none"
        )
        offset = functional.cross_entropy(
            logits[:, ONSET_EDGES.size :], offset_class[recent], reduction="sum"
        )
        n_steps = active[..., 0].numel()
        return {
            "activity": activity * self.n_labels,
            "onset": 0.35 * (onset * (early * active)[recent]).sum() / n_steps,
            "offset": 0.35 * offset / n_steps,
        }

    @torch.no_grad()
    def export(self) -> Net:
        """The trunk and bottlenecks, without the heads."""
        weight, bias = (tensor.cpu().numpy() for tensor in self._projection())
        weights, biases = zip(*(stage.folded() for stage in self.trunk.stages), strict=True)
        layers = (
            *(stage.layer for stage in self.trunk.stages),
            Layer(bias.size, activation="none"),
        )
        rounded = tuple(map(round_weights, (*weights, weight[:, None, None])))
        return Net(layers, rounded, (*biases, bias))
