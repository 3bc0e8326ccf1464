"""Finding sounds in clips, and calibration."""

import numpy as np
import pytest

from aedstream.labels.energy import find_sounding, find_spans, hop_power, mark_clips
from aedstream.model.features import RelativeMelSpec
from aedstream.sources import synthesis
from aedstream.training.data.sounds import alter
from aedstream.training.fit import calibration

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


def test_false_alarms_are_shared_out_within_the_budget():
    per_hour = np.array([[100], [400]]) * np.exp(-calibration.GRID)
    log_odds = calibration.share_false_alarms(per_hour, 4)
    assert log_odds[0] < log_odds[1]
    assert np.exp(-log_odds) @ [100, 400] == pytest.approx(4, rel=0.1)


def test_clips_that_were_trimmed_by_hand_are_one_event_each():
    def clips(margin, sizes):
        return [np.pad(np.arange(size) % 90 < 20, (0, margin)) for size in sizes]

    assert all(marks.all() for marks in mark_clips(clips(3, [100, 190, 280])))
    assert not any(marks.all() for marks in mark_clips(clips(80, [100, 190, 280])))
    assert not any(marks.all() for marks in mark_clips(clips(3, [190] * 3)))
