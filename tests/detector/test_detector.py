"""The Python interface, with the tiny model."""

import threading

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import signal

import aedstream
from aedstream import AedstreamError, Detector
from aedstream.detector.detector import finished
from aedstream.sources.files import read_audio, write_clip
from tests.helpers import RATE_HZ, agreement, essence, events_in, write_audio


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
    assert essence(events + detector.flush()) == essence(
        events_in(model, samples, sample_rate_hz=44100)
    )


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


def test_integer_samples_are_scaled(model, scene, scene_events):
    assert essence(events_in(model, (scene * 32768).astype(np.int16))) == essence(scene_events)


@pytest.mark.parametrize("rate_hz", [16000, 48000])
@pytest.mark.parametrize("poison", [np.nan, np.inf, 3e38])
def test_bad_samples_do_not_poison_later_audio(model, scene, scene_events, poison, rate_hz):
    samples = signal.resample_poly(scene, rate_hz, RATE_HZ)
    samples[[0, 100]] = samples[4000:4500] = poison
    assert agreement(scene_events, events_in(model, samples, sample_rate_hz=rate_hz)) == 1


def test_a_gap_ends_open_events_and_moves_the_clock(model, scene):
    detector = Detector(model)
    detector.push(scene[: 5 * RATE_HZ])
    (end,) = detector.skip(100)
    assert (end.label, end.reason, detector.open_events) == ("siren", "gap", ())
    assert detector.push(scene[: 3 * RATE_HZ])[0].onset == pytest.approx(106, abs=0.05)


def test_labels_keep_only_what_is_asked_for(model, scene, scene_events):
    assert essence(events_in(model, scene, labels=["siren"])) == essence(
        e for e in scene_events if e.label == "siren"
    )


def test_a_label_can_have_its_own_sensitivity_and_merge_gap(model, scene, scene_events):
    events = events_in(model, scene, sensitivity={"siren": 0.9}, merge_gap_s={"alarm": 2})
    assert len([e for e in finished(events) if e.label == "alarm"]) == 1
    eager, usual = (
        next(e for e in found if e.label == "siren") for found in (events, scene_events)
    )
    assert eager.decided < usual.decided
    assert essence(events[:2]) == essence(scene_events[:2])


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"labels": ["dog"]}, "knock"),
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


def test_a_watcher_is_shown_the_stream_and_no_padding(model, scene):
    detector = Detector(model)
    shown = []
    detector.watch(lambda samples, scores: shown.append(samples[0]))
    detector.push(scene)
    detector.flush()
    np.testing.assert_array_equal(np.concatenate(shown), scene)


def test_threads_give_the_events_of_one_thread_and_end_with_the_reading(built_in, scene, tmp_path):
    path = tmp_path / "long.wav"
    write_clip(path, np.tile(scene, 6), 16000)
    samples = read_audio(path, 16000)
    detector = Detector(built_in)
    by_seconds = [event for block in np.array_split(samples, 60) for event in detector.push(block)]
    by_seconds += detector.flush()
    threads = set(threading.enumerate())

    def keys(events):
        return [(e.label, e.onset, e.offset, e.decided, e.confidence, e.level_dbfs) for e in events]

    unfinished = detector.read(path)
    next(unfinished)
    unfinished.close()
    assert set(threading.enumerate()) <= threads
    assert len(by_seconds) > 20
    assert keys(detector.hear(path)) == keys(by_seconds)
    assert keys(Detector(built_in).hear(samples)) == keys(by_seconds)


def test_a_file_that_is_interrupted_at_once_leaves_nothing_behind(model, scene_file):
    def interrupt(*_):
        raise KeyboardInterrupt

    detector = Detector(model)
    expected = [(event.label, event.onset) for event in detector.hear(scene_file)]
    detector.watch(interrupt)
    with pytest.raises(KeyboardInterrupt):
        detector.hear(scene_file)
    detector.watch(None)
    assert [(event.label, event.onset) for event in detector.hear(scene_file)] == expected
