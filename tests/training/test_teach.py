"""`aedstream train` on the built-in net, and on the default design from nothing."""

import subprocess
import sys

import numpy as np
import pytest
from scipy import signal

import aedstream
from aedstream import Detector
from aedstream.detector.steps import whole_recording
from aedstream.labels.dataset import read_dataset
from aedstream.sources import synthesis
from aedstream.training.data import audio
from aedstream.training.data.audibility import check_pitch
from aedstream.training.data.negatives import Negatives, load_negatives
from aedstream.training.presets import train
from aedstream.training.settings import Teach
from aedstream.training.teach.embeddings import EmbeddingSet
from aedstream.training.teach.merge import merge
from tests.helpers import assert_one_line_error, essence, run, write_audio
from tests.training.clips import MAKERS, chime, rasp, recording, score, write_clips


def test_it_learns_two_sounds_without_torch_and_a_seed_fixes_the_model(tmp_path, scene):
    data = write_clips(tmp_path / "data")
    no_torch = "import atexit, sys; atexit.register(lambda: print('torch' in sys.modules))\n"
    no_torch += "import aedstream.__main__"
    command = [sys.executable, "-c", no_torch, "train", data, "-o", tmp_path / "a.aed"]
    report = subprocess.check_output(command, text=True).splitlines()
    assert report.pop() == "False"
    assert [row.split()[:3] for row in report[1:]] == [["Türglocke", "5", "5"], ["rasp", "5", "5"]]
    figures = score(tmp_path / "a.aed")
    assert figures["event_f"] > 0.85
    assert figures["onset_error_ms"] <= 30
    assert Detector(tmp_path / "a.aed").push(scene) == []
    assert run("train", data, "-o", tmp_path / "b.aed").returncode == 0
    assert (tmp_path / "a.aed").read_bytes() == (tmp_path / "b.aed").read_bytes()


def test_one_labelled_recording_adds_a_provisional_label_to_the_built_in_ones(tmp_path, scene_file):
    samples, spans = recording(np.random.default_rng(0), ["Türglocke"] * 4)
    write_audio(tmp_path / "hall.wav", signal.resample_poly(samples, 441, 160), 44100)
    (tmp_path / "hall.txt").write_text(
        "".join(f"{s.onset_s}\t{s.offset_s}\t{s.label}\n" for s in spans)
    )
    result = run("train", tmp_path, "-o", tmp_path / "a.aed", "--keep-built-in")
    assert "provisional" in result.stdout
    assert score(tmp_path / "a.aed", {"Türglocke": chime})["event_f"] > 0.8
    assert essence(aedstream.detect(scene_file, tmp_path / "a.aed")) == essence(
        aedstream.detect(scene_file)
    )


def test_a_taught_label_gives_the_same_events_beside_the_built_in_ones(built_in, tmp_path):
    taught = train(read_dataset(write_clips(tmp_path, {"rasp": rasp})), Teach(), tmp_path).model
    rng = np.random.default_rng(1)
    samples, _ = recording(rng, ["rasp"] * 30)
    samples += 0.02 * synthesis.coloured_noise(rng, samples.size, 0.5)
    alone, beside = (
        [(e.onset, e.offset, e.decided) for e in Detector(m, labels=["rasp"]).push(samples)]
        for m in (taught, merge(built_in, taught))
    )
    assert alone
    assert beside == alone
    with pytest.raises(aedstream.AedstreamError, match="--keep-built-in"):
        Detector(taught, labels=["knock"])


def test_corrections_silence_one_kind_and_add_another_to_a_built_in_label(
    built_in, tmp_path, scene
):
    def yelp(_rng):
        """One toy, which always sounds the same."""
        return synthesis.siren(np.random.default_rng(3), 2, "yelp")

    write_clips(tmp_path, {"not_siren": yelp, "Knock": chime})
    trained = train(read_dataset(tmp_path), Teach(), tmp_path, base=built_in).model
    assert trained.all_labels == built_in.all_labels
    assert score(built_in, {"siren": yelp})["estimated_events"] >= 6
    assert score(trained, {"siren": yelp})["estimated_events"] <= 1
    assert score(trained, {"knock": chime})["event_f"] > 0.8
    assert {"knock", "alarm"} <= {event.label for event in Detector(trained).push(scene)}


def test_fine_tuning_beside_the_built_in_labels(tmp_path, scene_file):
    flags = "--finetune", "--steps", "60", "--keep-built-in"
    result = run("train", write_clips(tmp_path / "data"), "-o", tmp_path / "a.aed", *flags)
    assert result.returncode == 0, result.stderr
    assert score(tmp_path / "a.aed")["event_f"] > 0.8
    kept = aedstream.detect(scene_file, tmp_path / "a.aed", labels=["knock", "siren"])
    assert essence(kept) == essence(aedstream.detect(scene_file, labels=["knock", "siren"]))


def test_chirps_of_50_ms_at_11_khz_need_the_scratch_preset(tmp_path):
    def chirp(rng):
        time = np.arange(1600) / 32000
        low_hz = rng.uniform(10_200, 10_800)
        return signal.chirp(time, low_hz, 0.05, low_hz + 1000) * signal.windows.tukey(1600, 0.2)

    options = {"rate_hz": 32000, "spacing_s": 0.6}
    data = write_clips(tmp_path / "data", {"chirp": chirp}, 10, **options)
    assert_one_line_error(
        run("train", data, "-o", tmp_path / "a.aed"), "11 kHz", "--preset scratch"
    )
    flags = "--preset", "scratch", "--band", "6000-15000", "--steps", "100"
    assert run("train", data, "-o", tmp_path / "a.aed", *flags).returncode == 0
    figures = score(tmp_path / "a.aed", {"chirp": chirp}, 0.02, **options)
    assert figures["event_f"] > 0.85
    assert figures["offset_error_ms"] < 20


@pytest.mark.parametrize(
    ("row", "flags", "words"),
    [
        ("1\t90\ta", [], "a.txt, line 1: 90 s is past the end"),
        ("1\t1.01\ta", [], "--preset scratch"),
        ("".join(f"1\t2\t{n}\n" for n in range(101)), [], "the limit is 100"),
        ("1\t2\ta", ["--steps", "50"], "unknown setting `steps`"),
    ],
    ids=["past the audio", "too short", "too many labels", "a stray option"],
)
def test_a_refusal_is_one_line_and_leaves_the_old_model_whole(tmp_path, scene, row, flags, words):
    write_audio(tmp_path / "a.wav", scene)
    (tmp_path / "a.txt").write_text(row)
    (tmp_path / "a.aed").write_bytes(b"old")
    assert_one_line_error(run("train", tmp_path, "-o", tmp_path / "a.aed", *flags), words)
    assert (tmp_path / "a.aed").read_bytes() == b"old"


def test_a_long_corpus_is_sampled_within_its_memory_and_keeps_rare_labels(
    built_in, tmp_path, monkeypatch
):
    monkeypatch.setattr(audio, "_MAX_SAMPLES", 3_000_000)
    samples, spans = recording(np.random.default_rng(0), ["rasp"] * 99 + ["Türglocke"])
    write_audio(tmp_path / "a.wav", samples)
    (tmp_path / "a.txt").write_text(
        "".join(f"{s.onset_s}\t{s.offset_s}\t{s.label}\n" for s in spans)
    )
    kept = audio.gather(read_dataset(tmp_path), built_in.features, 0)
    assert sum(excerpt.samples.size for excerpt in kept.excerpts) <= 3_000_000 < samples.size
    assert [len(kept.event_lengths(c)) > 0 for c in range(len(MAKERS))] == [True, True]


def test_teaching_scores_a_detectors_padding_but_does_not_fit_on_it(built_in, tmp_path):
    clips = audio.gather(read_dataset(write_clips(tmp_path, {"rasp": rasp})), built_in.features, 0)
    embeddings = EmbeddingSet(built_in, load_negatives(built_in.frontend.nets[0]), clips, 0)
    n_hops = len(embeddings.scenes[0].sounding)
    padded = whole_recording(built_in, np.zeros(n_hops * built_in.features.hop_samples))
    assert {len(scene.rows) for scene in embeddings.scenes} == {
        padded.size // built_in.step_samples
    }
    unpadded = [scene.rows[: n_hops // built_in.step_frames] for scene in embeddings.scenes]
    np.testing.assert_array_equal(embeddings.rows[embeddings.scene_part], np.concatenate(unpadded))


def test_a_class_is_no_counter_example_of_its_namesake_even_as_a_background():
    kinds = np.array(["music", "background", "background", "doorbell"])
    active = np.array([[0, 1], [0, 1], [0, 0], [1, 0]], bool)
    negatives = Negatives(np.zeros((4, 1)), kinds, active)
    for label, rows in (("Piano music", [0, 1]), ("door bell", [3]), ("kettle", [])):
        is_held = negatives.holding(negatives.akin_to(label), ["doorbell", "music"])
        assert np.flatnonzero(is_held).tolist() == rows


def test_a_steady_sound_with_faint_clicks_above_the_band_is_not_too_high(built_in, tmp_path):
    rng = np.random.default_rng(0)
    hum = signal.resample_poly(0.1 * rng.normal(size=48000), 3, 1)
    hum[::9000] += 0.05
    (tmp_path / "hum").mkdir()
    write_audio(tmp_path / "hum" / "a.wav", hum, 48000)
    assert check_pitch(read_dataset(tmp_path), ["hum"], built_in.features) is None
