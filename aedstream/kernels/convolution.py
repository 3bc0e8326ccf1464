"""Runs a net on the CPU, in one numba kernel for all layers and streams."""

from typing import Any, Protocol

import numpy as np

from .cache import inline_kernel, kernel
from .layers import Layer, Net, frames_per_step
from .sharing import shared
from .simd import LANES, load, load_pair, maximum, multiply_add, splat, store

# Steps that pass through the layers together: enough to reuse weights, few enough to stay in cache.
_CHUNK_STEPS = 16
# Until a block this long arrives, steps go singly, which needs a fifth of the memory.
LONG_BLOCK_STEPS = 4
_NONE, _RELU, _SIGMOID = range(3)
_TILE_ROWS, _TILE_CHANNELS = 4, 2 * LANES
# A layer's input is a ring of time slots, each (band, channel) with zero bands at both edges.
_RING = np.dtype(
    [
        (name, np.int64)
        for name in ("start", "mask", "slot_size", "margin", "bands", "channels", "rows")
    ]
)
_LAYER = np.dtype(
    [
        (name, np.int64)
        for name in (
            "weights", "biases", "taps", "patch", "time_stride", "band_stride", "dilation",
            "history", "activation", "residual",
        )
    ]
)  # fmt: skip


class NetExecutor(Protocol):
    def push(self, frames: np.ndarray) -> np.ndarray: ...
    def reset(self) -> None: ...


@inline_kernel
def _slot(ring: Any, time: int) -> int:
    return ring.start + (time & ring.mask) * ring.slot_size


@inline_kernel
def _finish(
    layer: Any, state: np.ndarray, a: Any, b: Any, source: int, target: int, n_channels: int
) -> None:
    """Store one row of a tile, of which n_channels exist."""
    if layer.activation == _RELU:
        a, b = maximum(a, splat(0.0)), maximum(b, splat(0.0))
    store(state, target, a + load(state, source) if layer.residual else a)
    if n_channels > LANES:
        store(state, target + LANES, b + load(state, source + LANES) if layer.residual else b)


@kernel
def _convolve(
    layer: Any,
    ring_in: Any,
    ring_out: Any,
    weights: np.ndarray,
    biases: np.ndarray,
    state: np.ndarray,
    stream_size: int,
    first_step: int,
    n_steps: int,
) -> None:
    """Compute n_steps of one layer for every stream, from ring_in into ring_out, within state.

    Every output is summed in the same order wherever it falls in a tile, so results do not depend
    on how the input was cut.
    """
    n_times = n_steps * ring_out.rows
    n_rows = state.size // stream_size * n_times * ring_out.bands
    sources = np.empty((n_rows + _TILE_ROWS, layer.taps), np.uint64)
    targets = np.empty(n_rows + _TILE_ROWS, np.int64)
    row = 0
    for base in range(0, state.size, stream_size):
        for time in range(first_step * ring_out.rows, first_step * ring_out.rows + n_times):
            oldest = time * layer.time_stride - layer.history
            for band in range(ring_out.bands):
                offset = base + band * layer.band_stride * ring_in.channels
                for tap in range(layer.taps):
                    sources[row, tap] = offset + _slot(ring_in, oldest + tap * layer.dilation)
                targets[row] = (
                    base + _slot(ring_out, time) + ring_out.margin + band * ring_out.channels
                )
                row += 1
    for row in range(n_rows, n_rows + _TILE_ROWS):  # a short last tile repeats its last row
        targets[row] = targets[n_rows - 1]
        for tap in range(layer.taps):
            sources[row, tap] = sources[n_rows - 1, tap]

    n_channels, tile_size = ring_out.channels, layer.taps * layer.patch * LANES
    channel = 0
    # A lone row takes three tiles at once, so that enough sums are in flight.
    while n_rows == 1 and channel + 3 * _TILE_CHANNELS <= n_channels:
        bias, at = layer.biases + channel, layer.weights + channel // _TILE_CHANNELS * tile_size
        a0, b0 = load_pair(biases, bias // 2)
        a1, b1 = load_pair(biases, bias // 2 + LANES)
        a2, b2 = load_pair(biases, bias // 2 + 2 * LANES)
        for tap in range(layer.taps):
            s0 = sources[0, tap]
            for k in range(np.uint64(layer.patch)):
                x = splat(state[s0 + k])
                wa, wb = load_pair(weights, at)
                a0, b0 = multiply_add(x, wa, a0), multiply_add(x, wb, b0)
                wa, wb = load_pair(weights, at + tile_size)
                a1, b1 = multiply_add(x, wa, a1), multiply_add(x, wb, b1)
                wa, wb = load_pair(weights, at + 2 * tile_size)
                a2, b2 = multiply_add(x, wa, a2), multiply_add(x, wb, b2)
                at += LANES
        for a, b in ((a0, b0), (a1, b1), (a2, b2)):
            source = np.int64(sources[0, layer.taps - 1]) + ring_in.margin + channel
            _finish(layer, state, a, b, source, targets[0] + channel, _TILE_CHANNELS)
            channel += _TILE_CHANNELS

    for first in range(channel, n_channels, _TILE_CHANNELS):
        for row in range(0, n_rows, _TILE_ROWS):
            a0, b0 = a1, b1 = a2, b2 = a3, b3 = load_pair(biases, (layer.biases + first) // 2)
            at = layer.weights + first // _TILE_CHANNELS * tile_size
            for tap in range(layer.taps):
                s0, s1 = sources[row, tap], sources[row + 1, tap]
                s2, s3 = sources[row + 2, tap], sources[row + 3, tap]
                for k in range(np.uint64(layer.patch)):
                    wa, wb = load_pair(weights, at)
                    at += LANES
                    x = splat(state[s0 + k])
                    a0, b0 = multiply_add(x, wa, a0), multiply_add(x, wb, b0)
                    x = splat(state[s1 + k])
                    a1, b1 = multiply_add(x, wa, a1), multiply_add(x, wb, b1)
                    x = splat(state[s2 + k])
                    a2, b2 = multiply_add(x, wa, a2), multiply_add(x, wb, b2)
                    x = splat(state[s3 + k])
                    a3, b3 = multiply_add(x, wa, a3), multiply_add(x, wb, b3)
            for i, (a, b) in enumerate(((a0, b0), (a1, b1), (a2, b2), (a3, b3))):
                source = np.int64(sources[row + i, layer.taps - 1]) + ring_in.margin + first
                _finish(layer, state, a, b, source, targets[row + i] + first, n_channels - first)

    for row in range(n_rows if layer.activation == _SIGMOID else 0):
        for at in range(targets[row], targets[row] + n_channels):
            state[at] = 1 / (1 + np.exp(-state[at]))


@kernel
def advance_net(net: Any, input_frames: np.ndarray) -> np.ndarray:
    """Turn (n_streams, n_frames, n_bands, n_channels) into (n_streams, n_steps, n_outputs).

    state (n_streams * stream size,) holds every layer's history, and is carried forward in place.
    """
    layers, weights, biases, rings, chunk_steps, n_outputs, state, clock = net
    n_streams, n_frames, n_bands, n_channels = input_frames.shape
    frames = input_frames.reshape(n_streams, n_frames, n_bands * n_channels)
    out = np.empty((n_streams, n_frames // rings[0].rows, n_outputs), np.float32)
    first_step, clock[0] = clock[0], clock[0] + out.shape[1]
    stream_size = state.size // frames.shape[0]
    for done in range(0, out.shape[1], chunk_steps):
        n_steps = min(chunk_steps, out.shape[1] - done)
        for stream in range(frames.shape[0]):
            ring = rings[0]
            for frame in range(done * ring.rows, (done + n_steps) * ring.rows):
                slot = state[
                    stream * stream_size
                    + _slot(ring, first_step * ring.rows + frame)
                    + ring.margin :
                ]
                for i in range(frames.shape[2]):
                    slot[i] = frames[stream, frame, i]
        for i in range(layers.size):
            _convolve(
                layers[i],
                rings[i],
                rings[i + 1],
                weights,
                biases,
                state,
                stream_size,
                first_step + done,
                n_steps,
            )
        for stream in range(frames.shape[0]):
            for step in range(done, done + n_steps):
                slot = state[stream * stream_size + _slot(rings[-1], first_step + step) :]
                for i in range(out.shape[2]):
                    out[stream, step, i] = slot[i]
    return out


def _round_up(count: int, multiple: int) -> int:
    return -(-count // multiple) * multiple


def _aligned_zeros(size: int, dtype: Any = np.float32) -> np.ndarray:
    """A vector load that straddles two cache lines costs double."""
    spare = np.zeros(size + 16, dtype)
    return spare[-spare.ctypes.data % 64 // 4 :][:size]


@shared
def _pack(net: Net) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the layers, each tile of output channels' weights in reading order, and the biases."""
    layers, channels = [], net.weights[0].shape[3]
    weights: list[np.ndarray] = []
    biases: list[np.ndarray] = []
    for layer, weight, bias in zip(net.layers, net.weights, net.biases, strict=True):
        starts = sum(part.size for part in weights) // 2, sum(part.size for part in biases)
        sizes = layer.kernel[0], layer.kernel[1] * channels, *layer.stride, layer.dilation
        activation = ("none", "relu", "sigmoid").index(layer.activation)
        layers.append((*starts, *sizes, layer.history, activation, layer.residual))
        spare = (0, -len(bias) % _TILE_CHANNELS)
        padded = np.pad(weight, [spare, (0, 0), (0, 0), (0, channels - weight.shape[3])])
        tiles = padded.reshape(len(padded) // _TILE_CHANNELS, _TILE_CHANNELS, -1)
        weights.append(tiles.transpose(0, 2, 1).ravel())
        biases.append(np.pad(bias, spare))
        channels = _round_up(layer.channels, LANES)
    packed = np.concatenate(weights)
    pairs = packed.view(np.uint32).reshape(-1, 2, LANES)
    if not (pairs << 16).any():
        packed = (pairs[:, 0] | pairs[:, 1] >> 16).ravel()
    aligned = _aligned_zeros(packed.size, packed.dtype)
    aligned[:] = packed
    return np.array(layers, _LAYER), aligned, np.concatenate(biases)


@shared
def _plan_rings(net: Net, n_bands: int, chunk_steps: int) -> tuple[np.ndarray, int]:
    """Return the ring before each layer and the one after the last, and their total size."""
    rings, size = [], 0
    channels, n_rows = net.weights[0].shape[3], frames_per_step(net.layers)
    for layer in (*net.layers, Layer(0)):
        n_slots = 1 << (layer.history + chunk_steps * n_rows - 1).bit_length()
        slot_size, margin = (n_bands + 2 * layer.pad_bands) * channels, layer.pad_bands * channels
        rings.append((size, n_slots - 1, slot_size, margin, n_bands, channels, n_rows))
        size += _round_up(n_slots * slot_size, 16)
        channels, n_bands = _round_up(layer.channels, LANES), layer.bands_out(n_bands)
        n_rows //= layer.stride[0]
    return np.array(rings, _RING), size


class NumbaNet:
    """Turns feature frames into bottlenecks, with no look-ahead."""

    def __init__(self, net: Net, n_bands: int, n_streams: int = 1) -> None:
        self._net, self._tables = net, _pack(net)
        self._n_outputs, self._step_frames = net.n_outputs, frames_per_step(net.layers)
        self._shape = n_streams, n_bands, net.weights[0].shape[3]
        self._clock = np.zeros(1, np.int64)
        self.reset()

    def push(self, frames: np.ndarray) -> np.ndarray:
        """Turn whole steps of frames into (n_streams, n_steps, n_outputs)."""
        n_streams, n_frames, n_bands, channels = frames.shape
        if (n_streams, n_bands, channels) != self._shape or n_frames % self._step_frames:
            raise ValueError(f"frames {frames.shape} are not whole steps of {self._shape}")
        n_steps = n_frames // self._step_frames
        if self._chunk_steps == 1 and n_steps >= LONG_BLOCK_STEPS:
            self._widen()
        return advance_net(self.state, np.ascontiguousarray(frames))

    def reset(self) -> None:
        self._clock[0] = 0
        self._allocate(1)

    def _allocate(self, chunk_steps: int) -> None:
        self._chunk_steps = chunk_steps
        self._rings, size = _plan_rings(self._net, self._shape[1], chunk_steps)
        self._state = _aligned_zeros(self._shape[0] * size)
        self.state = (
            *self._tables,
            self._rings,
            chunk_steps,
            self._n_outputs,
            self._state,
            self._clock,
        )

    def _widen(self) -> None:
        narrow = self._slots()
        self._allocate(_CHUNK_STEPS)
        for old, new, n_rows in zip(narrow, self._slots(), self._rings["rows"], strict=True):
            times = self._clock[0] * n_rows - 1 - np.arange(old.shape[1])
            new[:, times % new.shape[1]] = old[:, times % old.shape[1]]

    def _slots(self) -> list[np.ndarray]:
        """A view of each ring, shaped (stream, slot, value)."""
        streams = self._state.reshape(self._shape[0], -1)
        return [
            streams[:, start : start + (mask + 1) * size].reshape(len(streams), -1, size)
            for start, mask, size, *_ in self._rings.tolist()
        ]
