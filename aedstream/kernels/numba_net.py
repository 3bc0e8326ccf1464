"""Lays a net's weights and memory out for the convolution kernel, and runs it."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from .convolution import (
    ACTIVATIONS,
    BFLOAT16,
    FLOAT32,
    INT8,
    LAYER,
    RING,
    TILE_ROWS,
    NetState,
    advance_net,
)
from .layers import Layer, Net, frames_per_step
from .sharing import shared
from .simd import LANES
from .tiles import BYTES_PER_WORD, LARGEST_BYTE, TILE_CHANNELS

# Steps that pass through the layers together: enough to reuse weights, few enough to stay in cache.
_CHUNK_STEPS = 16
# Until a block this long arrives, chunks are shorter, which needs a third of the memory.
LONG_BLOCK_STEPS = 4
# A vector load that straddles two cache lines costs double.
_CACHE_LINE_BYTES = 64


class _PackedNet(NamedTuple):
    layers: np.ndarray
    float32_weights: np.ndarray
    bfloat16_weights: np.ndarray
    int8_weights: np.ndarray
    weight_scales: np.ndarray
    biases: np.ndarray


class _Room(NamedTuple):
    """What chunks of some length need. stream_size is that of all the rings."""

    rings: np.ndarray
    stream_size: int
    most_outputs: int
    most_places: int


def _round_up(count: int, multiple: int) -> int:
    return count + -count % multiple


def _n_words(layer: Layer, n_inputs: int) -> int:
    return n_inputs // BYTES_PER_WORD if layer.is_int8 else n_inputs


def _joined(parts: Sequence[np.ndarray], dtype: DTypeLike) -> np.ndarray:
    """One flat array that begins with a cache line."""
    n_bytes = sum(part.size for part in parts) * np.dtype(dtype).itemsize
    roomy = np.empty(n_bytes + _CACHE_LINE_BYTES, np.uint8)
    n_skipped = -roomy.ctypes.data % _CACHE_LINE_BYTES
    aligned = roomy[n_skipped : n_skipped + n_bytes].view(dtype)
    return np.concatenate(parts, axis=None, out=aligned) if parts else aligned


def _in_reading_order(weight: np.ndarray, channels_in: int, values_per_word: int) -> np.ndarray:
    """Pad the channels with zeros, and shape as (row, channel within the tile, value of a word).

    The rows go by tile, and then by word of input.
    """
    n_spare_outputs = -len(weight) % TILE_CHANNELS
    n_spare_inputs = channels_in - weight.shape[3]
    padded = np.pad(weight, [(0, n_spare_outputs), (0, 0), (0, 0), (0, n_spare_inputs)])
    tiles = padded.reshape(len(padded) // TILE_CHANNELS, TILE_CHANNELS, -1, values_per_word)
    return tiles.swapaxes(1, 2).reshape(-1, TILE_CHANNELS, values_per_word)


def _pack_weights(
    layer: Layer, weight: np.ndarray, channels_in: int
) -> tuple[int, np.ndarray, np.ndarray]:
    """Return the arithmetic, the weights as tiles.py reads them, and each output's scale."""
    if layer.is_int8:
        scales = np.abs(weight).max(axis=(1, 2, 3)) / np.float32(LARGEST_BYTE)
        scales = np.maximum(scales, np.finfo(np.float32).tiny)
        whole = np.rint(weight / scales[:, None, None, None]).astype(np.int8)
        return INT8, _in_reading_order(whole, channels_in, BYTES_PER_WORD), scales

    scales = np.ones(len(weight), np.float32)
    rows = _in_reading_order(weight, channels_in, values_per_word=1)
    bits = rows.view(np.uint32).reshape(-1, 2, LANES)
    has_low_bits = (bits << 16).any()
    if has_low_bits:
        return FLOAT32, rows, scales
    return BFLOAT16, (bits >> 16).astype(np.uint16).swapaxes(1, 2), scales


@shared
def _pack(net: Net, n_bands: int) -> _PackedNet:
    layers = np.zeros(len(net.layers), LAYER)
    weights: dict[int, list[np.ndarray]] = {FLOAT32: [], BFLOAT16: [], INT8: []}
    all_scales = []
    biases: list[np.ndarray] = []
    channels_in = net.weights[0].shape[3]
    for row, layer, weight, bias in zip(layers, net.layers, net.weights, net.biases, strict=True):
        arithmetic, packed, scales = _pack_weights(layer, weight, channels_in)
        n_bands = layer.bands_out(n_bands)
        row["arithmetic"] = arithmetic
        row["first_weight"] = sum(map(len, weights[arithmetic]))
        row["first_channel"] = sum(map(len, biases))
        row["channels"] = _round_up(layer.channels, LANES)
        row["bands"] = n_bands
        row["taps"] = layer.kernel[0]
        row["tap_size"] = layer.kernel[1] * _n_words(layer, channels_in)
        row["time_stride"], row["band_stride"] = layer.stride
        row["dilation"] = layer.dilation
        row["history"] = layer.history
        row["activation"] = ACTIVATIONS.index(layer.activation)
        row["residual"] = layer.residual
        weights[arithmetic].append(packed)
        spare_channels = (0, -len(bias) % TILE_CHANNELS)
        all_scales.append(np.pad(scales, spare_channels))
        biases.append(np.pad(bias, spare_channels))
        channels_in = int(row["channels"])
    return _PackedNet(
        layers=layers,
        float32_weights=_joined(weights[FLOAT32], np.float32),
        bfloat16_weights=_joined(weights[BFLOAT16], np.uint16),
        int8_weights=_joined(weights[INT8], np.int8),
        weight_scales=_joined(all_scales, np.float32),
        biases=_joined(biases, np.float32),
    )


@shared
def _plan_room(net: Net, n_bands: int, chunk_steps: int) -> _Room:
    rings = np.zeros(len(net.layers), RING)
    size = most_outputs = most_places = 0
    channels = net.weights[0].shape[3]
    slots_per_step = frames_per_step(net.layers)
    for ring, layer in zip(rings, net.layers, strict=True):
        n_needed = layer.history + chunk_steps * slots_per_step
        n_slots = 1 << (n_needed - 1).bit_length()
        band_size = _n_words(layer, channels)
        slot_size = 1 + (n_bands + 2 * layer.pad_bands) * band_size
        ring["start"] = size
        ring["mask"] = n_slots - 1
        ring["slot_size"] = slot_size
        ring["band_size"] = band_size
        ring["margin"] = layer.pad_bands * band_size
        ring["n_values"] = n_bands * channels
        ring["slots_per_step"] = slots_per_step
        size += n_slots * slot_size

        channels = _round_up(layer.channels, LANES)
        n_bands = layer.bands_out(n_bands)
        slots_per_step //= layer.stride[0]
        n_rows = chunk_steps * slots_per_step * n_bands + TILE_ROWS
        most_outputs = max(most_outputs, n_rows * channels + TILE_CHANNELS)
        most_places = max(most_places, n_rows * layer.kernel[0])
    return _Room(rings, size, most_outputs, most_places)


class NumbaNet:
    """Runs a net on the CPU, with no look-ahead. A reset or a long block replaces its state."""

    def __init__(self, net: Net, n_bands: int, n_streams: int = 1) -> None:
        self._net = net
        self._n_bands = n_bands
        self._n_streams = n_streams
        self._step_frames = frames_per_step(net.layers)
        self.reset()

    def push(self, frames: np.ndarray) -> np.ndarray:
        """Turn whole steps of frames into (n_streams, n_steps, n_outputs)."""
        n_steps = frames.shape[1] // self._step_frames
        n_channels = self._net.weights[0].shape[3]
        expected = (self._n_streams, n_steps * self._step_frames, self._n_bands, n_channels)
        if frames.shape != expected:
            raise ValueError(f"frames {frames.shape} are not whole steps, such as {expected}")
        if self.state.chunk_steps < _CHUNK_STEPS and n_steps >= LONG_BLOCK_STEPS:
            self._widen()
        return advance_net(self.state, np.ascontiguousarray(frames))

    def reset(self) -> None:
        self.state = self._new_state(chunk_steps=LONG_BLOCK_STEPS - 1, n_steps_done=0)

    def _new_state(self, chunk_steps: int, n_steps_done: int) -> NetState:
        room = _plan_room(self._net, self._n_bands, chunk_steps)
        return NetState(
            **_pack(self._net, self._n_bands)._asdict(),
            rings=room.rings,
            chunk_steps=chunk_steps,
            most_outputs=room.most_outputs,
            most_places=room.most_places,
            n_outputs=self._net.n_outputs,
            memory=np.zeros((self._n_streams, room.stream_size), np.float32),
            n_steps_done=np.array([n_steps_done], np.int64),
        )

    def _widen(self) -> None:
        """Move each layer's history into rings with room for whole chunks."""
        narrow = self.state
        n_steps_done = int(narrow.n_steps_done[0])
        wide = self._new_state(_CHUNK_STEPS, n_steps_done)
        for number, ring in enumerate(narrow.rings):
            old = self._slots(narrow, number)
            new = self._slots(wide, number)
            times = n_steps_done * ring["slots_per_step"] - 1 - np.arange(old.shape[1])
            new[:, times % new.shape[1]] = old[:, times % old.shape[1]]
        self.state = wide

    def _slots(self, state: NetState, number: int) -> np.ndarray:
        """A view of one ring, shaped (stream, slot, word)."""
        ring = state.rings[number]
        end = ring["start"] + (ring["mask"] + 1) * ring["slot_size"]
        return state.memory[:, ring["start"] : end].reshape(self._n_streams, -1, ring["slot_size"])
