"""The default net, the heads that shape its bottlenecks, and their loss."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import nn
from torch.nn import functional

from ...backends.torch_net import Convolutions
from ...kernels.layers import Layer, Net, frames_per_step, round_weights
from ...model.features import N_CHANNELS
from ..data.targets import OFFSET_EDGES, ONSET_EDGES
from .batches import Answers
from .forests import CATEGORY_SIZE, GLOBAL_SIZE

DEFAULT_TRUNK = (
    Layer(16, (3, 3), (2, 2), pad_bands=1),
    Layer(32, (3, 3), (2, 1), pad_bands=1),
    Layer(64, (3, 3), (1, 2), pad_bands=1),
    Layer(64, (3, 3), (1, 2), pad_bands=1),
    # Before the bands are flattened, a pattern is the same at any pitch, so few examples teach it.
    *(Layer(64, (3, 3), dilation=dilation, pad_bands=1, residual=True) for dilation in (2, 6)),
    Layer(192, (1, 8)),
    *(Layer(192, (3, 1), dilation=dilation, residual=True) for dilation in (1, 4, 8, 16)),
)
_BOUNDARY_HEAD_SIZE = 96
# Each category starts close to what they all share, and at a probability of 3%.
_INITIAL_SPECIFIC_SCALE = 0.1
_INITIAL_LOGIT = -3.5
# An event's first moments decide how soon it is reported, so they weigh most. Silence weighs 1.
_EARLY_WEIGHT = 2.0
_LATE_WEIGHT = 0.7
_BOUNDARY_WEIGHT = 0.35
# An event starts on a few steps' evidence, so a peak is one of the mean of this many logits.
_PEAK_STEPS = 3
# A class's true peak counts if the scene has more than this many of its steps, and by this weight.
_LEAST_ACTIVE_STEPS = 8
_TRUE_PEAK_WEIGHT = 0.5
# Far below any logit that a net gives.
_NEVER = -30.0


class Outputs(NamedTuple):
    """The global bottleneck, the categories' ones, and what they are made from.

    categories is (scene, step, class, value), and the others are (scene, step, value).
    """

    general: torch.Tensor
    categories: torch.Tensor
    trunk: torch.Tensor


class BottleneckNet(nn.Module):
    """One trunk, a global bottleneck, and a boundary bottleneck for each category."""

    def __init__(self, trunk: Sequence[Layer], n_labels: int, *, dropout: float) -> None:
        super().__init__()
        width = trunk[-1].channels
        self.n_labels = n_labels
        self.step_frames = frames_per_step(trunk)
        self.trunk = Convolutions(trunk, N_CHANNELS, batch_norm=True)
        self.dropout = nn.Dropout(dropout)
        self.general = nn.Linear(width, GLOBAL_SIZE)
        # Boundaries look alike across categories, so each learns only its difference from this.
        self.shared = nn.Linear(width, CATEGORY_SIZE)
        self.specific = nn.Linear(width, n_labels * CATEGORY_SIZE)
        self.boundaries = nn.Sequential(
            nn.Linear(CATEGORY_SIZE, _BOUNDARY_HEAD_SIZE),
            nn.ReLU(),
            nn.Linear(_BOUNDARY_HEAD_SIZE, ONSET_EDGES.size + OFFSET_EDGES.size),
        )
        self.specific.weight.data *= _INITIAL_SPECIFIC_SCALE
        self.specific.bias.data[::CATEGORY_SIZE] = _INITIAL_LOGIT

    def _projection(self) -> tuple[torch.Tensor, torch.Tensor]:
        """The weight and bias that make every bottleneck from the trunk, the global one first."""
        category_weight = self.specific.weight + self.shared.weight.repeat(self.n_labels, 1)
        weight = torch.cat([self.general.weight, category_weight])
        bias = torch.cat([self.general.bias, self.specific.bias])
        return weight, bias

    def forward(self, frames: torch.Tensor) -> Outputs:
        return self.project(self.trunk(frames))

    def project(self, trunk: torch.Tensor) -> Outputs:
        out = functional.linear(self.dropout(trunk), *self._projection())
        categories = out[..., GLOBAL_SIZE:].unflatten(-1, (self.n_labels, -1))
        return Outputs(out[..., :GLOBAL_SIZE], categories, trunk)

    def losses(self, categories: torch.Tensor, answers: Answers) -> dict[str, torch.Tensor]:
        """The losses for activity, for the distance to the onset, and for that to the offset."""
        # (scene, step, class)
        event_weight = torch.where(answers.is_early, _EARLY_WEIGHT, _LATE_WEIGHT)
        activity_weight = torch.where(answers.active, event_weight, 1.0) * ~answers.unsure
        activity = functional.binary_cross_entropy_with_logits(
            categories[..., 0].float(), answers.active.float(), activity_weight
        )

        recent = answers.recent.nonzero(as_tuple=True)
        # (recent step, distance class): the onset's classes, and then the offset's.
        logits = self.boundaries(categories[recent]).float()
        onset_weight = (event_weight * answers.active)[recent]
        onset = functional.cross_entropy(
            logits[:, : ONSET_EDGES.size], answers.onset_class[recent].long(), reduction="none"
        )
        offset = functional.cross_entropy(
            logits[:, ONSET_EDGES.size :], answers.offset_class[recent].long(), reduction="sum"
        )
        n_steps = answers.active[..., 0].numel()
        return {
            "activity": activity * self.n_labels,
            "onset": _BOUNDARY_WEIGHT * (onset * onset_weight).sum() / n_steps,
            "offset": _BOUNDARY_WEIGHT * offset / n_steps,
        }

    @torch.no_grad()
    def export(self) -> Net:
        """The trunk and bottlenecks, without the heads."""
        layers = []
        weights = []
        biases = []
        for stage in self.trunk.stages:
            weight, bias = stage.folded()
            layers.append(stage.layer)
            weights.append(round_weights(weight))
            biases.append(bias)
        last_weight, last_bias = self._projection()
        layers.append(Layer(len(last_bias), activation="none"))
        weights.append(round_weights(last_weight.cpu().numpy()[:, None, None]))
        biases.append(last_bias.cpu().numpy())
        return Net(tuple(layers), tuple(weights), tuple(biases)).in_int8()


def smoothed_logits(categories: torch.Tensor) -> torch.Tensor:
    """Each class's activity, shaped (scene, step, class), as the decoder would gather it."""
    logits = categories[..., 0].float()
    padded = functional.pad(logits, (0, 0, _PEAK_STEPS - 1, 0), value=_NEVER / _PEAK_STEPS)
    return padded.unfold(1, _PEAK_STEPS, 1).mean(dim=-1)


def peak_loss(categories: torch.Tensor, answers: Answers) -> torch.Tensor:
    """In each scene, a class's highest false score should be low, and its highest true one high.

    Peaks decide what is reported. In a loss over all steps, a short false alarm hardly counts.
    """
    logits = smoothed_logits(categories)
    # (scene, class)
    false_peaks = logits.masked_fill(answers.recent | answers.unsure, _NEVER).amax(dim=1)
    true_peaks = logits.masked_fill(~answers.active, _NEVER).amax(dim=1)
    has_event = answers.active.sum(dim=1) > _LEAST_ACTIVE_STEPS
    false_alarms = functional.softplus(false_peaks).sum()
    misses = (functional.softplus(-true_peaks) * has_event).sum()
    return (false_alarms + _TRUE_PEAK_WEIGHT * misses) / len(logits)
