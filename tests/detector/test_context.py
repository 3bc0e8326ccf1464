"""The context stage, on scores and rows that are written by hand."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import signal, special

from aedstream import Detector, load_model
from aedstream.detector.builder import build
from aedstream.detector.context import NO_POWER, Context, advance_cues
from aedstream.model.context import ContextSpec
from aedstream.model.file import save_model
from aedstream.model.forests import ForestScores
from tests.helpers import essence, events_in

STEPS_PER_S = 25
KNOWN, ANY, SPEECH, MUSIC = range(4)


def with_context(model, weights):
    spec = ContextSpec(
        weights=tuple((*row, 0)[:4] for row in weights),
        class_columns=(KNOWN, SPEECH, MUSIC),
        any_sound_column=ANY,
        speech_column=SPEECH,
        music_column=MUSIC,
    )
    return replace(model, context=spec)


def weighed(model, weights, sounds, heard=(), cuts=()):
    """sounds gives the first class's probability for a second, every 4 s. Return it as weighed."""
    n_steps = 4 * STEPS_PER_S * len(sounds)
    probability = np.zeros((1, n_steps, len(model.labels)), np.float32)
    probability.reshape(len(sounds), -1, len(model.labels))[:, -50:-25] = np.reshape(
        sounds, (-1, 1, 1)
    )
    rows = np.full((1, n_steps, 4), -20, np.float32)
    rows[..., list(heard)] = 20
    stage = Context(with_context(model, (weights,)))
    blocks = zip(np.split(probability, cuts, 1), np.split(rows, cuts, 1), strict=True)
    no_votes = np.zeros((1, 0, 0, 0), np.float32)
    outputs = [stage.push(ForestScores(p.copy(), no_votes, no_votes), r) for p, r in blocks]
    after = np.concatenate([output.probability for output in outputs], axis=1)
    np.testing.assert_array_equal(after[..., 1:], probability[..., 1:])
    return after[0, :, 0].reshape(len(sounds), -1).max(axis=1)


def test_a_sure_sound_makes_the_next_likelier_and_not_itself(model):
    before, sure, after = weighed(model, (2, 0, 0), [0.6, 0.96, 0.6])
    assert (before, sure) == pytest.approx((0.6, 0.96))
    assert after > 0.88


def test_a_sound_that_was_helped_helps_no_other(model):
    helped = weighed(model, (3, 0, 0), [0.99] + [0.8] * 50)
    assert helped[1] > 0.97
    assert (np.diff(helped[1:]) < 0).all()
    assert helped[-1] == pytest.approx(0.8, abs=0.002)


@pytest.mark.parametrize(
    ("heard", "weights", "is_lowered"),
    [
        ([ANY], (0, -2, 0), True),
        ([ANY, KNOWN], (0, -2, 0), False),
        ([SPEECH, MUSIC], (0, 0, -2), True),
        ([SPEECH], (0, 0, -2), False),
        ([MUSIC], (0, 0, -2), False),
    ],
)
def test_clatter_and_television_make_a_sound_less_likely(model, heard, weights, is_lowered):
    last = weighed(model, weights, [0] * 20 + [0.9], heard)[-1]
    expected = special.expit(special.logit(0.9) - 2) if is_lowered else 0.9
    assert last == pytest.approx(expected, abs=0.01)


def through_8_khz(samples):
    return signal.resample_poly(signal.resample_poly(samples, 1, 2), 2, 1)


@pytest.mark.parametrize(
    ("change", "is_narrow"),
    [
        (through_8_khz, True),
        (lambda x: x, False),
        (lambda x: 0 * x, False),
        (lambda x: signal.lfilter(*signal.butter(3, 0.05), x), False),
        (lambda x: 0.001 * x + np.sin(2 * np.pi * 3000 * np.arange(x.size) / 16000), False),
    ],
    ids=["a camera", "as it is", "silence", "muffled", "a loud tone"],
)
def test_only_audio_that_was_sampled_at_8_khz_is_narrowband(model, scene, change, is_narrow):
    chain = build(with_context(model, ((0, 0, 0, 2),)), stop_after="context")
    outputs = dict(chain.run(change(scene)[None, : 640 * 400].astype(np.float32)))
    before, after = (outputs[name].probability[0, :, 0] for name in ("forests", "context"))
    assert (chain.stages["context"].state.rooms["narrowband"][0] > 0.7) == is_narrow
    assert (after > before + 0.01).any() == is_narrow


def test_the_same_steps_vote(model):
    floor = model.decoder.floors[0]
    assert weighed(model, (0, -9, 0), [0, 0, 0.5], [ANY])[-1] == pytest.approx(floor)
    assert weighed(model, (9, 0, 0), [1, floor / 2])[-1] == pytest.approx(floor / 2)


@pytest.mark.parametrize("cuts", [[1, 2, 3], [60, 61, 160]])
def test_output_does_not_depend_on_how_input_is_cut(model, cuts):
    arguments = model, (1, -1, -1), [0.99, 0.5, 0.7], [ANY]
    np.testing.assert_array_equal(weighed(*arguments, cuts), weighed(*arguments))


def test_clatter_is_a_one_pole_filter(model):
    rows = np.random.default_rng(0).normal(0, 3, (2, 300, 4)).astype(np.float32)
    stage = Context(with_context(model, ((0, 0, 0),)), n_streams=2)
    cues = advance_cues(stage.state, rows, np.zeros((2, 300, 1), np.float32), NO_POWER)
    likeliest = rows[..., [KNOWN, SPEECH, MUSIC]].max(axis=-1)
    unclaimed = special.expit(rows[..., ANY]) * special.expit(-likeliest)
    decay = 0.5 ** (1 / (4 * STEPS_PER_S))
    expected = signal.lfilter([1 - decay], [1, -decay], unclaimed)
    np.testing.assert_allclose(cues[:, :, 0, 1], expected, atol=1e-6)


def test_live_and_whole_audio_agree_after_saving(model, scene, scene_events, tmp_path):
    weighted = with_context(model, ((2, -6, -6),) * len(model.labels))
    save_model(weighted, tmp_path / "a.aed")
    detector = Detector(load_model(tmp_path / "a.aed"))
    live = [event for block in np.array_split(scene, 400) for event in detector.push(block)]
    whole = events_in(weighted, scene)
    assert essence(live + detector.flush()) == essence(whole)
    assert [event.confidence for event in whole] != [event.confidence for event in scene_events]


@pytest.mark.parametrize(
    "changes",
    [{"music_column": 10**6}, {"class_columns": (-1,)}, {"weights": ((0, 0, 0, 0),) * 500}],
)
def test_a_context_that_does_not_fit_its_model_is_refused(model, changes):
    with pytest.raises(ValueError, match="context"):
        replace(model, context=ContextSpec(**changes))
