"""Gives a net other outputs, and adds outputs to a model's rows.

Whatever is taught shares the built-in trunk, and so costs little. One hidden layer holds all the
heads' units. It also passes the embedding on, so that the last layer can read both:

    trunk ─ hidden layer: the embedding, and then the units ─ last layer: every output
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import linalg

from ...kernels.layers import Layer, Net, round_weights
from ...model.forests import Forests
from ...model.model import Model
from ..fit.tree_layout import with_columns
from .heads import Head


class _Top(NamedTuple):
    """All of a net after its trunk. It may have no units.

    unit_weight is (unit, column), direct_weight (output, column) and weight (output, unit).
    """

    unit_weight: np.ndarray
    unit_bias: np.ndarray
    direct_weight: np.ndarray
    weight: np.ndarray
    bias: np.ndarray

    def only(self, outputs: np.ndarray) -> "_Top":
        return self._replace(
            direct_weight=self.direct_weight[outputs],
            weight=self.weight[outputs],
            bias=self.bias[outputs],
        )

    def followed_by(self, other: "_Top") -> "_Top":
        return _Top(
            unit_weight=np.concatenate([self.unit_weight, other.unit_weight]),
            unit_bias=np.concatenate([self.unit_bias, other.unit_bias]),
            direct_weight=np.concatenate([self.direct_weight, other.direct_weight]),
            weight=linalg.block_diag(self.weight, other.weight),
            bias=np.concatenate([self.bias, other.bias]),
        )


def _passes_its_input_on(weight: np.ndarray) -> bool:
    n_columns = weight.shape[-1]
    return np.array_equal(weight[:n_columns], np.eye(n_columns)[:, None, None])


def _take_apart(net: Net) -> tuple[Net, _Top]:
    """Return its trunk, and the rest."""
    trunk = net.trunk()
    last_weight = net.weights[-1][:, 0, 0]
    n_columns = last_weight.shape[1]
    unit_weight = np.empty((0, n_columns), np.float32)
    unit_bias = np.empty(0, np.float32)
    if trunk.layers and _passes_its_input_on(trunk.weights[-1]):
        n_columns = trunk.weights[-1].shape[-1]
        unit_weight = trunk.weights[-1][n_columns:, 0, 0]
        unit_bias = trunk.biases[-1][n_columns:]
        trunk = trunk.trunk()
    direct_weight, weight = np.hsplit(last_weight, [n_columns])
    return trunk, _Top(unit_weight, unit_bias, direct_weight, weight, net.biases[-1])


def _with_dense_layer(net: Net, layer: Layer, weight: np.ndarray, bias: np.ndarray) -> Net:
    """weight is (output, input)."""
    weight = np.ascontiguousarray(weight[:, None, None], np.float32)
    return Net((*net.layers, layer), (*net.weights, weight), (*net.biases, bias.astype(np.float32)))


def _put_together(trunk: Net, top: _Top) -> Net:
    net = trunk
    if top.unit_bias.size:
        # An embedding is a sum of rectified values, so the hidden layer's rectifier leaves it be.
        n_columns = trunk.n_outputs
        weight = np.concatenate([np.eye(n_columns), top.unit_weight])
        bias = np.concatenate([np.zeros(n_columns), top.unit_bias])
        net = _with_dense_layer(net, Layer(len(bias), activation="relu"), weight, bias)
    last_weight = np.column_stack([top.direct_weight, top.weight])
    return _with_dense_layer(net, Layer(len(top.bias), activation="none"), last_weight, top.bias)


def with_head(net: Net, head: Head, kept_outputs: Sequence[int] = ()) -> Net:
    """A net that gives some of net's outputs, and then the head's logits."""
    trunk, top = _take_apart(net)
    added = _Top(
        unit_weight=round_weights(head.hidden_weight),
        unit_bias=head.hidden_bias,
        direct_weight=np.zeros((len(head.bias), trunk.n_outputs), np.float32),
        weight=round_weights(head.weight),
        bias=head.bias,
    )
    return _put_together(trunk, top.only(np.array(kept_outputs, int)).followed_by(added))


def move_columns(forests: Forests, columns: np.ndarray) -> Forests:
    """The forests, reading columns[i] wherever they read column i."""
    return Forests(
        background=with_columns(forests.background, columns),
        category=tuple(with_columns(forest, columns) for forest in forests.category),
        onset=tuple(with_columns(forest, columns) for forest in forests.onset),
        offset=tuple(with_columns(forest, columns) for forest in forests.offset),
    )


def _are_equal(first: Net, second: Net) -> bool:
    if first.layers != second.layers:
        return False
    same_weights = all(map(np.array_equal, first.weights, second.weights))
    return same_weights and all(map(np.array_equal, first.biases, second.biases))


def append_outputs(base: Model, net: Net, outputs: np.ndarray) -> Model:
    """Put some of net's outputs at the end of base's rows, sharing the trunk if it is the same."""
    nets = list(base.frontend.nets)
    trunk, top = _take_apart(net)
    top = top.only(outputs)
    base_trunk, base_top = _take_apart(nets[-1])
    if _are_equal(base_trunk, trunk):
        nets.pop()
        top = base_top.followed_by(top)
    nets.append(_put_together(trunk, top))
    frontend = replace(base.frontend, nets=tuple(nets))

    # What cascades add to a row moves up, behind the new outputs.
    last_column = max(forest.feature.max() for forest in base.forests.every())
    columns = np.arange(last_column + 1)
    columns[base.frontend.n_columns :] += len(outputs)
    return replace(base, frontend=frontend, forests=move_columns(base.forests, columns))
