"""The Python interface, with the built-in model."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import signal

import aedstream
from aedstream import AedstreamError, Detector, synthesis
from aedstream.stream import finished
from tests.helpers import RATE_HZ, agreement, essence, write_audio


def hear(model, samples, **options):
    detector = Detector(model, **options)
    return detector.push(samples) + detector.flush()


def room_tone(seconds, seed=0, slope=1):
    return 0.002 * synthesis.coloured_noise(
        np.random.default_rng(seed), round(seconds * RATE_HZ), slope
    )


def test_the_scene_is_found_where_it_was_put(scene_events):
    ends = finished(scene_events)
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


@settings(max_examples=15)
@given(cuts=st.lists(st.integers(0, 17 * RATE_HZ), max_size=30))
def test_events_do_not_depend_on_how_input_is_cut(model, scene, scene_events, cuts):
    detector = Detector(model)
    events = [event for block in np.split(scene, sorted(cuts)) for event in detector.push(block)]
    assert essence(events + detector.flush()) == essence(scene_events)


@pytest.mark.parametrize("block", [7, 441, 1764])
def test_nor_do_they_when_it_is_resampled(model, scene, block):
    samples = signal.resample_poly(scene[: 3 * RATE_HZ], 441, 160)
    detector = Detector(model, sample_rate_hz=44100)
    events = [
        e for at in range(0, samples.size, block) for e in detector.push(samples[at : at + block])
    ]
    assert events
    assert essence(events + detector.flush()) == essence(hear(model, samples, sample_rate_hz=44100))


def test_decided_is_the_last_sample_that_the_decision_needed(model, scene, scene_events):
    first, detector = scene_events[0], Detector(model)
    needed = round(first.decided * RATE_HZ)
    assert detector.push(scene[: needed - 1]) == []
    assert essence(detector.push(scene[needed - 1 : needed])) == essence([first])


@pytest.mark.parametrize(
    ("name", "codec", "n_channels"),
    [
        ("a.flac", "flac", 1),
        ("a.wav", "pcm_s24le", 2),
        ("a.wav", "pcm_f64le", 6),
        ("a.m4a", "alac", 2),
        ("12:30.aiff", "pcm_s16be", 1),
    ],
)
def test_a_lossless_copy_gives_identical_events(
    model, scene, scene_events, tmp_path, monkeypatch, name, codec, n_channels
):
    monkeypatch.chdir(tmp_path)
    write_audio(name, np.tile(scene[:, None], n_channels), codec=codec)
    assert essence(aedstream.detect(name, model)) == essence(finished(scene_events))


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
    model, scene, scene_events, tmp_path, name, codec, rate_hz
):
    path = write_audio(
        tmp_path / name, signal.resample_poly(scene, rate_hz, RATE_HZ), rate_hz, codec
    )
    assert agreement(scene_events, Detector(model).read(path)) >= 0.9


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
def test_a_poor_recording_gives_nearly_the_same(model, scene, scene_events, spoil):
    assert (
        agreement(scene_events, hear(model, np.round(spoil(scene) * 32768).astype(np.int16))) >= 0.9
    )


def test_integer_samples_are_scaled(model, scene, scene_events):
    assert essence(hear(model, (scene * 32768).astype(np.int16))) == essence(scene_events)


def test_sounds_at_the_very_start_and_end_are_found(model, scene):
    knock, *_, siren = finished(hear(model, scene[RATE_HZ : round(4.3 * RATE_HZ)]))
    assert (knock.label, knock.onset) == ("knock", pytest.approx(0, abs=0.03))
    assert (siren.label, siren.offset) == ("siren", pytest.approx(3.3, abs=0.05))
    assert siren.offset <= siren.decided <= 3.3


@pytest.mark.parametrize("rate_hz", [16000, 48000])
@pytest.mark.parametrize("poison", [np.nan, np.inf, 3e38])
def test_bad_samples_do_not_poison_later_audio(model, scene, scene_events, poison, rate_hz):
    samples = signal.resample_poly(scene, rate_hz, RATE_HZ)
    samples[[0, 100]] = samples[4000:4500] = poison
    assert agreement(scene_events, hear(model, samples, sample_rate_hz=rate_hz)) == 1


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
def test_noise_raises_no_event(model, change, slope):
    assert hear(model, change(room_tone(20, slope=slope))) == []


def test_a_gap_ends_open_events_and_moves_the_clock(model, scene):
    detector = Detector(model)
    detector.push(scene[: 5 * RATE_HZ])
    (end,) = detector.skip(100)
    assert (end.label, end.reason, detector.open_events) == ("siren", "gap", ())
    assert detector.push(scene[: 3 * RATE_HZ])[0].onset == pytest.approx(106, abs=0.05)


def test_classes_overlap(model):
    """The model misses some knocks under a siren, but none may cut the siren short."""
    n_knocks = 0
    for rng in map(np.random.default_rng, range(6)):
        samples, knocks = room_tone(6), synthesis.knocks(rng, 5)
        samples[RATE_HZ : 5 * RATE_HZ] += 0.03 * synthesis.siren(rng, 4, "yelp")
        samples[2 * RATE_HZ :][: knocks.size] += 0.2 * knocks
        siren, *others = finished(hear(model, samples, labels=["siren", "knock"], sensitivity=0.9))
        assert siren.label == "siren"
        for knock in others:
            assert knock.label == "knock"
            assert siren.onset < knock.onset < knock.offset < siren.offset
        n_knocks += len(others)
    assert n_knocks >= 3


def test_labels_keep_only_what_is_asked_for(model, scene, scene_events):
    assert essence(hear(model, scene, labels=["siren"])) == essence(
        e for e in scene_events if e.label == "siren"
    )


def test_a_label_can_have_its_own_sensitivity_and_merge_gap(model, scene, scene_events):
    events = hear(model, scene, sensitivity={"siren": 0.9}, merge_gap_s={"alarm": 2})
    assert len([e for e in finished(events) if e.label == "alarm"]) == 1
    eager, usual = (
        next(e for e in found if e.label == "siren") for found in (events, scene_events)
    )
    assert eager.decided < usual.decided
    assert essence(events[:2]) == essence(scene_events[:2])


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"labels": ["dog"]}, "dog_bark"),
        ({"sensitivity": 5}, "from 0 to 1"),
        ({"sensitivity": float("nan")}, "from 0 to 1"),
        ({"merge_gap_s": {"dog": 1}}, "no label 'dog'"),
        ({"sensitivity": {"smoke_alarm": 1}}, "fixed pattern"),
        ({"sample_rate_hz": 16}, "16 Hz"),
        ({"compute": "tpu"}, "auto, cpu or cuda"),
    ],
)
def test_bad_settings_name_the_remedy(model, options, words):
    with pytest.raises(AedstreamError, match=words):
        Detector(model, **options)


def test_channels_first_is_refused(model):
    with pytest.raises(AedstreamError, match="n_samples, n_channels"):
        Detector(model).push(np.zeros((2, 16000)))


def test_an_abandoned_file_leaves_the_detector_as_it_was(model, scene_file, scene_events):
    detector = Detector(model, sample_rate_hz=48000, source="hall")
    reading = detector.read(scene_file)
    next(reading)
    reading.close()
    assert (detector.sample_rate_hz, detector.source, detector.clock_s) == (48000, "hall", 0)
    assert essence(detector.read(scene_file)) == essence(scene_events)


def test_small_blocks_in_the_fused_kernel_give_what_large_ones_do(model, scene, scene_events):
    detector, sizes = (
        Detector(model),
        np.random.default_rng(0).choice([1, 160, 640, 2500, 9000], 400),
    )
    events = [event for block in np.split(scene, sizes.cumsum()) for event in detector.push(block)]
    assert essence(events + detector.flush()) == essence(scene_events)
