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
        # (output channel, time, band, input channel)
        self.shape = (layer.channels, *layer.kernel, channels_in)
        fan_in = layer.kernel[0] * layer.kernel[1] * channels_in
        # A matrix, because the Muon optimiser takes nothing else.
        self.weight = nn.Parameter(torch.randn(layer.channels, fan_in) / fan_in**0.5)
        self.bias = nn.Parameter(torch.zeros(layer.channels))
        self.norm = nn.BatchNorm2d(layer.channels) if batch_norm else None

    def forward(self, rows: torch.Tensor) -> torch.Tensor:
        """rows starts with the layer's history."""
        layer = self.layer
        weight = self.weight.view(self.shape)
        n_bands = rows.shape[1]
        kernel_spans_all_bands = n_bands == layer.kernel[1] and not layer.pad_bands
        if kernel_spans_all_bands and n_bands > 1:
            # The same sums, several times faster with the bands folded into the channels.
            rows = rows.transpose(1, 2).flatten(2).unsqueeze(1)  # (stream, 1, time, band * channel)
            weight = weight.flatten(2).unsqueeze(2)  # (output, time, 1, band * input)
        # torch wants (stream, channel, band, time), and (output, input, band, time).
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
        if layer.activation == "relu":
            out = out.relu_()
        elif layer.activation == "sigmoid":
            out = out.sigmoid()
        out = out.permute(0, 2, 3, 1)
        if layer.residual:
            out = out + rows[:, :, layer.history :]
        return out

    @torch.no_grad()
    def folded(self) -> tuple[np.ndarray, np.ndarray]:
        """The weight and bias, with any batch normalisation folded in."""
        weight = self.weight.detach()
        bias = self.bias.detach()
        norm = self.norm
        if norm is not None:
            assert norm.running_var is not None
            assert norm.running_mean is not None
            gain = norm.weight / torch.sqrt(norm.running_var + norm.eps)
            weight = weight * gain[:, None]
            bias = norm.bias - norm.running_mean * gain
        return weight.reshape(self.shape).cpu().numpy().copy(), bias.cpu().numpy().copy()


class Convolutions(nn.Module):
    """A list of layers, from (stream, frame, band, channel) to (stream, step, output)."""

    def __init__(self, layers: Sequence[Layer], channels_in: int, *, batch_norm: bool) -> None:
        super().__init__()
        self.stages: list[Convolution] = []
        for layer in layers:
            self.stages.append(Convolution(layer, channels_in, batch_norm=batch_norm))
            channels_in = layer.channels
        # torch finds parameters only in a ModuleList, whose items lose their type.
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
        self._module = load_net(net).to(device).eval()
        self._device = device
        self._waiting: deque[TorchNet] = deque()
        self._lock = threading.Lock()

    def serve(self, client: "TorchNet") -> None:
        """Set client.out, in this thread or in another that gets the lock first."""
        self._waiting.append(client)
        with self._lock:
            if client.out is not None:
                return
            # Clients can share a batch if their inputs and their histories have the same shapes.
            batches = defaultdict(list)
            for _ in range(len(self._waiting)):
                other = self._waiting.popleft()
                batches[other.frames.shape, bool(other.histories)].append(other)
            for batch in batches.values():
                self._run(batch)

    def _run(self, batch: Sequence["TorchNet"]) -> None:
        frames = torch.from_numpy(np.concatenate([client.frames for client in batch]))
        # cuDNN defaults to TF32, whose 10-bit mantissa would send rows down other branches.
        with torch.inference_mode(), torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
            histories = {}
            for layer in batch[0].histories:
                histories[layer] = torch.cat([client.histories[layer] for client in batch])
            out = self._module(frames.to(self._device), histories).cpu().numpy()
            shares = {layer: history.chunk(len(batch)) for layer, history in histories.items()}
        outs = np.split(out, len(batch))
        for place, client in enumerate(batch):
            client.histories = {layer: share[place] for layer, share in shares.items()}
            client.out = np.ascontiguousarray(outs[place])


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
        self.frames = frames
        self.out = None
        self.batcher.serve(self)
        if self.out is None:
            raise RuntimeError("the batch that held this stream failed in another thread")
        return self.out

    def reset(self) -> None:
        self.histories = {}
