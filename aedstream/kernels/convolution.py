"""The kernel that runs a net on the CPU, for all layers and streams. numba_net.py prepares for it.

Each layer's input waits in a ring of time slots. A slot holds a scale, and then the values by
(band, channel), with zero bands at both edges. An int8 layer's values are bytes, which the scale
turns back into floats. An output *row* is all the channels at one time and band. Rows are computed
in *tiles* of 4 rows by TILE_CHANNELS, whose sums all stay in registers.
"""

from typing import Any, NamedTuple

import numpy as np

from .cache import inline_kernel, kernel, lean_kernel
from .simd import LANES, largest_lane, load, maximum, multiply_add, splat, store
from .tiles import (
    BYTES_PER_WORD,
    LARGEST_BYTE,
    TILE_CHANNELS,
    add_products,
    as_floats,
    load_row,
    no_sums,
    splat_row,
    store_bytes,
)

ACTIVATIONS = ("none", "relu", "sigmoid")
_RELU = ACTIVATIONS.index("relu")
_SIGMOID = ACTIVATIONS.index("sigmoid")
# How a layer's weights are held.
FLOAT32, BFLOAT16, INT8 = range(3)
TILE_ROWS = 4
# Keeps the scale of a slot of zeros from being zero.
_LEAST_PEAK = np.float32(1e-20)
# Sizes in memory count words of four bytes.
RING = np.dtype(
    [
        ("start", np.int64),  # within one stream's memory
        ("mask", np.int64),  # the number of slots, a power of two, less one
        ("slot_size", np.int64),
        ("band_size", np.int64),
        ("margin", np.int64),  # the zeros at each edge of a slot
        ("n_values", np.int64),  # in a slot, between its margins
        ("slots_per_step", np.int64),
    ]
)
LAYER = np.dtype(
    [
        ("arithmetic", np.int64),
        ("first_weight", np.int64),  # as add_products counts them
        ("first_channel", np.int64),  # in NetState.biases and weight_scales
        ("channels", np.int64),  # of its output, rounded up to whole vectors
        ("bands", np.int64),  # of its output
        ("taps", np.int64),  # the kernel's length in time
        ("tap_size", np.int64),  # the words that each tap reads, which lie side by side
        ("time_stride", np.int64),
        ("band_stride", np.int64),
        ("dilation", np.int64),
        ("history", np.int64),
        ("activation", np.int64),
        ("residual", np.int64),
    ]
)
# What one tap of one row reads.
_PLACE = np.dtype([("source", np.uint32), ("scale", np.float32)])


class NetState(NamedTuple):
    """memory (stream, word) holds the rings, and n_steps_done (1,) says how far they are filled.

    Both are carried forward in place. Up to chunk_steps steps pass through the layers together. No
    layer then has more outputs than most_outputs, nor more places to read than most_places.
    """

    layers: np.ndarray
    float32_weights: np.ndarray
    bfloat16_weights: np.ndarray
    int8_weights: np.ndarray
    weight_scales: np.ndarray
    biases: np.ndarray
    rings: np.ndarray
    chunk_steps: int
    most_outputs: int
    most_places: int
    n_outputs: int
    memory: np.ndarray
    n_steps_done: np.ndarray


@inline_kernel
def _slot(ring: Any, time: int) -> int:
    return ring.start + (time & ring.mask) * ring.slot_size


@lean_kernel
def _keep_floats(
    ring: Any, memory: np.ndarray, time: int, values: np.ndarray, first_value: int
) -> None:
    slot = _slot(ring, time)
    memory[slot] = 1
    source = np.uint64(first_value)
    target = np.uint64(slot + 1 + ring.margin)
    for i in range(np.uint64(ring.n_values)):
        memory[target + i] = values[source + i]


@lean_kernel
def _keep_bytes(
    ring: Any, memory: np.ndarray, time: int, values: np.ndarray, first_value: int
) -> None:
    """No value is negative. Each slot has its own scale, so a faint moment is as exact as any."""
    peaks = splat(_LEAST_PEAK)
    for i in range(0, ring.n_values, LANES):
        peaks = maximum(load(values, first_value + i), peaks)
    peak = largest_lane(peaks)
    slot = _slot(ring, time)
    memory[slot] = peak / np.float32(LARGEST_BYTE)
    gain = splat(np.float32(LARGEST_BYTE) / peak)
    target = slot + 1 + ring.margin
    for i in range(0, ring.n_values, LANES):
        scaled = load(values, first_value + i) * gain + splat(0.5)
        store_bytes(memory, target, scaled)
        target += LANES // BYTES_PER_WORD


@lean_kernel
def _locate_rows(
    layer: Any, ring: Any, memory: np.ndarray, first_time: int, n_times: int, places: np.ndarray
) -> None:
    """Fill places, by row and then tap, for the outputs at these times.

    Copies of the last row follow, to fill a short last tile.
    """
    n_taps = layer.taps
    band_step = layer.band_stride * ring.band_size
    for time in range(n_times):
        oldest = (first_time + time) * layer.time_stride - layer.history
        for tap in range(n_taps):
            slot = _slot(ring, oldest + tap * layer.dilation)
            scale = memory[slot]
            for band in range(layer.bands):
                place = places[np.uint64((time * layer.bands + band) * n_taps + tap)]
                place.source = slot + 1 + band * band_step
                place.scale = scale
    n_places = n_times * layer.bands * n_taps
    for number in range(n_places, n_places + (TILE_ROWS - 1) * n_taps):
        places[number] = places[number - n_taps]


@inline_kernel
def _finish_row(
    layer: Any, total: Any, scales: Any, biases: Any, inputs: np.ndarray, out: np.ndarray, at: int
) -> None:
    row = multiply_add(total, scales, biases)
    if layer.activation == _RELU:
        row = maximum(row, splat_row(0.0))
    if layer.residual:
        row = row + load_row(inputs, at)
    store(out, at, row)


@lean_kernel
def _convolve(
    layer: Any,
    weights: np.ndarray,
    weight_scales: np.ndarray,
    all_biases: np.ndarray,
    memory: np.ndarray,
    places: np.ndarray,
    n_rows: int,
    inputs: np.ndarray,
    out: np.ndarray,
) -> None:
    """Fill out with one layer's rows. inputs has the rows of the layer before.

    Every output is summed in the same order wherever it falls in a tile, so results do not depend
    on how the input was cut. The sums are spelt out, since only scalars stay in registers.
    """
    n_taps = np.uint64(layer.taps)
    n_channels = layer.channels
    # The last tile may spill into the next row. It goes first, so that the spill is overwritten.
    for tile in range((n_channels - 1) // TILE_CHANNELS, -1, -1):
        channel = tile * TILE_CHANNELS
        scales = load_row(weight_scales, layer.first_channel + channel)
        biases = load_row(all_biases, layer.first_channel + channel)
        for row in range(0, n_rows, TILE_ROWS):
            total0 = total1 = total2 = total3 = splat_row(0.0)
            weight = layer.first_weight + tile * layer.taps * layer.tap_size
            for tap in range(n_taps):
                number = np.uint64(row) * n_taps + tap
                place0 = places[number]
                place1 = places[number + n_taps]
                place2 = places[number + n_taps + n_taps]
                place3 = places[number + n_taps + n_taps + n_taps]
                sums0 = sums1 = sums2 = sums3 = no_sums(weights)
                for k in range(layer.tap_size):
                    sums0 = add_products(sums0, memory, place0.source + k, weights, weight + k)
                    sums1 = add_products(sums1, memory, place1.source + k, weights, weight + k)
                    sums2 = add_products(sums2, memory, place2.source + k, weights, weight + k)
                    sums3 = add_products(sums3, memory, place3.source + k, weights, weight + k)
                weight += layer.tap_size
                total0 = multiply_add(as_floats(sums0), splat_row(place0.scale), total0)
                total1 = multiply_add(as_floats(sums1), splat_row(place1.scale), total1)
                total2 = multiply_add(as_floats(sums2), splat_row(place2.scale), total2)
                total3 = multiply_add(as_floats(sums3), splat_row(place3.scale), total3)
            at = row * n_channels + channel
            _finish_row(layer, total0, scales, biases, inputs, out, at)
            _finish_row(layer, total1, scales, biases, inputs, out, at + n_channels)
            _finish_row(layer, total2, scales, biases, inputs, out, at + 2 * n_channels)
            _finish_row(layer, total3, scales, biases, inputs, out, at + 3 * n_channels)


@lean_kernel
def _run_layer(
    state: NetState,
    number: int,
    memory: np.ndarray,
    first_step: int,
    n_steps: int,
    places: np.ndarray,
    inputs: np.ndarray,
    out: np.ndarray,
) -> None:
    """inputs and out are flat, in the order (time, band, channel)."""
    layer = state.layers[number]
    ring = state.rings[number]
    first_slot = first_step * ring.slots_per_step
    n_slots = n_steps * ring.slots_per_step
    for slot in range(n_slots):
        if layer.arithmetic == INT8:
            _keep_bytes(ring, memory, first_slot + slot, inputs, slot * ring.n_values)
        else:
            _keep_floats(ring, memory, first_slot + slot, inputs, slot * ring.n_values)

    n_times = n_slots // layer.time_stride
    _locate_rows(layer, ring, memory, first_slot // layer.time_stride, n_times, places)
    n_rows = n_times * layer.bands
    operands = state.weight_scales, state.biases, memory, places, n_rows, inputs, out
    if layer.arithmetic == INT8:
        _convolve(layer, state.int8_weights, *operands)
    elif layer.arithmetic == BFLOAT16:
        _convolve(layer, state.bfloat16_weights, *operands)
    else:
        _convolve(layer, state.float32_weights, *operands)
    if layer.activation == _SIGMOID:
        for at in range(n_rows * layer.channels):
            out[at] = 1 / (1 + np.exp(-out[at]))


@kernel
def advance_net(state: NetState, frames: np.ndarray) -> np.ndarray:
    """Turn (n_streams, n_frames, n_bands, n_channels) into (n_streams, n_steps, n_outputs)."""
    n_streams, n_frames, n_bands, n_channels = frames.shape
    step_frames = state.rings[0].slots_per_step
    n_steps = n_frames // step_frames
    steps = frames.reshape(n_streams, n_steps * step_frames * n_bands * n_channels)
    step_size = step_frames * n_bands * n_channels
    last_channels = state.layers[-1].channels
    first_step = state.n_steps_done[0]
    state.n_steps_done[0] += n_steps

    places = np.empty(state.most_places, _PLACE)
    # The layers write to these by turns.
    outputs = np.empty((2, state.most_outputs), np.float32)
    out = np.empty((n_streams, n_steps, state.n_outputs), np.float32)
    for stream in range(n_streams):
        memory = state.memory[stream]
        for first in range(0, n_steps, state.chunk_steps):
            count = min(state.chunk_steps, n_steps - first)
            rows = steps[stream, first * step_size :]
            for number in range(state.layers.size):
                target = outputs[number % 2]
                _run_layer(state, number, memory, first_step + first, count, places, rows, target)
                rows = target
            for step in range(count):
                row = rows[step * last_channels :]
                for i in range(state.n_outputs):
                    out[stream, first + step, i] = row[i]
    return out
