"""Lays a net's weights and memory out for the convolution kernel, and runs it."""

from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from .convolution import ACTIVATIONS, LAYER, RING, TILE_CHANNELS, NetState, advance_net
from .layers import Layer, Net, frames_per_step
from .sharing import shared
from .simd import LANES

# Steps that pass through the layers together: enough to reuse weights, few enough to stay in cache.
_CHUNK_STEPS = 16
# Until a block this long arrives, steps go singly, which needs a fifth of the memory.
LONG_BLOCK_STEPS = 4
# In 4-byte values. A vector load that straddles two cache lines costs double.
_CACHE_LINE = 16


class _PackedNet(NamedTuple):
    layers: np.ndarray
    weights: np.ndarray
    biases: np.ndarray


def _round_up(count: int, multiple: int) -> int:
    return count + -count % multiple


def _aligned_zeros(size: int, dtype: DTypeLike = np.float32) -> np.ndarray:
    roomy = np.zeros(size + _CACHE_LINE, dtype)
    n_skipped = -(roomy.ctypes.data // 4) % _CACHE_LINE
    return roomy[n_skipped : n_skipped + size]


def _in_reading_order(weight: np.ndarray, channels_in: int) -> np.ndarray:
    """Pad the channels with zeros, and order as (tile, input value, channel within the tile)."""
    n_spare_outputs = -len(weight) % TILE_CHANNELS
    n_spare_inputs = channels_in - weight.shape[3]
    padded = np.pad(weight, [(0, n_spare_outputs), (0, 0), (0, 0), (0, n_spare_inputs)])
    tiles = padded.reshape(len(padded) // TILE_CHANNELS, TILE_CHANNELS, -1)
    return tiles.transpose(0, 2, 1).ravel()


def _halve_if_exact(weights: np.ndarray) -> np.ndarray:
    """Weights that are all bfloat16 go two to a uint32, as simd.load_pair reads them."""
    pairs = weights.view(np.uint32).reshape(-1, 2, LANES)
    has_low_bits = (pairs << 16).any()
    if has_low_bits:
        return weights
    return (pairs[:, 0] | pairs[:, 1] >> 16).ravel()


@shared
def _pack(net: Net) -> _PackedNet:
    layers = np.zeros(len(net.layers), LAYER)
    weights: list[np.ndarray] = []
    biases: list[np.ndarray] = []
    channels_in = net.weights[0].shape[3]
    for row, layer, weight, bias in zip(layers, net.layers, net.weights, net.biases, strict=True):
        row["first_weight"] = sum(part.size for part in weights) // 2
        row["first_bias"] = sum(part.size for part in biases)
        row["taps"] = layer.kernel[0]
        row["tap_size"] = layer.kernel[1] * channels_in
        row["time_stride"], row["band_stride"] = layer.stride
        row["dilation"] = layer.dilation
        row["history"] = layer.history
        row["activation"] = ACTIVATIONS.index(layer.activation)
        row["residual"] = layer.residual
        weights.append(_in_reading_order(weight, channels_in))
        biases.append(np.pad(bias, (0, -len(bias) % TILE_CHANNELS)))
        channels_in = _round_up(layer.channels, LANES)
    packed = _halve_if_exact(np.concatenate(weights))
    aligned = _aligned_zeros(packed.size, packed.dtype)
    aligned[:] = packed
    return _PackedNet(layers, aligned, np.concatenate(biases))


@shared
def _plan_rings(net: Net, n_bands: int, chunk_steps: int) -> tuple[np.ndarray, int]:
    """Return the ring before each layer and the one after the last, and their total size."""
    # The last ring is read by no layer, so it has neither history nor margins.
    readers = (*net.layers, Layer(channels=0))
    rings = np.zeros(len(readers), RING)
    size = 0
    channels = net.weights[0].shape[3]
    slots_per_step = frames_per_step(net.layers)
    for ring, layer in zip(rings, readers, strict=True):
        n_needed = layer.history + chunk_steps * slots_per_step
        n_slots = 1 << (n_needed - 1).bit_length()
        slot_size = (n_bands + 2 * layer.pad_bands) * channels
        ring["start"] = size
        ring["mask"] = n_slots - 1
        ring["slot_size"] = slot_size
        ring["margin"] = layer.pad_bands * channels
        ring["bands"] = n_bands
        ring["channels"] = channels
        ring["slots_per_step"] = slots_per_step
        size += _round_up(n_slots * slot_size, _CACHE_LINE)
        channels = _round_up(layer.channels, LANES)
        n_bands = layer.bands_out(n_bands)
        slots_per_step //= layer.stride[0]
    return rings, size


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
        if self.state.chunk_steps == 1 and n_steps >= LONG_BLOCK_STEPS:
            self._widen()
        return advance_net(self.state, np.ascontiguousarray(frames))

    def reset(self) -> None:
        self.state = self._new_state(chunk_steps=1, n_steps_done=0)

    def _new_state(self, chunk_steps: int, n_steps_done: int) -> NetState:
        packed = _pack(self._net)
        rings, stream_size = _plan_rings(self._net, self._n_bands, chunk_steps)
        return NetState(
            layers=packed.layers,
            weights=packed.weights,
            biases=packed.biases,
            rings=rings,
            chunk_steps=chunk_steps,
            n_outputs=self._net.n_outputs,
            memory=_aligned_zeros(self._n_streams * stream_size),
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
        """A view of one ring, shaped (stream, slot, value)."""
        ring = state.rings[number]
        end = ring["start"] + (ring["mask"] + 1) * ring["slot_size"]
        streams = state.memory.reshape(self._n_streams, -1)
        return streams[:, ring["start"] : end].reshape(self._n_streams, -1, ring["slot_size"])
