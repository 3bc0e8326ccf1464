"""Nets in torch: the module that training fits, and an executor for the GPU."""

import threading
from collections import defaultdict, deque
from collections.abc import Sequence

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from ..kernels.layers import Layer, Net
from ..kernels.sharing import shared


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
        if layer.activation != "none":
            out = out.relu_() if layer.activation == "relu" else out.sigmoid()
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


def load_net(net: Net) -> Convolutions:
    module = Convolutions(net.layers, net.weights[0].shape[-1], batch_norm=False)
    for stage, weight, bias in zip(module.stages, net.weights, net.biases, strict=True):
        stage.weight.data = torch.tensor(weight).flatten(1)
        stage.bias.data = torch.tensor(bias)
    return module


class _Batcher:
    """One net on one device. Whatever arrives while it is busy forms its next batch."""

    def __init__(self, net: Net, device: str) -> None:
        self._module, self._device = load_net(net).to(device).eval(), device
        self._waiting: deque[TorchNet] = deque()
        self._lock = threading.Lock()

    def serve(self, client: "TorchNet") -> None:
        self._waiting.append(client)
        with self._lock:
            batches = defaultdict(list)
            for _ in range(len(self._waiting) if client.out is None else 0):
                other = self._waiting.popleft()
                batches[other.frames.shape, bool(other.histories)].append(other)
            for batch in batches.values():
                self._run(batch)

    def _run(self, batch: Sequence["TorchNet"]) -> None:
        frames = torch.from_numpy(np.concatenate([client.frames for client in batch]))
        # cuDNN defaults to TF32, whose 10-bit mantissa would send rows down other branches.
        with torch.inference_mode(), torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
            histories = {i: torch.cat([c.histories[i] for c in batch]) for i in batch[0].histories}
            out = self._module(frames.to(self._device), histories).cpu().numpy()
            parts = {i: history.chunk(len(batch)) for i, history in histories.items()}
        for n, (client, rows) in enumerate(zip(batch, np.split(out, len(batch)), strict=True)):
            client.histories = {i: part[n] for i, part in parts.items()}
            client.out = np.ascontiguousarray(rows)


_batcher_for = shared(_Batcher)


class TorchNet:
    """Runs a net on a torch device, batched with the other threads that run the same net."""

    frames: np.ndarray

    def __init__(self, net: Net, device: str) -> None:
        self.batcher = _batcher_for(net, device)
        self.histories: dict[int, torch.Tensor] = {}
        self.out: np.ndarray | None = None

    def push(self, frames: np.ndarray) -> np.ndarray:
        """Turn one or more whole steps of frames into (n_streams, n_steps, n_outputs)."""
        self.frames, self.out = frames, None
        self.batcher.serve(self)
        if self.out is None:
            raise RuntimeError("the batch that held this stream failed in another thread")
        return self.out

    def reset(self) -> None:
        self.histories = {}
