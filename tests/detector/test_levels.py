"""Each event's level: that of its loudest 125 ms, and of no sound beside it."""

import numpy as np
import pytest

from aedstream import AedstreamError, Detector
from aedstream.detector.detector import finished
from aedstream.detector.levels import LevelMeter
from aedstream.detector.unclaimed import Decision
from aedstream.messages import wire
from aedstream.model.features import RelativeMelSpec
from tests.helpers import RATE_HZ, events_in

HOP = 160


def levels(samples, onset, offset, block_frames=4):
    """Of the start and the end of one event."""
    decisions = [
        Decision("dog", False, onset, onset, onset + 20, 0.9),
        Decision("dog", True, onset, offset, max(onset + 20, offset + 36), 0.9),
    ]
    meter = LevelMeter(RelativeMelSpec())
    found = []
    for first in range(0, samples.size // HOP, block_frames):
        now = first + block_frames
        meter.push(samples[first * HOP : now * HOP].astype(np.float32))
        found += [meter.measure(each) for each in decisions if first < each.decided <= now]
    return found


def tone(gains):
    """A gain for each frame."""
    return np.sin(2 * np.pi * 1000 * np.arange(gains.size * HOP) / RATE_HZ) * gains.repeat(HOP)


@pytest.mark.parametrize("block_frames", [4, 28, 9000])
def test_a_long_sounds_level_is_that_of_its_loudest_moment(block_frames):
    gains = np.full(9000, 0.01)
    gains[:90] = 1
    gains[300:330] = 0.1
    gains[8820:] = 1
    assert levels(tone(gains) + 0.2, 100, 8800, block_frames) == [-43.0, -23.0]


def test_a_click_is_averaged_over_the_meters_window():
    samples = np.zeros(100 * HOP)
    samples[50 * HOP : 51 * HOP] = np.resize([0.5, -0.5], HOP)
    assert levels(samples, 51, 52) == [round(10 * np.log10(0.25 * 10 / 125), 1)] * 2
    assert levels(samples, 10, 20) == [-120, -120]


def test_samples_that_are_not_numbers_do_not_spoil_a_level():
    samples = tone(np.full(200, 0.1))
    samples[[60 * HOP, 70 * HOP, 80 * HOP]] = np.nan, np.inf, 1e30
    assert levels(samples, 50, 150) == [-23.0, -23.0]


def test_levels_agree_with_a_sliding_window_over_the_samples(model, scene, scene_events):
    samples = scene.astype(float)
    assert len(scene_events) > 4
    for event in finished(scene_events):
        last_s = max(event.offset, event.onset + 0.125)
        sound = samples[round((event.onset - 0.03) * RATE_HZ) : round(last_s * RATE_HZ)]
        windows = np.lib.stride_tricks.sliding_window_view(sound, RATE_HZ // 8)[::16]
        assert event.level_dbfs == pytest.approx(10 * np.log10(windows.var(axis=1).max()), abs=0.3)


def test_a_caller_may_reuse_its_array(model, scene, scene_events):
    detector = Detector(model)
    buffer = np.empty(800, np.float32)
    events = []
    for block in scene[: scene.size // 800 * 800].reshape(-1, 800):
        buffer[:] = block
        events += detector.push(buffer)
    expected = [event.level_dbfs for event in scene_events]
    assert [event.level_dbfs for event in events + detector.flush()] == expected


def test_an_offset_gives_db_spl_too(model, scene, scene_events):
    assert "level_db_spl" not in wire.as_plain(scene_events[0])
    for event in events_in(model, scene, spl_offset_db=104.5):
        assert wire.as_plain(event)["level_db_spl"] == pytest.approx(event.level_dbfs + 104.5)
    with pytest.raises(AedstreamError, match="SPL offset"):
        Detector(model, spl_offset_db=float("nan"))


@pytest.mark.parametrize("has_same_design", [True, False])
def test_an_open_event_keeps_its_peak_under_a_new_model(has_same_design):
    old = LevelMeter(RelativeMelSpec())
    old.push(tone(np.full(100, 0.1)).astype(np.float32))
    old.measure(Decision("dog", False, 10, 10, 30, 0.9))
    new = LevelMeter(RelativeMelSpec())
    if has_same_design:
        new.take_over(old, {"dog"})
    else:
        new.inherit(old, ["dog"])
    new.push(tone(np.full(100, 0.01)).astype(np.float32))
    assert new.measure(Decision("dog", True, 10, 100, 100, 0.9)) == -23.0
