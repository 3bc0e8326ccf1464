"""The numba executor against torch."""

import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from aedstream import AedstreamError, Detector
from aedstream.backends import Backends
from aedstream.backends.torch_net import Convolutions, TorchNet
from aedstream.detector.builder import build
from aedstream.detector.pipeline import Pipeline
from aedstream.kernels.layers import Layer, Net, frames_per_step, round_weights
from aedstream.kernels.numba_net import NumbaNet
from tests.helpers import TINY_MODEL, agreement


@st.composite
def nets(draw):
    n_bands = bands = draw(st.integers(1, 12))
    layers, channels = [], 2
    for _ in range(draw(st.integers(0, 3))):
        if layers and draw(st.booleans()):
            layer = Layer(
                channels, (3, 3), dilation=draw(st.integers(1, 9)), pad_bands=1, residual=True
            )
        else:
            kernel = draw(st.integers(2, 4)), draw(st.integers(1, min(3, bands)))
            stride = draw(st.integers(1, 2)), draw(st.integers(1, 2))
            layer = Layer(
                draw(st.integers(1, 40)),
                kernel,
                stride,
                activation=draw(st.sampled_from(["relu", "sigmoid", "none"])),
            )
        layers.append(layer)
        bands, channels = layer.bands_out(bands), layer.channels
    layers.append(
        Layer(draw(st.integers(1, 130)), (draw(st.integers(1, 7)), bands), activation="none")
    )
    torch.manual_seed(0)
    module = Convolutions(layers, 2, batch_norm=True)
    frames = torch.randn(2, 45 * frames_per_step(layers), n_bands, 2)
    module(frames + 1)  # gives the batch norms something to fold
    weights, biases = zip(*(stage.folded() for stage in module.stages), strict=True)
    return (
        Net(tuple(layers), weights, biases),
        frames.numpy(),
        module.eval()(frames).detach().numpy(),
    )


@given(nets(), st.lists(st.integers(1, 44), max_size=5, unique=True))
def test_any_net_agrees_with_torch_however_its_input_is_cut(case, cuts):
    net, frames, expected = case
    pieces = np.split(frames, frames_per_step(net.layers) * np.array(sorted(cuts), int), axis=1)
    executor = NumbaNet(net, frames.shape[2], n_streams=2)
    whole = executor.push(frames)
    np.testing.assert_allclose(whole, expected, atol=1e-4)
    executor.reset()
    np.testing.assert_array_equal(
        np.concatenate([executor.push(piece) for piece in pieces], axis=1), whole
    )
    in_torch = TorchNet(net, "cpu")
    np.testing.assert_allclose(
        np.concatenate([in_torch.push(piece) for piece in pieces], axis=1), whole, atol=1e-4
    )


def test_the_built_in_net_agrees_with_torch(built_in, scene):
    frames = build(built_in, stop_after="features").push(scene[None])
    expected = TorchNet(built_in.frontend.nets[0], "cpu").push(frames)
    np.testing.assert_allclose(
        NumbaNet(built_in.frontend.nets[0], built_in.features.n_bands).push(frames),
        expected,
        atol=1e-3,
    )


def test_the_torch_path_makes_the_same_decisions(model, scene):
    numba, in_torch = (
        Pipeline(model, backends=Backends(nets)).push(scene[None])
        for nets in (None, partial(TorchNet, device="cpu"))
    )
    keys = ["label", "is_end", "onset", "decided"]
    assert numba.size
    assert numba[keys].tolist() == in_torch[keys].tolist()


def test_weights_packed_in_half_the_memory_give_the_same_outputs(built_in, scene):
    net, frames = (
        built_in.frontend.nets[0],
        build(built_in, stop_after="features").push(scene[None]),
    )
    rounded = Net(net.layers, tuple(map(round_weights, net.weights)), net.biases)
    executor = NumbaNet(rounded, built_in.features.n_bands)
    singly = [executor.push(step) for step in np.split(frames, frames.shape[1] // 4, axis=1)]
    executor.reset()
    np.testing.assert_array_equal(np.concatenate(singly, axis=1), executor.push(frames))
    np.testing.assert_allclose(
        np.concatenate(singly, axis=1), TorchNet(rounded, "cpu").push(frames), atol=1e-3
    )


def test_threads_that_share_a_torch_net_are_batched_and_stay_apart(model, scene):
    net = model.frontend.nets[0]
    streams = [
        build(model, stop_after="features").push(np.roll(scene, 9000 * n)[None]) for n in range(6)
    ]

    executors, sizes, rows = [TorchNet(net, "cpu") for _ in streams], [], []
    batcher = executors[0].batcher
    with (
        ThreadPoolExecutor(6) as threads,
        batcher._module.register_forward_pre_hook(lambda _, inputs: sizes.append(len(inputs[0]))),
    ):
        for parts in zip(*(np.split(frames, 5, axis=1) for frames in streams), strict=True):
            with batcher._lock:  # as if it were busy
                pushed = threads.map(TorchNet.push, executors, parts)
                while len(batcher._waiting) < 6:
                    time.sleep(0.001)
            rows.append(np.concatenate(list(pushed)))
    expected = NumbaNet(net, 64, 6).push(np.concatenate(streams))
    np.testing.assert_allclose(np.concatenate(rows, axis=1), expected, atol=1e-3)
    assert sizes == [6] * 5


def test_streams_in_one_batch_are_independent(model, scene):
    streams = np.stack([scene, np.roll(scene, 30000)])
    together = Pipeline(model, n_streams=2).push(streams)
    keys = ["label", "is_end", "onset", "decided", "confidence"]
    for index, stream in enumerate(streams):
        alone = Pipeline(model).push(stream[None])
        assert together[together["stream"] == index][keys].tolist() == alone[keys].tolist()


def test_cuda_finds_the_same_events_or_says_why_not(model, scene, scene_events):
    if torch.cuda.is_available():
        detector = Detector(model, compute="cuda")
        assert agreement(scene_events, detector.push(scene) + detector.flush()) == 1
    else:
        with pytest.raises(AedstreamError, match="--compute cpu"):
            Detector(model, compute="cuda")


def test_a_processor_without_wide_vectors_finds_the_same_events(scene_file, scene_events, tmp_path):
    code = "import sys, aedstream; print(*sorted(e.label for e in aedstream.detect(*sys.argv[1:])))"
    env = os.environ | {"NUMBA_CPU_NAME": "generic", "NUMBA_CACHE_DIR": str(tmp_path)}
    labels = subprocess.check_output(
        [sys.executable, "-c", code, scene_file, TINY_MODEL], env=env, text=True
    ).split()
    assert labels == sorted(event.label for event in scene_events if event.phase == "end")
