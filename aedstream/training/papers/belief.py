"""Deep belief networks: RBMs trained layer by layer, then fine-tuned through softmax heads."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from ...kernels.layers import Layer, Net
from ..settings import Xia

_BATCH_ROWS = 128
# Small sets get more epochs, up to this many updates for each one that was asked for.
_MIN_BATCHES = 30


def _batches(n_rows: int, n_epochs: int) -> list[torch.Tensor]:
    n_rounds = n_epochs * max(1, _MIN_BATCHES * _BATCH_ROWS // n_rows)
    return [batch for _ in range(n_rounds) for batch in torch.randperm(n_rows).split(_BATCH_ROWS)]


@torch.no_grad()
def pretrain(layer: nn.Linear, visible: torch.Tensor, n_epochs: int, *, gaussian: bool) -> None:
    """One-step contrastive divergence with momentum. Gaussian units have unit variance."""
    layer.weight.normal_(0, 0.03)
    layer.bias.zero_()
    visible_bias = torch.zeros(visible.shape[1], device=visible.device)
    parameters = layer.weight, layer.bias, visible_bias
    speeds = [torch.zeros_like(parameter) for parameter in parameters]
    for batch in _batches(len(visible), n_epochs):
        seen = visible[batch]
        hidden = layer(seen).sigmoid()
        dreamt = hidden.bernoulli() @ layer.weight + visible_bias
        dreamt = dreamt if gaussian else dreamt.sigmoid()
        again = layer(dreamt).sigmoid()
        slopes = (
            (hidden.T @ seen - again.T @ dreamt) / len(batch) - 2e-4 * layer.weight,
            (hidden - again).mean(dim=0),
            (seen - dreamt).mean(dim=0),
        )
        for parameter, speed, slope in zip(parameters, speeds, slopes, strict=True):
            parameter += speed.mul_(0.9).add_(slope, alpha=0.002 if gaussian else 0.02)


class BeliefNet(nn.Module):
    """Fitted to rows (row, column), with one head for each (answers, number of classes)."""

    mean: torch.Tensor
    spread: torch.Tensor

    def __init__(
        self, rows: np.ndarray, heads: Sequence[tuple[np.ndarray, int]], settings: Xia, seed: int
    ) -> None:
        super().__init__()
        torch.manual_seed(seed)
        sizes = rows.shape[1], *settings.hidden, settings.bottleneck
        self.stack = [nn.Linear(*pair) for pair in pairwise(sizes)]
        self.heads = [nn.Linear(sizes[-1], n_classes) for _, n_classes in heads]
        self.registered = nn.ModuleList([*self.stack, *self.heads])
        self.register_buffer("mean", torch.from_numpy(rows.mean(axis=0)))
        self.register_buffer("spread", torch.from_numpy(rows.std(axis=0) + np.float32(1e-4)))
        device = "cuda" if torch.cuda.is_available() else "cpu"
        inputs = torch.from_numpy(rows).to(device)
        answers = [torch.from_numpy(own).long().to(device) for own, _ in heads]
        self.to(device)
        visible = (inputs - self.mean) / self.spread
        for layer in self.stack:
            pretrain(layer, visible, settings.pretraining_epochs, gaussian=layer is self.stack[0])
            visible = layer(visible).sigmoid().detach()
        optimiser = torch.optim.Adam(self.parameters(), 2e-3, fused=True)
        for batch in _batches(len(rows), settings.epochs):
            top = self(inputs[batch]).sigmoid()
            pairs = zip(self.heads, answers, strict=True)
            losses = [functional.cross_entropy(head(top), own[batch]) for head, own in pairs]
            optimiser.zero_grad()
            torch.stack(losses).sum().backward()
            optimiser.step()
        self.cpu().requires_grad_(False)

    def forward(self, rows: torch.Tensor) -> torch.Tensor:
        """The bottleneck, before its sigmoid, as in the paper's equation 17."""
        rows = (rows - self.mean) / self.spread
        for layer in self.stack[:-1]:
            rows = layer(rows).sigmoid()
        return self.stack[-1](rows)

    def export(self, n_frames: int) -> Net:
        weights = [layer.weight.numpy() for layer in self.stack]
        biases = [layer.bias.numpy() for layer in self.stack]
        weights[0] = weights[0] / self.spread.numpy()
        biases[0] = biases[0] - weights[0] @ self.mean.numpy()
        kernels = [(n_frames, 1)] + [(1, 1)] * (len(biases) - 1)
        layers = tuple(
            Layer(len(bias), kernel, activation="none" if bias is biases[-1] else "sigmoid")
            for bias, kernel in zip(biases, kernels, strict=True)
        )
        shaped = (
            w.reshape(len(w), *kernel, -1) for w, kernel in zip(weights, kernels, strict=True)
        )
        return Net(layers, tuple(shaped), tuple(biases))
