"""The vocabulary that nets are written in, read by the torch builder and the numba executor."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import prod
from typing import Literal

import numpy as np


@dataclass(frozen=True)
class Layer:
    """A convolution over (time, band) that is causal in time; pairs are (time, band).

    A dense layer has a 1x1 kernel, a context window is a kernel's history, and a kernel as wide
    as its input flattens the bands. A residual layer adds its input after the activation.
    On the CPU, a layer that is_int8 rounds its weights to 8 bits, and its input to 7.
    """

    channels: int
    kernel: tuple[int, int] = (1, 1)
    stride: tuple[int, int] = (1, 1)
    dilation: int = 1
    pad_bands: int = 0
    activation: Literal["relu", "sigmoid", "none"] = "relu"
    residual: bool = False
    is_int8: bool = False

    @property
    def history(self) -> int:
        """How many earlier inputs the first output of a block needs."""
        return (self.kernel[0] - 1) * self.dilation - (self.stride[0] - 1)

    def bands_out(self, bands_in: int) -> int:
        return (bands_in + 2 * self.pad_bands - self.kernel[1]) // self.stride[1] + 1


@dataclass(frozen=True, eq=False)
class Net:
    """Layers, their weights (channels, kernel time, kernel band, input channels) and biases."""

    layers: tuple[Layer, ...]
    weights: tuple[np.ndarray, ...]
    biases: tuple[np.ndarray, ...]

    @property
    def n_outputs(self) -> int:
        return self.layers[-1].channels

    def trunk(self) -> "Net":
        """All but the last layer."""
        return Net(self.layers[:-1], self.weights[:-1], self.biases[:-1])

    def in_int8(self) -> "Net":
        """The same net, several times faster and a little less exact.

        The last layer stays as it is, so that adding outputs to it changes none of the others.
        """
        layers = list(self.layers)
        for number in self.layers_with_positive_input():
            if number < len(layers) - 1:
                layers[number] = replace(layers[number], is_int8=True)
        return replace(self, layers=tuple(layers))

    def layers_with_positive_input(self) -> list[int]:
        """The numbers of those whose input is never negative, as int8 needs."""
        numbers = []
        is_positive = False
        for number, layer in enumerate(self.layers):
            if is_positive:
                numbers.append(number)
            is_positive = layer.activation != "none" and (is_positive or not layer.residual)
        return numbers

    def multiply_adds(self, n_bands: int) -> int:
        """The cost of one step."""
        total = 0
        n_times = frames_per_step(self.layers)
        for layer, weight in zip(self.layers, self.weights, strict=True):
            n_times //= layer.stride[0]
            n_bands = layer.bands_out(n_bands)
            total += n_times * n_bands * weight.size
        return total


def round_weights(weight: np.ndarray) -> np.ndarray:
    """Round to bfloat16, kept as float32. A net of such weights runs from half the memory."""
    bits = np.ascontiguousarray(weight, np.float32).view(np.uint32)
    return ((bits + np.uint32(0x8000)) & np.uint32(0xFFFF0000)).view(np.float32)


def frames_per_step(layers: Sequence[Layer]) -> int:
    """A net gives one row of bottlenecks a step."""
    return prod(layer.stride[0] for layer in layers)
