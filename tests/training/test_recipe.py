"""The parts of the built-in model's recipe that need neither its data nor its teacher."""

import numpy as np
import pytest
import torch
from scipy import signal

from aedstream.labels.dataset import BACKGROUND
from aedstream.messages.events import COMMONPLACE
from aedstream.model.features import RelativeMelSpec
from aedstream.training.data.scenes import ANY, Mixer, Scene, SceneSpec
from aedstream.training.data.sounds import Sound
from aedstream.training.data.targets import make_targets
from aedstream.training.fit.batches import Answers, Batches
from aedstream.training.fit.nets import peak_loss
from train import calibration
from train.corpus import CLASSES
from train.sound_maker import SYNTHESISED
from train.synthesis import parts


@pytest.mark.parametrize(("label", "synthesise", "_share"), SYNTHESISED)
def test_every_synthetic_sound_is_audible_and_repeatable(label, synthesise, _share):
    for seed in range(5):
        wave = synthesise(np.random.default_rng(seed))
        assert np.isfinite(wave).all(), label
        assert wave.size > 1600
        assert wave.std() > 0
    np.testing.assert_array_equal(wave, synthesise(np.random.default_rng(seed)))


def test_a_formant_is_a_two_pole_filter():
    noise = np.random.default_rng(0).normal(size=2000)
    pole = np.exp((-np.pi * 200 + 2j * np.pi * 1500) / 16000)
    denominator = np.poly([pole, pole.conjugate()]).real
    expected = signal.lfilter([denominator.sum()], denominator, noise)
    filtered = parts.through_formant(noise, np.full(noise.size, 1500.0), 200)
    np.testing.assert_allclose(filtered, expected, atol=1e-9)


def test_a_background_that_is_a_class_sounds_all_through_a_scene():
    samples = np.random.default_rng(0).integers(-9000, 9000, 16000).astype(np.int16)
    sounding = np.ones(100, bool)
    tune = Sound(samples, sounding, 5000, BACKGROUND, sustains="music")
    thud = Sound(samples, sounding, 5000, "thud")
    mixer = Mixer([tune, thud], ["music", ANY], RelativeMelSpec())
    scene = mixer.mix(np.random.default_rng(0), SceneSpec(rough=False))
    assert scene.sounding[:, 0].all()
    assert 0 < scene.sounding[:, 1].mean() < 1


def test_the_peak_loss_counts_a_false_alarm_once_however_long():
    sounding = np.zeros((800, 1), bool)
    sounding[100:200] = True
    answers = Answers.of(make_targets([Scene(None, sounding, sounding & False, None, None)], 4))

    def loss(true_steps, false_steps):
        logits = torch.full((1, 200, 1, 1), -12.0)
        logits[0, 30 : 30 + true_steps] = 12
        logits[0, 120 : 120 + false_steps] = 4
        return peak_loss(logits, answers).item()

    assert loss(3, 0) == pytest.approx(0, abs=0.001)
    assert loss(3, 3) == pytest.approx(4, abs=0.03)
    assert loss(3, 50) == pytest.approx(loss(3, 3))
    assert loss(0, 0) == pytest.approx(6, abs=0.01)


def test_false_alarms_are_spent_where_they_buy_recall():
    grid = calibration.THRESHOLDS
    recall = np.tile(1 / (1 + np.exp((grid - 4) / 1.5)), (len(CLASSES), 1))
    per_hour = np.tile(10 * np.exp(-grid), (len(CLASSES), 1))
    cheap, dear, hopeless = map(CLASSES.index, ["cough", "keyboard", "knock"])
    per_hour[cheap] /= 20
    per_hour[dear] *= 4
    per_hour[hopeless] *= 200
    thresholds = calibration.choose_thresholds(calibration.Curves(recall, 0 * recall, per_hour))
    at_threshold = np.arange(len(CLASSES)), np.searchsorted(grid, thresholds)
    has_budget = ~np.isin(CLASSES, [*COMMONPLACE, "doorbell", "footsteps", "sound"])
    assert thresholds[cheap] < thresholds[CLASSES.index("laugh")] < thresholds[dear]
    assert per_hour[at_threshold][has_budget].sum() == pytest.approx(24.5, abs=0.5)
    assert recall[at_threshold][hopeless] == pytest.approx(0.3, abs=0.01)


def batches_of_thuds():
    samples = np.random.default_rng(0).integers(-9000, 9000, 16000).astype(np.int16)
    sounds = [Sound(samples, np.ones(100, bool), 5000, label) for label in (BACKGROUND, "thud")]
    mixer = Mixer(sounds, ["knock", ANY], RelativeMelSpec())
    return Batches(mixer, SceneSpec(), 4, 0.5, warped_share=0.25, step_frames=4, seed=[0])


def test_a_warped_scene_has_sound_and_no_labels():
    batch = batches_of_thuds()[0]
    assert batch.samples.abs().amax(dim=1).min() > 0
    assert batch.answers.unsure.flatten(1).all(dim=1).tolist() == [True, False, False, False]
    assert batch.answers.recent.flatten(1).any(dim=1).tolist() == [False, True, True, True]


def test_a_resumed_run_mixes_the_same_batches():
    *_, whole = batches_of_thuds().stream(range(3), "cpu")
    (resumed,) = batches_of_thuds().stream(range(2, 3), "cpu")
    assert torch.equal(whole.frames, resumed.frames)
    assert not torch.equal(whole.frames, batches_of_thuds()[1].frames.float())
