"""Runs a net on the CPU, in one numba kernel for all layers and streams."""

from typing import Any, Protocol

import numpy as np
from numba import njit

from .layers import Net, frames_per_step
from .simd import LANES, load, maximum, multiply_add, splat, store

# Steps that pass through the layers together: enough to reuse weights, few enough to stay in cache.
_CHUNK_STEPS = 16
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
            "weights", "taps", "patch", "time_stride", "band_stride", "dilation", "history", "relu",
            "residual",
        )
    ]
)  # fmt: skip


class NetExecutor(Protocol):
    def push(self, frames: np.ndarray) -> np.ndarray: ...
    def reset(self) -> None: ...


@njit(cache=True, nogil=True, inline="always")
def _slot(ring: Any, time: int) -> int:
    return ring.start + (time & ring.mask) * ring.slot_size


@njit(cache=True, nogil=True, inline="always")
def _finish(layer: Any, state: np.ndarray, total: Any, source: int, target: int) -> None:
    if layer.relu:
        total = maximum(total, splat(0.0))
    if layer.residual:
        total = total + load(state, source)
    store(state, target, total)


@njit(cache=True, nogil=True)
def _convolve(
    layer: Any,
    ring_in: Any,
    ring_out: Any,
    weights: np.ndarray,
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

    for channel in range(0, ring_out.channels, _TILE_CHANNELS):
        biases = layer.weights + channel * (1 + layer.taps * layer.patch)
        for row in range(0, n_rows, _TILE_ROWS):
            a0 = a1 = a2 = a3 = load(weights, biases)
            b0 = b1 = b2 = b3 = load(weights, biases + LANES)
            at = biases + _TILE_CHANNELS
            for tap in range(layer.taps):
                s0, s1 = sources[row, tap], sources[row + 1, tap]
                s2, s3 = sources[row + 2, tap], sources[row + 3, tap]
                for k in range(np.uint64(layer.patch)):
                    wa, wb = load(weights, at), load(weights, at + LANES)
                    at += _TILE_CHANNELS
                    x = splat(state[s0 + k])
                    a0, b0 = multiply_add(x, wa, a0), multiply_add(x, wb, b0)
                    x = splat(state[s1 + k])
                    a1, b1 = multiply_add(x, wa, a1), multiply_add(x, wb, b1)
                    x = splat(state[s2 + k])
                    a2, b2 = multiply_add(x, wa, a2), multiply_add(x, wb, b2)
                    x = splat(state[s3 + k])
                    a3, b3 = multiply_add(x, wa, a3), multiply_add(x, wb, b3)
            for i, (a, b) in enumerate(((a0, b0), (a1, b1), (a2, b2), (a3, b3))):
                source = np.int64(sources[row + i, layer.taps - 1]) + ring_in.margin + channel
                _finish(layer, state, a, source, targets[row + i] + channel)
                if channel + LANES < ring_out.channels:
                    _finish(layer, state, b, source + LANES, targets[row + i] + channel + LANES)


@njit(cache=True, nogil=True)
def _run(
    layers: np.ndarray,
    rings: np.ndarray,
    weights: np.ndarray,
    frames: np.ndarray,
    state: np.ndarray,
    first_step: int,
    out: np.ndarray,
) -> None:
    """Fill out (n_streams, n_steps, n_outputs) from frames (n_streams, n_frames, frame size).

    state (n_streams * stream size,) holds every layer's history, and is carried forward in place.
    """
    stream_size = state.size // frames.shape[0]
    for done in range(0, out.shape[1], _CHUNK_STEPS):
        n_steps = min(_CHUNK_STEPS, out.shape[1] - done)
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


def _round_up(count: int, multiple: int) -> int:
    return -(-count // multiple) * multiple


def _aligned_zeros(size: int) -> np.ndarray:
    """A vector load that straddles two cache lines costs double."""
    spare = np.zeros(size + 16, np.float32)
    return spare[-spare.ctypes.data % 64 // 4 :][:size]


def _pack(weight: np.ndarray, bias: np.ndarray, channels_in: int) -> np.ndarray:
    """Lay each tile of output channels out as its biases, then its weights in reading order."""
    padded = np.pad(weight, [(0, 0)] * 3 + [(0, channels_in - weight.shape[3])])
    rows = np.column_stack([bias, padded.reshape(len(bias), -1)])
    rows = np.pad(rows, [(0, -len(bias) % _TILE_CHANNELS), (0, 0)])
    return rows.reshape(-1, _TILE_CHANNELS, rows.shape[1]).transpose(0, 2, 1).ravel()


class NumbaNet:
    """Turns feature frames into bottlenecks, with no look-ahead."""

    def __init__(self, net: Net, n_bands: int, n_streams: int = 1) -> None:
        self._n_outputs, self._step_frames = net.n_outputs, frames_per_step(net.layers)
        channels, n_rows = net.weights[0].shape[3], self._step_frames
        self._shape = n_streams, n_bands, channels
        rings, layers = [], []
        packed: list[np.ndarray] = []
        size = 0

        def add_ring(history: int, pad_bands: int) -> None:
            nonlocal size
            n_slots = 1 << (history + _CHUNK_STEPS * n_rows - 1).bit_length()
            slot_size = (n_bands + 2 * pad_bands) * channels
            rings.append(
                (size, n_slots - 1, slot_size, pad_bands * channels, n_bands, channels, n_rows)
            )
            size += _round_up(n_slots * slot_size, 16)

        for layer, weight, bias in zip(net.layers, net.weights, net.biases, strict=True):
            add_ring(layer.history, layer.pad_bands)
            start, patch = sum(part.size for part in packed), layer.kernel[1] * channels
            layers.append(
                (
                    start,
                    layer.kernel[0],
                    patch,
                    *layer.stride,
                    layer.dilation,
                    layer.history,
                    layer.relu,
                    layer.residual,
                )
            )
            packed.append(_pack(weight, bias, channels))
            channels, n_bands = _round_up(layer.channels, LANES), layer.bands_out(n_bands)
            n_rows //= layer.stride[0]
        add_ring(0, 0)
        weights = np.concatenate(packed, out=_aligned_zeros(sum(part.size for part in packed)))
        self._tables = np.array(layers, _LAYER), np.array(rings, _RING), weights
        self._state = _aligned_zeros(n_streams * size)
        self._n_steps = 0

    def push(self, frames: np.ndarray) -> np.ndarray:
        """Turn whole steps of FeatureExtractor's frames into (n_streams, n_steps, n_outputs)."""
        n_streams, n_frames, n_bands, channels = frames.shape
        if (n_streams, n_bands, channels) != self._shape or n_frames % self._step_frames:
            raise ValueError(f"frames {frames.shape} are not whole steps of {self._shape}")
        out = np.empty((n_streams, n_frames // self._step_frames, self._n_outputs), np.float32)
        frames = frames.reshape(n_streams, n_frames, n_bands * channels)
        _run(*self._tables, frames, self._state, self._n_steps, out)
        self._n_steps += out.shape[1]
        return out

    def reset(self) -> None:
        self._state.fill(0)
        self._n_steps = 0
