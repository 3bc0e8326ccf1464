"""The part of a model that turns audio into the rows that its forests read."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import prod

import numpy as np

from ..kernels.layers import Layer, Net, frames_per_step
from .features import FeatureSpec
from .spec import are_within, require

# These limits lie far above any real model, and bound what a damaged file can make us allocate.
MAX_COLUMNS = 1 << 17
_MAX_CONTEXT_FRAMES = 1000
_MAX_NETS = 256
_MAX_STEP_FRAMES = 64
_MAX_LAYER_SIZE = 4096
_MAX_LAYER_VALUES = 1 << 24
# How many inputs a layer may hold besides its history.
_SPARE_INPUTS = 256


@dataclass(frozen=True)
class FrontendSpec:
    """A row holds the latest context_frames frames, oldest first, and then the nets' outputs."""

    features: FeatureSpec
    nets: Sequence[Net] = ()
    context_frames: int = 0

    @property
    def step_frames(self) -> int:
        """There is one row a step."""
        return frames_per_step(self.nets[0].layers) if self.nets else 1

    @property
    def step_samples(self) -> int:
        return self.step_frames * self.features.hop_samples

    @property
    def n_columns(self) -> int:
        n_context = self.context_frames * prod(self.features.frame_shape)
        return n_context + sum(net.n_outputs for net in self.nets)

    def check(self) -> None:
        self.features.check()
        require(are_within(0, _MAX_CONTEXT_FRAMES, self.context_frames), "context")
        require(len(self.nets) <= _MAX_NETS, "number of nets")
        for net in self.nets:
            _check_net(net, *self.features.frame_shape)
            require(frames_per_step(net.layers) == self.step_frames <= _MAX_STEP_FRAMES, "step")
        require(0 < self.n_columns <= MAX_COLUMNS, "row size")


def _check_net(net: Net, n_bands: int, n_channels: int) -> None:
    require(0 < len(net.layers) == len(net.weights) == len(net.biases), "number of layers")
    for layer, weight, bias in zip(net.layers, net.weights, net.biases, strict=True):
        _check_layer(layer, n_bands, n_channels)
        require(weight.shape == (layer.channels, *layer.kernel, n_channels), "weight shape")
        require(bias.shape == (layer.channels,), "bias shape")
        for values in (weight, bias):
            require(values.dtype == np.float32 and np.isfinite(values).all(), "weights")
        n_bands = layer.bands_out(n_bands)
        n_channels = layer.channels
    require(n_bands == 1, "net output")
    int8_layers = {number for number, layer in enumerate(net.layers) if layer.is_int8}
    require(int8_layers.issubset(net.layers_with_positive_input()), "int8 layer")


def _check_layer(layer: Layer, n_bands: int, n_channels: int) -> None:
    require(len(layer.kernel) == len(layer.stride) == 2, "layer")
    sizes = layer.channels, *layer.kernel, *layer.stride, layer.dilation
    require(are_within(1, _MAX_LAYER_SIZE, *sizes), "layer")
    require(are_within(0, layer.kernel[1] - 1, layer.pad_bands), "padding")
    require(layer.history >= 0, "stride")
    require(layer.activation in ("relu", "sigmoid", "none"), "activation")
    n_values = (layer.history + _SPARE_INPUTS) * n_bands * n_channels
    require(n_values <= _MAX_LAYER_VALUES, "layer size")
    require(layer.bands_out(n_bands) >= 1, "layer width")
    if layer.residual:
        keeps_shape = layer.bands_out(n_bands) == n_bands and layer.channels == n_channels
        require(keeps_shape and layer.stride == (1, 1), "residual")
        require(layer.activation != "sigmoid", "residual")
