"""Rounds a net's int8 weights with care, by the method of GPTQ (Frantar and others, 2023).

Rounding each weight to its nearest step is the larger part of int8's error. Here they are rounded
one input at a time, and the weights of later inputs that go with that one make up for its error.
"""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np
import torch
from torch.nn import functional

from aedstream.backends.torch_net import load_net
from aedstream.kernels.layers import Layer, Net
from aedstream.kernels.tiles import LARGEST_BYTE

# This share of the inputs' mean power is added to each, so that rare inputs are not trusted.
_DAMPING = 0.01


def _patches(layer: Layer, inputs: torch.Tensor) -> torch.Tensor:
    """From (scene, band, time, channel) to what each output row reads, in its weights' order."""
    columns = functional.unfold(
        inputs.permute(0, 3, 2, 1),
        layer.kernel,
        dilation=(layer.dilation, 1),
        padding=(0, layer.pad_bands),
        stride=layer.stride,
    )
    # (scene, channel, place in the kernel, row)
    columns = columns.unflatten(1, (inputs.shape[3], -1))
    return columns.permute(0, 3, 2, 1).flatten(2).flatten(0, 1)


@torch.no_grad()
def _input_products(net: Net, scenes: Iterable[np.ndarray]) -> list[np.ndarray]:
    """For each layer, the sum over its rows of each input times each other."""
    products = [np.zeros((weight[0].size,) * 2) for weight in net.weights]
    stages = load_net(net).stages
    for frames in scenes:
        inputs = torch.from_numpy(frames).transpose(1, 2)
        for stage, total in zip(stages, products, strict=True):
            inputs = functional.pad(inputs, (0, 0, stage.layer.history, 0))
            patches = _patches(stage.layer, inputs)
            total += (patches.T @ patches).numpy()
            inputs = stage(inputs)
    return products


def _round(weight: np.ndarray, products: np.ndarray) -> np.ndarray:
    """Each output's largest weight stays its largest, so that it gives the same scale again."""
    rows = weight.reshape(len(weight), -1).astype(np.float64)
    scales = np.abs(rows).max(axis=1, keepdims=True) / LARGEST_BYTE
    steps = rows / scales
    is_largest = np.arange(rows.shape[1]) == np.abs(rows).argmax(axis=1, keepdims=True)
    damped = products + _DAMPING * products.diagonal().mean() * np.eye(len(products))
    shares = np.linalg.cholesky(np.linalg.inv(damped), upper=True)
    for i in range(rows.shape[1]):
        whole = np.rint(steps[:, i]).clip(-LARGEST_BYTE, LARGEST_BYTE)
        whole = np.where(is_largest[:, i], LARGEST_BYTE * np.sign(rows[:, i]), whole)
        errors = steps[:, i] - whole
        steps[:, i + 1 :] -= np.outer(errors, shares[i, i + 1 :] / shares[i, i])
        steps[:, i] = whole
    return (steps * scales).astype(np.float32).reshape(weight.shape)


def round_with_care(net: Net, scenes: Iterable[np.ndarray]) -> Net:
    """Each of scenes is typical frames, shaped (1, frame, band, channel)."""
    weights = list(net.weights)
    for number, products in enumerate(_input_products(net, scenes)):
        if net.layers[number].is_int8:
            weights[number] = _round(weights[number], products)
    return replace(net, weights=tuple(weights))
