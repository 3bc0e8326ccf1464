"""What the built-in model hears. Retraining it should change no other test of detection."""

import numpy as np
import pytest
from scipy import signal

from aedstream import Detector
from aedstream.detector.detector import finished
from aedstream.sources import synthesis
from tests.helpers import RATE_HZ, agreement, events_in, write_audio


@pytest.fixture(scope="module")
def expected(built_in, scene):
    return events_in(built_in, scene)


def room_tone(seconds, seed=0, slope=1):
    return 0.002 * synthesis.coloured_noise(
        np.random.default_rng(seed), round(seconds * RATE_HZ), slope
    )


def test_the_scene_is_found_where_it_was_put(expected):
    ends = finished(expected)
    found = {
        label: [e.onset for e in ends if e.label == label] for label in {e.label for e in ends}
    }
    assert found == {
        "knock": pytest.approx([1], abs=0.05),
        "siren": pytest.approx([3.5], abs=0.05),
        "alarm": pytest.approx([8, 9, 10, 12, 13, 14], abs=0.05),
        "smoke_alarm": pytest.approx([8], abs=0.15),
    }
    assert all(e.onset < e.offset <= e.decided for e in ends)


@pytest.mark.parametrize(
    ("name", "codec", "rate_hz"),
    [
        ("a.wav", "pcm_s16le", 44100),
        ("a.wav", "pcm_s32le", 96000),
        ("a.mp3", "libmp3lame", 44100),
        ("a.m4a", "aac", 48000),
        ("a.webm", "libopus", 48000),
    ],
)
def test_another_rate_or_codec_gives_nearly_the_same(
    built_in, scene, expected, tmp_path, name, codec, rate_hz
):
    path = write_audio(
        tmp_path / name, signal.resample_poly(scene, rate_hz, RATE_HZ), rate_hz, codec
    )
    assert agreement(expected, Detector(built_in).read(path)) >= 0.9


@pytest.mark.parametrize(
    "spoil",
    [
        lambda x: x + 0.3,
        lambda x: x * 10 ** (-15 / 20),
        lambda x: np.column_stack([0 * x, x]),
        lambda x: np.column_stack([x, -x]),
    ],
    ids=["DC offset", "15 dB less", "dead channel", "inverted channel"],
)
def test_a_poor_recording_gives_nearly_the_same(built_in, scene, expected, spoil):
    assert (
        agreement(expected, events_in(built_in, np.round(spoil(scene) * 32768).astype(np.int16)))
        >= 0.9
    )


@pytest.mark.parametrize("slope", [0, 1, 2])
@pytest.mark.parametrize(
    "change",
    [
        lambda x: x,
        lambda x: 0 * x,
        lambda x: np.clip(2000 * x, -1, 1),
        lambda x: x * np.repeat([1, 10, 0.5, 5], x.size // 4),
        lambda x: x * np.repeat([0, 1, 0, 1], x.size // 4),
        lambda x: x * np.interp(np.arange(x.size) / RATE_HZ, [5, 7], [1, 30]),
    ],
    ids=["steady", "silence", "clipping", "gain changes", "muting", "a fan starts"],
)
def test_noise_raises_no_event(built_in, change, slope):
    assert events_in(built_in, change(room_tone(20, slope=slope))) == []


def test_classes_overlap(built_in):
    """The model misses some knocks under a siren, but none may cut the siren short."""
    n_knocks = 0
    for rng in map(np.random.default_rng, range(6)):
        samples, knocks = room_tone(6), synthesis.knocks(rng, 5)
        samples[RATE_HZ : 5 * RATE_HZ] += 0.03 * synthesis.siren(rng, 4, "yelp")
        samples[2 * RATE_HZ :][: knocks.size] += 0.2 * knocks
        siren, *others = finished(
            events_in(built_in, samples, labels=["siren", "knock"], sensitivity=0.9)
        )
        assert siren.label == "siren"
        for knock in others:
            assert knock.label == "knock"
            assert siren.onset < knock.onset < knock.offset < siren.offset
        n_knocks += len(others)
    assert n_knocks >= 3


def test_sounds_at_the_very_start_and_end_are_found(built_in, scene):
    knock, *_, siren = finished(events_in(built_in, scene[RATE_HZ : round(4.3 * RATE_HZ)]))
    assert (knock.label, knock.onset) == ("knock", pytest.approx(0, abs=0.03))
    assert (siren.label, siren.offset) == ("siren", pytest.approx(3.3, abs=0.05))
    assert siren.offset <= siren.decided <= 3.3
