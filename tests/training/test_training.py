"""Finding sounds in clips, and calibration."""

from dataclasses import astuple

import numpy as np
import pytest

from aedstream import Detector
from aedstream.labels.energy import find_sounding, find_spans, hop_power, mark_clips
from aedstream.labels.spans import spans_of
from aedstream.model.features import RelativeMelSpec
from aedstream.sources import synthesis
from aedstream.training.data.scenes import Scene
from aedstream.training.data.sounds import alter
from aedstream.training.fit import calibration
from aedstream.training.fit.cached_scores import CachedScores, rows_of_scenes

SPEC = RelativeMelSpec()


@pytest.mark.parametrize("speed", [0.7, 1, 1.3])
def test_labels_follow_a_sound_through_a_change_of_speed(speed):
    rng = np.random.default_rng(0)
    clip = np.pad(synthesis.siren(rng, 1, "wail"), 16000) + rng.normal(0, 0.01, 48000)
    sounding = find_sounding(clip, SPEC.hop_samples, steady=False)
    assert find_spans(sounding, 30).tolist() == [[100, 200]]
    sound = alter(rng, clip, sounding, "siren", SPEC, speed=speed)
    power = hop_power(sound.samples, SPEC.hop_samples)
    np.testing.assert_allclose(
        find_spans(sound.sounding, 30), find_spans(power > power.max() / 10, 30), atol=1
    )


def test_classes_share_one_threshold_and_a_budget_of_false_alarms():
    per_hour = np.array([[100], [400]]) * np.exp(-calibration.GRID)
    log_odds = calibration.share_false_alarms(per_hour, 4)
    assert log_odds[0] == log_odds[1]
    assert np.exp(-log_odds) @ [100, 400] == pytest.approx(4, rel=0.1)


def test_one_class_with_many_false_alarms_does_not_deafen_the_others():
    at_even_odds = np.array([20] * 5 + [2000])
    log_odds = calibration.share_false_alarms(at_even_odds[:, None] * np.exp(-calibration.GRID), 20)
    per_hour = at_even_odds * np.exp(-log_odds)
    assert per_hour == pytest.approx([2] * 5 + [10], rel=0.1)


def test_cached_scores_find_what_a_detector_does_even_at_the_very_end(model, scene, scene_events):
    # The audio stops on the hop before the last sound would be reported, so it takes the padding.
    starts = [e for e in scene_events if e.phase == "start" and e.label in model.labels]
    n_hops = round(starts[-1].decided * model.features.frame_rate_hz) - 1
    samples = scene[: n_hops * model.features.hop_samples].astype(np.float32)
    detector = Detector(model, labels=model.labels)
    events = detector.push(samples)
    last_events = detector.flush()
    assert "start" in [event.phase for event in last_events]

    unmarked = np.zeros((n_hops, len(model.labels)), bool)
    rows = rows_of_scenes(model, [Scene(samples, unmarked, unmarked, None, None)])
    (spans,) = CachedScores(model, rows).spans(model)
    found = sorted(spans.found, key=lambda span: span.onset_s)
    for ours, theirs in zip(found, spans_of(events + last_events), strict=True):
        assert astuple(ours) == pytest.approx(astuple(theirs), abs=1e-3)


def test_clips_that_were_trimmed_by_hand_are_one_event_each():
    def clips(margin, sizes):
        return [np.pad(np.arange(size) % 90 < 20, (0, margin)) for size in sizes]

    assert all(marks.all() for marks in mark_clips(clips(3, [100, 190, 280])))
    assert not any(marks.all() for marks in mark_clips(clips(80, [100, 190, 280])))
    assert not any(marks.all() for marks in mark_clips(clips(3, [190] * 3)))
