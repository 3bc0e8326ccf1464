"""Deep belief networks: RBMs trained layer by layer, then fine-tuned through softmax heads."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from ...kernels.layers import Layer, Net
from ..fit.net_training import choose_device
from ..settings import Xia

_BATCH_ROWS = 128
# Small sets get more epochs, up to this many updates for each one that was asked for.
_MIN_BATCHES = 30
_INITIAL_WEIGHT_SPREAD = 0.03
_MOMENTUM = 0.9
_WEIGHT_DECAY = 2e-4
# Learning rates: an RBM's with Gaussian inputs, one's with binary inputs, and fine-tuning's.
_GAUSSIAN_RATE = 0.002
_BINARY_RATE = 0.02
_ADAM_RATE = 2e-3
# Added to each column's spread, so that a constant one can be divided by it.
_LEAST_SPREAD = np.float32(1e-4)


class Task(NamedTuple):
    """What one head learns: answers (row,), each below n_classes."""

    answers: np.ndarray
    n_classes: int


def _batches(n_rows: int, n_epochs: int) -> list[torch.Tensor]:
    n_passes = n_epochs * max(1, _MIN_BATCHES * _BATCH_ROWS // n_rows)
    batches: list[torch.Tensor] = []
    for _ in range(n_passes):
        batches += torch.randperm(n_rows).split(_BATCH_ROWS)
    return batches


@torch.no_grad()
def pretrain(layer: nn.Linear, rows: torch.Tensor, n_epochs: int, *, gaussian: bool) -> None:
    """One-step contrastive divergence with momentum. Gaussian units have unit variance."""
    layer.weight.normal_(0, _INITIAL_WEIGHT_SPREAD)
    layer.bias.zero_()
    visible_bias = torch.zeros(rows.shape[1], device=rows.device)
    parameters = (layer.weight, layer.bias, visible_bias)
    velocities = [torch.zeros_like(parameter) for parameter in parameters]
    rate = _GAUSSIAN_RATE if gaussian else _BINARY_RATE
    for batch in _batches(len(rows), n_epochs):
        visible = rows[batch]
        hidden = layer(visible).sigmoid()
        reconstructed = hidden.bernoulli() @ layer.weight + visible_bias
        if not gaussian:
            reconstructed = reconstructed.sigmoid()
        hidden_again = layer(reconstructed).sigmoid()
        divergence = (hidden.T @ visible - hidden_again.T @ reconstructed) / len(batch)
        gradients = (
            divergence - _WEIGHT_DECAY * layer.weight,
            (hidden - hidden_again).mean(dim=0),
            (visible - reconstructed).mean(dim=0),
        )
        for parameter, velocity, gradient in zip(parameters, velocities, gradients, strict=True):
            velocity.mul_(_MOMENTUM).add_(gradient, alpha=rate)
            parameter += velocity


class BeliefNet(nn.Module):
    """It is fitted as it is made, to rows (row, column), with one head for each task."""

    mean: torch.Tensor
    spread: torch.Tensor

    def __init__(self, rows: np.ndarray, tasks: Sequence[Task], settings: Xia, seed: int) -> None:
        super().__init__()
        torch.manual_seed(seed)
        sizes = (rows.shape[1], *settings.hidden, settings.bottleneck)
        self.stack = [nn.Linear(n_in, n_out) for n_in, n_out in pairwise(sizes)]
        self.heads = [nn.Linear(settings.bottleneck, task.n_classes) for task in tasks]
        # torch does not look into plain lists for parameters.
        self.registered = nn.ModuleList([*self.stack, *self.heads])
        self.register_buffer("mean", torch.from_numpy(rows.mean(axis=0)))
        self.register_buffer("spread", torch.from_numpy(rows.std(axis=0) + _LEAST_SPREAD))

        device = choose_device()
        self.to(device)
        inputs = torch.from_numpy(rows).to(device)
        answers = [torch.from_numpy(task.answers).long().to(device) for task in tasks]
        self._pretrain(inputs, settings.pretraining_epochs)
        self._finetune(inputs, answers, settings.epochs)
        self.cpu().requires_grad_(False)

    def _pretrain(self, rows: torch.Tensor, n_epochs: int) -> None:
        visible = (rows - self.mean) / self.spread
        for layer in self.stack:
            pretrain(layer, visible, n_epochs, gaussian=layer is self.stack[0])
            visible = layer(visible).sigmoid().detach()

    def _finetune(self, rows: torch.Tensor, answers: list[torch.Tensor], n_epochs: int) -> None:
        optimiser = torch.optim.Adam(self.parameters(), _ADAM_RATE, fused=True)
        for batch in _batches(len(rows), n_epochs):
            bottleneck = self(rows[batch]).sigmoid()
            losses = [
                functional.cross_entropy(head(bottleneck), head_answers[batch])
                for head, head_answers in zip(self.heads, answers, strict=True)
            ]
            optimiser.zero_grad()
            torch.stack(losses).sum().backward()
            optimiser.step()

    def forward(self, rows: torch.Tensor) -> torch.Tensor:
        """The bottleneck, before its sigmoid, as in the paper's equation 17."""
        rows = (rows - self.mean) / self.spread
        for layer in self.stack[:-1]:
            rows = layer(rows).sigmoid()
        return self.stack[-1](rows)

    def export(self, n_frames: int) -> Net:
        """The first layer becomes a convolution over n_frames, and does the standardising too."""
        layers = []
        weights = []
        biases = []
        for linear in self.stack:
            weight = linear.weight.numpy()
            bias = linear.bias.numpy()
            kernel = (1, 1)
            if linear is self.stack[0]:
                weight = weight / self.spread.numpy()
                bias = bias - weight @ self.mean.numpy()
                kernel = (n_frames, 1)
            is_last = linear is self.stack[-1]
            layers.append(Layer(len(bias), kernel, activation="none" if is_last else "sigmoid"))
            weights.append(weight.reshape(len(bias), *kernel, -1))
            biases.append(bias)
        return Net(tuple(layers), tuple(weights), tuple(biases))
