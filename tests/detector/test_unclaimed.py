"""The label `sound`: which sounds it keeps, when it says so, and how loud they were."""

import numpy as np
import pytest

from aedstream.detector.levels import LevelMeter
from aedstream.detector.unclaimed import Decision, UnclaimedSounds
from aedstream.model.features import RelativeMelSpec

HOP = 160


def event(label, onset, offset, delay=20):
    start = Decision(label, False, onset, onset, onset + delay, 0.9)
    return [start, Decision(label, True, onset, offset, max(onset + delay, offset + 36), 0.9)]


def passed(model, decisions, samples=None, block_frames=4):
    samples = np.zeros(2000 * HOP, np.float32) if samples is None else samples
    unclaimed = UnclaimedSounds(model)
    decisions = sorted(decisions, key=lambda decision: decision.decided)
    out = []
    for first in range(0, samples.size // HOP, block_frames):
        now = first + block_frames
        made = [decision for decision in decisions if first < decision.decided <= now]
        out += unclaimed.push(samples[first * HOP : now * HOP], made, now)
    return out + unclaimed.flush(samples[:0], [])


@pytest.mark.parametrize(
    ("other", "is_kept"),
    [
        ([], True),
        (event("knock", 20, 60), True),
        (event("knock", 140, 160), True),
        (event("knock", 100, 120, delay=8), False),
        (event("knock", 100, 120, delay=72), False),
        (event("siren", 0, 900), False),
    ],
)
def test_a_sound_is_kept_unless_another_event_overlaps_it(model, other, is_kept):
    out = passed(model, event("sound", 100, 120) + other)
    assert [decision for decision in out if decision.label != "sound"] == other
    sounds = [(d.is_end, d.onset, d.decided) for d in out if d.label == "sound"]
    assert sounds == ([(False, 100, 220), (True, 100, 220)] if is_kept else [])


def test_a_sound_ends_where_talk_begins(model):
    out = passed(model, event("sound", 100, 600) + event("speech", 300, 400))
    start, end = [decision for decision in out if decision.label == "sound"]
    assert (start.is_end, start.decided) == (False, 220)
    assert (end.is_end, end.onset, end.offset, end.decided) == (True, 100, 300, 320)


def test_a_flat_battery_hides_no_sounds(built_in):
    out = passed(built_in, event("low_battery", 0, 1500) + event("sound", 500, 520))
    assert [decision.label for decision in out].count("sound") == 2


def test_a_sound_in_the_last_moment_is_not_lost(model):
    out = passed(model, event("sound", 1940, 1950))
    assert [(d.is_end, d.onset) for d in out] == [(False, 1940), (True, 1940)]


@pytest.mark.parametrize("block_frames", [4, 28, 2000])
def test_a_long_sounds_level_is_that_of_its_loudest_moment(model, block_frames):
    tone = np.sin(2 * np.pi * 1000 * np.arange(2000 * HOP) / 16000).astype(np.float32)
    gain = np.full(2000, 0.01)
    gain[300:330] = 0.1
    gain[1820:] = 1
    samples = tone * gain.repeat(HOP) + 0.2
    start, end = passed(model, event("sound", 100, 1800), samples, block_frames)
    assert (start.level_dbfs, end.level_dbfs) == (-43.0, -23.0)


def test_a_click_is_averaged_over_the_meters_window():
    samples = np.zeros(100 * HOP, np.float32)
    samples[50 * HOP : 51 * HOP] = np.resize([0.5, -0.5], HOP)
    meter = LevelMeter(RelativeMelSpec())
    for piece in np.array_split(samples, 37):
        meter.push(piece)
    assert meter.peak_dbfs(50, 51) == pytest.approx(10 * np.log10(0.25 * 10 / 125), abs=0.3)
    assert meter.peak_dbfs(0, 50) == -120
