"""What the built-in model hears. Retraining it should change no other test of detection."""

import numpy as np
import pytest
from scipy import signal

from aedstream import Detector
from aedstream.detector.detector import finished
from aedstream.model.file import BUILT_IN
from aedstream.sources import synthesis
from tests.helpers import RATE_HZ, agreement, essence, events_in, write_audio
from train.signals import PATTERNS
from train.synthesis import devices, music, noises

BEEPS_S = [8, 9, 10, 12, 13, 14]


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
    del found["alarm"]
    assert found == {
        "knock": pytest.approx([1], abs=0.05),
        "siren": pytest.approx([3.5], abs=0.05),
        "beep": pytest.approx(BEEPS_S, abs=0.05),
        "smoke_alarm": pytest.approx([8], abs=0.15),
    }
    assert all(e.onset < e.offset <= e.decided for e in ends)


def test_every_beep_of_the_smoke_alarm_is_within_an_alarm(expected):
    alarms = [event for event in finished(expected) if event.label == "alarm"]
    for onset_s in BEEPS_S:
        assert any(e.onset < onset_s + 0.05 and onset_s + 0.45 < e.offset for e in alarms)
    assert all(7.95 < e.onset < e.offset < 14.6 for e in alarms)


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


def labels_in(model, wave, **options):
    """A sound between two seconds of room tone."""
    samples = room_tone(wave.size / RATE_HZ + 4)
    samples[2 * RATE_HZ :][: wave.size] += 0.1 * wave / np.abs(wave).max()
    return finished(events_in(model, samples, **options))


@pytest.mark.parametrize("kind", ["wail", "yelp", "two-tone"])
@pytest.mark.parametrize("seed", range(3))
def test_every_kind_of_siren_is_a_siren(built_in, kind, seed):
    wave = synthesis.siren(np.random.default_rng(seed), 8, kind)
    assert "siren" in {event.label for event in labels_in(built_in, wave)}


@pytest.mark.parametrize(
    ("label", "make"),
    [
        ("beep", devices.beep),
        ("doorbell", devices.doorbell),
        ("music", music.music),
        ("phone_ring", devices.phone_ring),
    ],
)
def test_most_of_a_homes_devices_are_heard(built_in, label, make):
    rng = np.random.default_rng(0)
    assert sum(bool(labels_in(built_in, make(rng), labels=[label])) for _ in range(10)) >= 7


def test_a_lone_note_is_no_siren(built_in):
    rng = np.random.default_rng(0)
    assert not any(labels_in(built_in, music.note(rng), labels=["siren"]) for _ in range(20))


@pytest.mark.parametrize(
    ("label", "wave"),
    [
        ("alarm", np.sin(2 * np.pi * 3000 * synthesis.seconds(60))),
        ("siren", synthesis.siren(np.random.default_rng(0), 60, "yelp")),
        ("music", music.music(np.random.default_rng(0), 60)),
    ],
    ids=["tone", "siren", "music"],
)
def test_an_event_lasts_as_long_as_its_sound(built_in, label, wave):
    (event,) = labels_in(built_in, wave, labels=[label])
    assert (event.onset, event.offset) == pytest.approx((2, 62), abs=0.5)


def test_a_sound_without_a_name_is_reported_if_asked_for(built_in, scene):
    rasp = noises.strokes(np.random.default_rng(0))[: 2 * RATE_HZ]
    samples = np.r_[room_tone(6), scene]
    samples[2 * RATE_HZ :][: rasp.size] += 0.05 * rasp / rasp.std()
    named = finished(events_in(built_in, samples))
    ends = finished(events_in(built_in, samples, sensitivity={"sound": 0.5}))
    sounds = [event for event in ends if event.label == "sound"]
    assert essence([event for event in ends if event.label != "sound"]) == essence(named)
    assert sounds[0].onset == pytest.approx(2, abs=0.2)
    assert -26 < max(event.level_dbfs for event in sounds) < -16

    detector = Detector(built_in, labels=["sound"])
    alone = [event for piece in np.array_split(samples, 300) for event in detector.push(piece)]
    assert essence(finished(alone + detector.flush())) == essence(sounds)


@pytest.mark.parametrize("reload_s", [2.5, 3.6, 5])
def test_a_reload_leaves_a_sound_as_it_is(built_in, reload_s):
    rasp = noises.strokes(np.random.default_rng(0))[: 2 * RATE_HZ]
    samples = room_tone(7)
    samples[2 * RATE_HZ :][: rasp.size] += 0.05 * rasp / rasp.std()
    before, after = np.split(samples, [round(reload_s * RATE_HZ)])
    old, new = (Detector(built_in, labels=["sound"]) for _ in range(2))
    events = old.push(before) + new.take_over(old, before) + new.push(after) + new.flush()
    whole = events_in(built_in, samples, labels=["sound"])
    assert whole
    assert essence(events) == essence(whole)
    assert [event.level_dbfs for event in events] == [event.level_dbfs for event in whole]


def test_it_ships_with_the_recipes_warnings_and_stays_small(built_in):
    assert built_in.patterns == PATTERNS
    assert built_in.optional_labels == ("footsteps", "sound")
    assert BUILT_IN.stat().st_size < 12e6
