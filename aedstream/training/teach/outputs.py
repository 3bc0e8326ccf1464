"""Gives a net other outputs, and adds outputs to a model's rows."""

from dataclasses import replace

import numpy as np

from ...kernels.layers import Net, round_weights
from ...model.forests import Forests
from ...model.model import Model
from ..fit.tree_layout import with_columns


def _with_last_layer(net: Net, weight: np.ndarray, bias: np.ndarray) -> Net:
    layer = replace(net.layers[-1], channels=len(bias))
    return Net((*net.layers[:-1], layer), (*net.weights[:-1], weight), (*net.biases[:-1], bias))


def with_outputs(net: Net, weight: np.ndarray, bias: np.ndarray) -> Net:
    """The net's trunk under another last layer, whose weight is (output, column)."""
    return _with_last_layer(net, round_weights(weight)[:, None, None], bias)


def move_columns(forests: Forests, columns: np.ndarray) -> Forests:
    """The forests, reading columns[i] wherever they read column i."""
    return Forests(
        background=with_columns(forests.background, columns),
        category=tuple(with_columns(forest, columns) for forest in forests.category),
        onset=tuple(with_columns(forest, columns) for forest in forests.onset),
        offset=tuple(with_columns(forest, columns) for forest in forests.offset),
    )


def _have_same_trunk(first: Net, second: Net) -> bool:
    if first.layers[:-1] != second.layers[:-1]:
        return False
    same_weights = all(map(np.array_equal, first.weights[:-1], second.weights[:-1]))
    return same_weights and all(map(np.array_equal, first.biases[:-1], second.biases[:-1]))


def append_outputs(base: Model, net: Net, outputs: np.ndarray) -> Model:
    """Put some of net's outputs at the end of base's rows, sharing the trunk if it is the same."""
    nets = list(base.frontend.nets)
    weight = net.weights[-1][outputs]
    bias = net.biases[-1][outputs]
    if _have_same_trunk(nets[-1], net):
        shared = nets.pop()
        weight = np.concatenate([shared.weights[-1], weight])
        bias = np.concatenate([shared.biases[-1], bias])
    nets.append(_with_last_layer(net, weight, bias))
    frontend = replace(base.frontend, nets=tuple(nets))

    # What cascades add to a row moves up, behind the new outputs.
    last_column = max(forest.feature.max() for forest in base.forests.every())
    columns = np.arange(last_column + 1)
    columns[base.frontend.n_columns :] += len(outputs)
    return replace(base, frontend=frontend, forests=move_columns(base.forests, columns))
