"""The training path from clips to a calibrated model, on two synthetic classes."""

import numpy as np
import pytest
import torch

from aedstream import synthesis
from aedstream.detector.convolve import NumbaNet
from aedstream.detector.features import FeatureSpec
from aedstream.detector.layers import Layer
from aedstream.detector.model import Model
from aedstream.detector.pipeline import Tuning
from aedstream.detector.votes import VoteSpec
from aedstream.training import calibration
from aedstream.training.forests import fit_forests
from aedstream.training.nets import BottleneckNet, category_columns
from aedstream.training.rehearsal import Rehearsal
from aedstream.training.scenes import Mixer, SceneSpec, hear
from aedstream.training.sounds import alter, cut, find_sounding, find_spans, hop_power
from aedstream.training.targets import OFFSET_EDGES, ONSET_EDGES, make_targets

SPEC, LABELS = FeatureSpec(), ("knock", "siren")
CLEAR = SceneSpec(
    10, mean_gap_s=1.5, target_share=0.8, overlap_share=0, snr_db=(20, 30), rough=False
)


def make_mixer(rng):
    makers = {
        "knock": lambda: synthesis.knocks(rng, 3),
        "siren": lambda: synthesis.siren(rng, 1, "yelp"),
        "hiss": lambda: synthesis.coloured_noise(rng, 8000, 0),
    }
    noise = synthesis.coloured_noise(rng, 160_000, 1)
    sounds = [alter(rng, noise, np.ones(1000, bool), "background", SPEC)]
    for label in [*makers] * 8:
        clip = np.pad(makers[label](), 8000)
        sounds.append(
            alter(rng, *cut(rng, clip, find_sounding(clip, SPEC, steady=False), SPEC), label, SPEC)
        )
    return Mixer(sounds, LABELS, SPEC)


@pytest.mark.parametrize("speed", [0.7, 1, 1.3])
def test_labels_follow_a_sound_through_a_change_of_speed(speed):
    rng = np.random.default_rng(0)
    clip = np.pad(synthesis.siren(rng, 1, "wail"), 16000) + rng.normal(0, 0.01, 48000)
    sounding = find_sounding(clip, SPEC, steady=False)
    assert find_spans(sounding, 30).tolist() == [[100, 200]]
    sound = alter(rng, clip, sounding, "siren", SPEC, speed=speed)
    power = hop_power(sound.samples, SPEC.hop_samples)
    np.testing.assert_allclose(
        find_spans(sound.sounding, 30), find_spans(power > power.max() / 10, 30), atol=1
    )


def test_false_alarms_are_shared_out_within_the_budget():
    per_hour = np.array([[100], [400]]) * np.exp(-calibration.GRID)
    log_odds = calibration.share_false_alarms(per_hour, 4)
    assert log_odds[0] < log_odds[1]
    assert np.exp(-log_odds) @ [100, 400] == pytest.approx(4, rel=0.1)


def test_a_small_model_learns_and_finds_sounds_that_it_has_not_heard():
    rng = np.random.default_rng(0)
    torch.manual_seed(0)
    mixer = make_mixer(rng)
    scenes = [mixer.mix(rng, CLEAR) for _ in range(16)]
    features, targets = hear(rng, scenes, SPEC), make_targets(scenes, SPEC, 4)
    trunk = [
        Layer(32, (4, 64), (4, 1)),
        *(Layer(32, (3, 1), dilation=d, residual=True) for d in (1, 3, 6)),
    ]
    module = BottleneckNet(trunk, len(LABELS), dropout=0)
    optimiser = torch.optim.Adam(module.parameters(), 0.01)
    for _ in range(150):
        optimiser.zero_grad()
        sum(module.losses(module(torch.from_numpy(features))[1], targets).values()).backward()
        optimiser.step()

    net, columns = module.eval().export(), category_columns(len(LABELS))
    rows = NumbaNet(net, SPEC.n_bands, len(scenes)).push(features)
    np.testing.assert_allclose(
        rows[..., columns], module(torch.from_numpy(features))[1].detach(), atol=1e-3
    )
    votes = VoteSpec(
        tuple(ONSET_EDGES.tolist()), tuple(OFFSET_EDGES.tolist()), (0.7, 0.7), (0.4, 0.4), (0, 0)
    )
    model = Model(LABELS, SPEC, net, fit_forests(rows, targets, columns), votes)
    strangers = make_mixer(rng)
    rehearsal = Rehearsal(model, (strangers.mix(rng, CLEAR) for _ in range(15)))
    figures = rehearsal.score(model, Tuning()).figures()
    assert figures["event_f"] > 0.75
    assert figures["onset_error_ms"] <= 40
