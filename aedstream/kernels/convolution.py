"""The kernel that runs a net on the CPU, for all layers and streams. numba_net.py prepares for it.

Each layer's input is a ring of time slots. A slot is (band, channel), with zero bands at both
edges. An output *row* is all the channels at one stream, time and band. Rows are computed in
*tiles* of 4 rows by 2 vectors of channels, whose sums all stay in registers.
"""

from typing import Any, NamedTuple

import numpy as np

from .cache import inline_kernel, kernel
from .simd import LANES, load, load_pair, maximum, multiply_add, splat, store

ACTIVATIONS = ("none", "relu", "sigmoid")
_RELU = ACTIVATIONS.index("relu")
_SIGMOID = ACTIVATIONS.index("sigmoid")
_TILE_ROWS = 4
TILE_CHANNELS = 2 * LANES
RING = np.dtype(
    [
        ("start", np.int64),  # within one stream's part of NetState.memory
        ("mask", np.int64),  # the number of slots, a power of two, less one
        ("slot_size", np.int64),
        ("margin", np.int64),  # the zeros at each edge of a slot
        ("bands", np.int64),
        ("channels", np.int64),
        ("slots_per_step", np.int64),
    ]
)
LAYER = np.dtype(
    [
        ("first_weight", np.int64),  # counted in pairs, as load_pair does
        ("first_bias", np.int64),
        ("taps", np.int64),  # the kernel's length in time
        ("tap_size", np.int64),  # the values that each tap reads, which lie side by side
        ("time_stride", np.int64),
        ("band_stride", np.int64),
        ("dilation", np.int64),
        ("history", np.int64),
        ("activation", np.int64),
        ("residual", np.int64),
    ]
)


class NetState(NamedTuple):
    """rings has the input of each layer, and then the output of the last.

    memory holds every stream's rings, and n_steps_done (1,) says how far they have been filled.
    Both are carried forward in place. chunk_steps steps pass through the layers together.
    """

    layers: np.ndarray
    weights: np.ndarray
    biases: np.ndarray
    rings: np.ndarray
    chunk_steps: int
    n_outputs: int
    memory: np.ndarray
    n_steps_done: np.ndarray


@inline_kernel
def _slot(ring: Any, time: int) -> int:
    return ring.start + (time & ring.mask) * ring.slot_size


@inline_kernel
def _store_sums(
    layer: Any, memory: np.ndarray, low: Any, high: Any, source: int, target: int, n_channels: int
) -> None:
    """Store one row of a tile, of which n_channels exist. source is the row's own input."""
    if layer.activation == _RELU:
        low = maximum(low, splat(0.0))
        high = maximum(high, splat(0.0))
    if layer.residual:
        low = low + load(memory, source)
    store(memory, target, low)
    if n_channels > LANES:
        if layer.residual:
            high = high + load(memory, source + LANES)
        store(memory, target + LANES, high)


@inline_kernel
def _locate_rows(
    layer: Any,
    ring_in: Any,
    ring_out: Any,
    n_streams: int,
    stream_size: int,
    first_step: int,
    n_steps: int,
) -> tuple[np.ndarray, np.ndarray]:
    """Return where in memory each row reads, (row, tap), and where it is written, (row,).

    _TILE_ROWS copies of the last row follow, to fill a short last tile.
    """
    first_time = first_step * ring_out.slots_per_step
    n_times = n_steps * ring_out.slots_per_step
    n_rows = n_streams * n_times * ring_out.bands
    sources = np.empty((n_rows + _TILE_ROWS, layer.taps), np.uint64)
    targets = np.empty(n_rows + _TILE_ROWS, np.int64)
    row = 0
    for stream in range(n_streams):
        stream_start = stream * stream_size
        for time in range(first_time, first_time + n_times):
            oldest = time * layer.time_stride - layer.history
            first_target = stream_start + _slot(ring_out, time) + ring_out.margin
            for band in range(ring_out.bands):
                band_start = stream_start + band * layer.band_stride * ring_in.channels
                for tap in range(layer.taps):
                    sources[row, tap] = band_start + _slot(ring_in, oldest + tap * layer.dilation)
                targets[row] = first_target + band * ring_out.channels
                row += 1
    for row in range(n_rows, n_rows + _TILE_ROWS):
        targets[row] = targets[n_rows - 1]
        for tap in range(layer.taps):
            sources[row, tap] = sources[n_rows - 1, tap]
    return sources, targets


@kernel
def _convolve(
    layer: Any,
    ring_in: Any,
    ring_out: Any,
    weights: np.ndarray,
    biases: np.ndarray,
    memory: np.ndarray,
    n_streams: int,
    first_step: int,
    n_steps: int,
) -> None:
    """Compute n_steps of one layer for every stream, from ring_in into ring_out.

    Every output is summed in the same order wherever it falls in a tile, so results do not depend
    on how the input was cut. The sums are spelt out, since only scalars stay in registers.
    """
    stream_size = memory.size // n_streams
    sources, targets = _locate_rows(
        layer, ring_in, ring_out, n_streams, stream_size, first_step, n_steps
    )
    n_rows = targets.size - _TILE_ROWS
    n_channels = ring_out.channels
    tile_weights = layer.taps * layer.tap_size * LANES
    newest_tap = layer.taps - 1

    # A lone row takes three tiles of channels at once, so that enough sums are in flight.
    n_done = 0
    while n_rows == 1 and n_done + 3 * TILE_CHANNELS <= n_channels:
        bias_at = (layer.first_bias + n_done) // 2
        weight_at = layer.first_weight + n_done // TILE_CHANNELS * tile_weights
        low0, high0 = load_pair(biases, bias_at)
        low1, high1 = load_pair(biases, bias_at + LANES)
        low2, high2 = load_pair(biases, bias_at + 2 * LANES)
        for tap in range(layer.taps):
            source0 = sources[0, tap]
            for k in range(np.uint64(layer.tap_size)):
                value = splat(memory[source0 + k])
                low_weight, high_weight = load_pair(weights, weight_at)
                low0 = multiply_add(value, low_weight, low0)
                high0 = multiply_add(value, high_weight, high0)
                low_weight, high_weight = load_pair(weights, weight_at + tile_weights)
                low1 = multiply_add(value, low_weight, low1)
                high1 = multiply_add(value, high_weight, high1)
                low_weight, high_weight = load_pair(weights, weight_at + 2 * tile_weights)
                low2 = multiply_add(value, low_weight, low2)
                high2 = multiply_add(value, high_weight, high2)
                weight_at += LANES
        for low, high in ((low0, high0), (low1, high1), (low2, high2)):
            source = np.int64(sources[0, newest_tap]) + ring_in.margin + n_done
            _store_sums(layer, memory, low, high, source, targets[0] + n_done, TILE_CHANNELS)
            n_done += TILE_CHANNELS

    for channel in range(n_done, n_channels, TILE_CHANNELS):
        for row in range(0, n_rows, _TILE_ROWS):
            low_bias, high_bias = load_pair(biases, (layer.first_bias + channel) // 2)
            low0 = low1 = low2 = low3 = low_bias
            high0 = high1 = high2 = high3 = high_bias
            weight_at = layer.first_weight + channel // TILE_CHANNELS * tile_weights
            for tap in range(layer.taps):
                source0 = sources[row, tap]
                source1 = sources[row + 1, tap]
                source2 = sources[row + 2, tap]
                source3 = sources[row + 3, tap]
                for k in range(np.uint64(layer.tap_size)):
                    low_weight, high_weight = load_pair(weights, weight_at)
                    weight_at += LANES
                    value = splat(memory[source0 + k])
                    low0 = multiply_add(value, low_weight, low0)
                    high0 = multiply_add(value, high_weight, high0)
                    value = splat(memory[source1 + k])
                    low1 = multiply_add(value, low_weight, low1)
                    high1 = multiply_add(value, high_weight, high1)
                    value = splat(memory[source2 + k])
                    low2 = multiply_add(value, low_weight, low2)
                    high2 = multiply_add(value, high_weight, high2)
                    value = splat(memory[source3 + k])
                    low3 = multiply_add(value, low_weight, low3)
                    high3 = multiply_add(value, high_weight, high3)
            sums = (low0, high0), (low1, high1), (low2, high2), (low3, high3)
            for i, (low, high) in enumerate(sums):
                source = np.int64(sources[row + i, newest_tap]) + ring_in.margin + channel
                target = targets[row + i] + channel
                _store_sums(layer, memory, low, high, source, target, n_channels - channel)

    if layer.activation == _SIGMOID:
        for row in range(n_rows):
            for at in range(targets[row], targets[row] + n_channels):
                memory[at] = 1 / (1 + np.exp(-memory[at]))


@kernel
def advance_net(state: NetState, frames: np.ndarray) -> np.ndarray:
    """Turn (n_streams, n_frames, n_bands, n_channels) into (n_streams, n_steps, n_outputs)."""
    memory = state.memory
    rings = state.rings
    n_streams, n_frames, n_bands, n_channels = frames.shape
    flat_frames = frames.reshape(n_streams, n_frames, n_bands * n_channels)
    step_frames = rings[0].slots_per_step
    n_steps = n_frames // step_frames
    stream_size = memory.size // n_streams
    first_step = state.n_steps_done[0]
    state.n_steps_done[0] += n_steps
    out = np.empty((n_streams, n_steps, state.n_outputs), np.float32)
    for first in range(0, n_steps, state.chunk_steps):
        end = min(first + state.chunk_steps, n_steps)
        for stream in range(n_streams):
            for frame in range(first * step_frames, end * step_frames):
                slot_start = _slot(rings[0], first_step * step_frames + frame)
                slot = memory[stream * stream_size + slot_start + rings[0].margin :]
                for i in range(n_bands * n_channels):
                    slot[i] = flat_frames[stream, frame, i]
        for number in range(state.layers.size):
            _convolve(
                state.layers[number],
                rings[number],
                rings[number + 1],
                state.weights,
                state.biases,
                memory,
                n_streams,
                first_step + first,
                end - first,
            )
        for stream in range(n_streams):
            for step in range(first, end):
                slot = memory[stream * stream_size + _slot(rings[-1], first_step + step) :]
                for i in range(state.n_outputs):
                    out[stream, step, i] = slot[i]
    return out
