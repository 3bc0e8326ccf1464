"""Scores and embeddings over time, in Python and in score files."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import signal
from sed_scores_eval import io

import aedstream
from aedstream import AedstreamError, Curves, Detector, EmbeddingStream, ScoreStream
from aedstream.detector import scores as scores_module
from aedstream.detector.builder import build
from aedstream.detector.score_files import prepare_score_files, read_with_scores
from aedstream.sources import synthesis
from aedstream.training.teach.merge import add_templates
from tests.helpers import RATE_HZ, TINY_MODEL, as_pcm, essence, write_audio
from tests.tunes import DING_DONG, played, template_of, tune

PAPERS = [TINY_MODEL.with_name(name) for name in ("xia.aed", "yu.aed")]


def time_over(scores, label, threshold=0.5):
    """From the first row that reaches the threshold to the last."""
    is_over = scores[label] >= threshold
    return scores.onset[is_over][0], scores.offset[is_over][-1]


def pushed(stream, samples, cuts):
    return Curves.join([*map(stream.push, np.split(samples, cuts)), stream.flush()])


def assert_same(first, second):
    assert first.labels == second.labels
    for name in ("onset", "offset", "values"):
        np.testing.assert_array_equal(getattr(first, name), getattr(second, name))


def write_scores(model, file, folder):
    target = prepare_score_files([str(file)], folder)[str(file)]
    return list(read_with_scores(Detector(model), file, target))


@pytest.mark.parametrize("late_samples", [0, 250])
def test_a_class_s_score_begins_and_ends_with_its_sound(built_in, late_samples):
    rng = np.random.default_rng(0)
    siren = np.r_[np.zeros(late_samples), 0.15 * synthesis.siren(rng, 3, "yelp")]
    scores = aedstream.scores(played(rng, siren), built_in, sample_rate_hz=RATE_HZ)
    onset_s = 1 + late_samples / RATE_HZ
    assert time_over(scores, "siren") == pytest.approx((onset_s, onset_s + 3), abs=0.06)
    assert 0 <= scores.values.min() <= scores.values.max() <= 1


@pytest.mark.parametrize("path", PAPERS, ids=lambda path: path.stem)
def test_a_paper_s_score_is_centred_on_a_burst_and_not_its_lag_later(path):
    rng = np.random.default_rng(0)
    model = aedstream.load_model(path)
    samples = played(rng, np.zeros(RATE_HZ), 0.15 * synthesis.knocks(rng, 4))
    scores = aedstream.scores(samples, model, sample_rate_hz=RATE_HZ)
    score_centre_s = np.average((scores.onset + scores.offset) / 2, weights=scores["knock"])
    burst_centre_s = np.average(np.flatnonzero(np.abs(samples) > 0.01)) / RATE_HZ
    lag_s = model.decoder.lag_frames / model.features.frame_rate_hz
    assert score_centre_s == pytest.approx(burst_centre_s, abs=lag_s / 2)


@pytest.mark.parametrize("path", PAPERS, ids=lambda path: path.stem)
def test_a_paper_s_scores_are_its_probabilities_without_their_lag(path, scene):
    model = aedstream.load_model(path)
    late = build(model, stop_after="forests").push(scene[None, :160_000].astype(np.float32))
    expected = late.probability[0, model.decoder.lag_frames :]
    scores = aedstream.scores(scene, model, sample_rate_hz=RATE_HZ)
    assert model.decoder.lag_frames > 0
    assert expected.any()
    np.testing.assert_allclose(scores.values[: len(expected)], expected, atol=1e-4)


def test_patterns_and_templates_score_their_confidence_during_their_events(model):
    rng = np.random.default_rng(0)
    bell = tune(DING_DONG)
    taught = add_templates(model, [template_of(bell, "bell")])
    # The alarm is still sounding when the audio ends.
    samples = played(rng, bell, 0.15 * synthesis.smoke_alarm(rng, 12))[: -3 * RATE_HZ]
    scores = aedstream.scores(samples, taught, sample_rate_hz=RATE_HZ)
    events = {e.label: e for e in aedstream.detect(samples, taught, sample_rate_hz=RATE_HZ)}
    for label in ("bell", "smoke_alarm"):
        event = events[label]
        is_during = (scores.offset > event.onset) & (scores.onset < event.offset)
        np.testing.assert_allclose(scores[label], event.confidence * is_during, atol=1e-3)


def test_a_class_that_a_pattern_raises_too_has_the_higher_of_their_scores(built_in, scene):
    scores = aedstream.scores(scene, built_in, sample_rate_hz=RATE_HZ)
    alone = aedstream.scores(scene, replace(built_in, patterns=()), sample_rate_hz=RATE_HZ)
    assert (scores["smoke_alarm"] > alone["alarm"]).any()
    np.testing.assert_array_equal(
        scores["alarm"], np.maximum(alone["alarm"], scores["smoke_alarm"])
    )


@pytest.mark.parametrize("path", [TINY_MODEL, *PAPERS], ids=lambda path: path.stem)
@pytest.mark.parametrize(
    ("stream", "whole"), [(ScoreStream, aedstream.scores), (EmbeddingStream, aedstream.embeddings)]
)
def test_pushing_in_awkward_pieces_equals_the_whole(path, stream, whole, scene):
    mono = as_pcm(signal.resample_poly(np.tile(scene, 3), 441, 320))
    samples = np.column_stack([mono, mono])
    cuts = [0, 1, 1, 700, *np.sort(np.random.default_rng(0).integers(700, len(mono), 60))]
    expected = whole(samples, path, sample_rate_hz=22050)
    assert_same(pushed(stream(path, sample_rate_hz=22050), samples, cuts), expected)
    assert expected.offset[-1] == pytest.approx(51, abs=1e-4)
    assert expected.values.any()


def test_an_event_that_outlasts_the_held_rows_is_whole_however_it_is_cut(model, monkeypatch):
    monkeypatch.setattr(scores_module, "_LATEST_START_S", 10)
    monkeypatch.setattr(scores_module, "_LATEST_END_S", 15)
    rng = np.random.default_rng(0)
    samples = played(rng, 0.15 * synthesis.smoke_alarm(rng, 40), pause_s=20)
    scores = pushed(ScoreStream(model, sample_rate_hz=RATE_HZ), samples, range(0, 10**6, 9999))
    assert_same(scores, aedstream.scores(samples, model, sample_rate_hz=RATE_HZ))
    assert scores["smoke_alarm"][(scores.onset > 1.1) & (scores.onset < 38)].min() == 1
    assert not scores["smoke_alarm"][scores.onset > 42].any()


def test_a_class_s_rows_come_a_second_late_and_the_clock_outlasts_a_flush(model, scene):
    stream = ScoreStream(model, sample_rate_hz=RATE_HZ, labels=["knock"])
    assert stream.push(scene[:48_100]).offset[-1] == 2
    assert stream.flush().offset[-1] == 48_100 / RATE_HZ
    assert stream.push(scene).onset[0] == 48_100 / RATE_HZ


def test_embeddings_are_the_net_s_rows(model, scene, scene_file):
    embeddings = aedstream.embeddings(scene_file, model)
    rows = build(model, stop_after="nets").push(scene[None].astype(np.float32))[0]
    np.testing.assert_array_equal(embeddings.values, rows)
    np.testing.assert_allclose(embeddings.offset, 0.04 * np.arange(1, len(rows) + 1))


def test_an_array_gives_its_file_s_events(model, scene, scene_file):
    from_array = aedstream.detect(scene, model, sample_rate_hz=RATE_HZ)
    assert essence(from_array) == essence(aedstream.detect(scene_file, model)) != []


def test_samples_without_a_rate_are_refused(model, scene):
    for whole in (aedstream.detect, aedstream.scores, aedstream.embeddings):
        with pytest.raises(AedstreamError, match="give sample_rate_hz"):
            whole(scene, model)
    with pytest.raises(AedstreamError, match="give sample_rate_hz"):
        ScoreStream(model)


def test_no_samples_give_no_rows(model):
    scores = aedstream.scores([], model, sample_rate_hz=8000)
    assert scores.values.shape == (0, len(scores.labels))


@pytest.mark.parametrize("path", [TINY_MODEL, *PAPERS], ids=lambda path: path.stem)
@pytest.mark.parametrize("n_samples", [1, 640, 250_001])
def test_the_library_reads_a_score_file_from_zero_to_the_end(path, n_samples, scene, tmp_path):
    file = write_audio(tmp_path / "a.b.wav", scene[:n_samples])
    events = write_scores(path, file, tmp_path / "scores")
    table = io.read_sed_scores(tmp_path / "scores")["a.b"]
    assert table["onset"].iloc[0] == 0
    assert table["offset"].iloc[-1] == pytest.approx(n_samples / RATE_HZ, abs=1e-6)
    scores = aedstream.scores(file, path)
    assert tuple(table.columns[2:]) == scores.labels
    np.testing.assert_array_equal(table.to_numpy(np.float32)[:, 2:], scores.values)
    assert essence(events) == essence(Detector(path).read(file))


def test_the_library_reads_any_label(model, scene_file, tmp_path):
    odd = replace(model, labels=("Türglocke", '"a"\tb', "c\\d", "e, f"), patterns=())
    write_scores(odd, scene_file, tmp_path)
    headings = list(io.read_sed_scores(tmp_path / "scene.tsv").columns[2:])
    assert headings == ["Türglocke", '"a"\tb', "c/d", "e, f"]


def test_a_file_that_is_not_read_to_its_end_leaves_the_old_scores(model, scene_file, tmp_path):
    write_scores(model, scene_file, tmp_path)
    target = prepare_score_files([str(scene_file)], tmp_path)[str(scene_file)]
    before = target.read_bytes()
    detector = Detector(model, labels=["knock"])
    events = read_with_scores(detector, scene_file, target)
    next(events)
    assert list(tmp_path.iterdir()) == [target]
    events.close()
    with pytest.raises(AedstreamError):
        list(read_with_scores(detector, tmp_path / "gone.wav", target))
    assert list(tmp_path.iterdir()) == [target]
    assert target.read_bytes() == before


@pytest.mark.parametrize("other", ["b/x.wav", "a/x.flac", "a/X.wav"])
def test_files_that_would_share_a_score_file_are_refused(other, tmp_path):
    with pytest.raises(AedstreamError, match=f"a/x.wav and {other} would share"):
        prepare_score_files(["a/x.wav", other], tmp_path / "scores")
    assert not list(tmp_path.iterdir())


def test_a_label_file_is_not_overwritten(tmp_path):
    (tmp_path / "x.tsv").write_text("onset\toffset\tevent_label\n0.000\t1.500\tdog\n")
    with pytest.raises(AedstreamError, match="not a score file"):
        prepare_score_files(["x.wav"], tmp_path)
