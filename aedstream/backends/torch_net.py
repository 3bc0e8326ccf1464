"""Nets in torch: the module that training fits, and an executor for the GPU."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from ..detector.layers import Layer, Net


class Convolution(nn.Module):
    """One layer, on tensors shaped (stream, band, time, channel)."""

    def __init__(self, layer: Layer, channels_in: int, *, batch_norm: bool) -> None:
        super().__init__()
        self.layer = layer
        self.shape = (layer.channels, *layer.kernel, channels_in)
        fan_in = layer.kernel[0] * layer.kernel[1] * channels_in
        # A matrix, because the Muon optimiser takes nothing else.
        self.weight = nn.Parameter(torch.randn(layer.channels, fan_in) / fan_in**0.5)
        self.bias = nn.Parameter(torch.zeros(layer.channels))
        self.norm = nn.BatchNorm2d(layer.channels) if batch_norm else None

    def forward(self, rows: torch.Tensor) -> torch.Tensor:
        """rows starts with the layer's history."""
        layer, weight = self.layer, self.weight.view(self.shape)
        if rows.shape[1] == layer.kernel[1] > 1 and not layer.pad_bands:
            # The same sums, several times faster with the bands folded into the channels.
            rows, weight = rows.transpose(1, 2).flatten(2)[:, None], weight.flatten(2)[:, :, None]
        out = functional.conv2d(
            rows.permute(0, 3, 1, 2),
            weight.permute(0, 3, 2, 1),
            self.bias if self.norm is None else None,
            stride=layer.stride[::-1],
            padding=(layer.pad_bands, 0),
            dilation=(1, layer.dilation),
        )
        if self.norm is not None:
            out = self.norm(out)
        if layer.relu:
            out = functional.relu(out, inplace=True)
        out = out.permute(0, 2, 3, 1)
        return out + rows[:, :, layer.history :] if layer.residual else out

    @torch.no_grad()
    def folded(self) -> tuple[np.ndarray, np.ndarray]:
        """The weight and bias, with any batch normalisation folded in."""
        weight, bias = self.weight.detach(), self.bias.detach()
        if (norm := self.norm) is not None:
            assert norm.running_var is not None
            assert norm.running_mean is not None
            gain = norm.weight / torch.sqrt(norm.running_var + norm.eps)
            weight, bias = weight * gain[:, None], norm.bias - norm.running_mean * gain
        return weight.reshape(self.shape).cpu().numpy().copy(), bias.cpu().numpy().copy()


class Convolutions(nn.Module):
    """A list of layers, from (stream, frame, band, channel) to (stream, step, output)."""

    def __init__(self, layers: Sequence[Layer], channels_in: int, *, batch_norm: bool) -> None:
        super().__init__()
        inputs = [channels_in] + [layer.channels for layer in layers[:-1]]
        self.stages = [
            Convolution(layer, n, batch_norm=batch_norm)
            for layer, n in zip(layers, inputs, strict=True)
        ]
        self.registered = nn.ModuleList(self.stages)

    def forward(
        self, frames: torch.Tensor, histories: dict[int, torch.Tensor] | None = None
    ) -> torch.Tensor:
        """Pass one dict to successive calls to carry each layer's history between them."""
        rows = frames.transpose(1, 2).contiguous()
        for index, stage in enumerate(self.stages):
            if histories is not None and index in histories:
                rows = torch.cat([histories[index], rows], dim=2)
            elif stage.layer.history:
                rows = functional.pad(rows, (0, 0, stage.layer.history, 0))
            if histories is not None:
                histories[index] = rows[:, :, rows.shape[2] - stage.layer.history :].clone()
            rows = stage(rows)
        return rows[:, 0]


class TorchNet:
    """Runs a net on a torch device, with the interface of the numba executor."""

    def __init__(self, net: Net, device: str) -> None:
        self._module = Convolutions(net.layers, net.weights[0].shape[-1], batch_norm=False)
        for stage, weight, bias in zip(self._module.stages, net.weights, net.biases, strict=True):
            stage.weight.data = torch.tensor(weight).flatten(1)
            stage.bias.data = torch.tensor(bias)
        self._module.to(device).eval()
        self._device = device
        self._histories: dict[int, torch.Tensor] = {}

    def push(self, frames: np.ndarray) -> np.ndarray:
        """Turn one or more whole steps of frames into (n_streams, n_steps, n_outputs)."""
        # cuDNN defaults to TF32, whose 10-bit mantissa would send rows down other branches.
        with torch.inference_mode(), torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
            out = self._module(torch.from_numpy(frames).to(self._device), self._histories)
        return np.ascontiguousarray(out.cpu().numpy())

    def reset(self) -> None:
        self._histories.clear()
