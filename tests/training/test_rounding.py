import numpy as np

from aedstream.kernels.layers import Layer, Net
from aedstream.kernels.numba_net import NumbaNet
from train.rounding import round_with_care


def test_careful_rounding_is_closer_to_floats_than_the_nearest_steps_are():
    rng = np.random.default_rng(0)
    layers = Layer(48, (1, 2)), Layer(16, (3, 3), dilation=2), Layer(4, activation="none")
    shapes = (48, 1, 2, 1), (16, 3, 3, 48), (4, 1, 1, 16)
    # A few large weights make the steps coarse for the others.
    weights = [rng.standard_t(2 if i == 1 else 99, shape) for i, shape in enumerate(shapes)]
    biases = tuple(np.ones(shape[0], np.float32) for shape in shapes)
    net = Net(layers, tuple(weight.astype(np.float32) for weight in weights), biases)
    typical, unseen = rng.normal(size=(2, 1, 2000, 4, 1)).astype(np.float32)
    careful = round_with_care(net.in_int8(), [typical])
    exact, nearest, rounded = (
        NumbaNet(each, 4).push(unseen) for each in (net, net.in_int8(), careful)
    )
    assert np.abs(rounded - exact).mean() < 0.5 * np.abs(nearest - exact).mean()
