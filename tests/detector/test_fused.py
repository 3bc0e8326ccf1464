"""The fused kernel gives exactly what the stages do, for one stream and for many at once."""

from dataclasses import replace

import numpy as np
import pytest

from aedstream import Detector
from aedstream.detector import pipeline
from aedstream.detector.builder import Chain
from aedstream.detector.curves import Curves, EmbeddingTap
from aedstream.detector.detector import push_together
from tests.helpers import RATE_HZ, essence, events_in


@pytest.fixture
def calls(monkeypatch):
    """How many streams each call of the fused kernel had."""
    n_streams = []
    push_fused = pipeline.push_fused

    def spy(chains, blocks):
        n_streams.append(len(chains))
        push_fused(chains, blocks)

    monkeypatch.setattr(pipeline, "push_fused", spy)
    return n_streams


@pytest.mark.parametrize("name", ["model", "built_in"])
def test_the_fused_kernel_gives_what_the_stages_do(request, scene, calls, name):
    model = request.getfixturevalue(name)
    expected = events_in(model, scene)
    assert not calls

    detector = Detector(model)
    sizes = np.random.default_rng(0).choice([1, 160, 640, 2500, 9000], 400)
    events = [event for block in np.split(scene, sizes.cumsum()) for event in detector.push(block)]
    assert essence(events + detector.flush()) == essence(expected)
    assert 0 < len(calls) < len(sizes)


def test_streams_that_are_pushed_together_give_what_each_does_alone(model, built_in, scene, calls):
    rng = np.random.default_rng(0)
    models = [model, built_in, built_in, model, built_in]
    streams = [np.roll(scene, number * 3 * RATE_HZ) for number in range(len(models))]
    blocks = [np.split(each, np.sort(rng.integers(0, scene.size, 150))) for each in streams]
    detectors = [Detector(each) for each in models]
    found = [push_together(detectors, turn) for turn in zip(*blocks, strict=True)]
    assert max(calls) >= 3

    for number, detector in enumerate(detectors):
        events = [event for turn in found for event in turn[number]] + detector.flush()
        expected = events_in(models[number], streams[number])
        assert essence(events) == essence(expected) != []
        assert [each.level_dbfs for each in events] == [each.level_dbfs for each in expected]


def rows_and_scores(model, blocks):
    rows = []
    probabilities = []
    detector = Detector(model)
    detector.set_tap(EmbeddingTap(model, rows.append))
    detector.watch(lambda _samples, scores: probabilities.append(scores.probability[0]))
    for block in blocks:
        detector.push(block)
    detector.flush()
    return Curves.join(rows).values, np.concatenate(probabilities)


@pytest.mark.parametrize("n_nets", [1, 3])
def test_a_watcher_a_tap_and_further_nets_stay_fused(model, scene, monkeypatch, n_nets):
    net = model.frontend.nets[0]
    louder = replace(net, biases=tuple(bias + 1 for bias in net.biases))
    model = replace(model, frontend=replace(model.frontend, nets=(net, louder, net)[:n_nets]))
    samples = scene[: 4 * RATE_HZ]
    expected = rows_and_scores(model, [samples])
    monkeypatch.delattr(Chain, "run")
    found = rows_and_scores(model, np.split(samples, 64))
    for values, expected_values in zip(found, expected, strict=True):
        np.testing.assert_array_equal(values, expected_values)
