"""The papers' presets, made small, against scikit-learn, torch and SciPy."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy import signal

from aedstream import Detector, load_model
from aedstream.detector.builder import build
from aedstream.detector.papers.decoders import XiaDecoder, YuDecoder
from aedstream.kernels.tree_tables import predict
from aedstream.labels.dataset import read_dataset
from aedstream.model.features import RelativeMelSpec
from aedstream.model.file import save_model
from aedstream.model.forests import ForestScores
from aedstream.model.frontend import FrontendSpec
from aedstream.model.papers import XiaDecoderSpec, YuDecoderSpec
from aedstream.training.data.audio import gather
from aedstream.training.papers import xia, yu
from aedstream.training.papers.belief import pretrain
from aedstream.training.papers.frames import Corpus
from aedstream.training.settings import Paper, Xia, Yu, choose_settings
from tests.helpers import essence, events_in, run, write_audio
from tests.training.clips import MAKERS, recording, score, write_clips

SMALL_XIA = {"trees": 5, "hidden": [24], "epochs": 3, "pretraining_epochs": 1}
SMALL_YU = {"trees": 8, "max_frames": 500, "random_forests": 1, "completely_random_forests": 1}
SAMPLES = recording(np.random.default_rng(1), [*MAKERS] * 2)[0][:192_000].astype(np.float32)


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return write_clips(tmp_path_factory.mktemp("clips"))


@pytest.fixture(scope="module")
def corpus(data):
    return Corpus(
        gather(read_dataset(data), RelativeMelSpec(), 0), Paper(minutes=5, snr_db=(10, 35)), 0
    )


def assert_it_streams_and_survives_its_file(model, path):
    save_model(model, path)
    pieces = Detector(path)
    events = [e for part in np.split(SAMPLES, [1, 777, 50_000, 50_001]) for e in pieces.push(part)]
    assert essence(events + pieces.flush()) == essence(events_in(model, SAMPLES)) != []
    assert score(model)["segment_f"] > 0.7


@pytest.mark.parametrize(
    ("preset", "more"),
    [("xia-bs", {}), ("xia-es", {}), ("xia-es", {"pca": 20}), ("xia-cs-g", {}), ("xia-cs-e", {})],
    ids=str,
)
def test_xia_agrees_with_scikit_learn_and_torch(corpus, tmp_path, preset, more):
    system = xia.XiaSystem(corpus, choose_settings(preset, **SMALL_XIA, **more), 0)
    model = corpus.calibrate(system.model()).model
    rows = build(model, stop_after="nets").push(SAMPLES[None])[0, 6:]
    n_context = 60 * model.frontend.context_frames
    if system.networks:
        windows = torch.from_numpy(rows[:, :n_context])
        expected = torch.cat([net(windows) for net in system.networks], 1)
        np.testing.assert_allclose(rows[:, n_context:], expected, atol=1e-3)
    at_half = replace(model, decoder=model.decoder.replace(gate=0.5))
    scores = build(at_half, start_from="forests", stop_after="forests").push(rows[None])
    background, category = (f.predict_proba(rows[:, system.acoustic]) for f in system.forests[:2])
    wins = (background[:, 1:] >= 0.5) & (category == category.max(axis=1, keepdims=True))
    np.testing.assert_allclose(scores.probability[0], category * wins, atol=1e-4)
    for index, fitted in enumerate(system.forests.onset + system.forests.offset):
        side, c = divmod(index, 2)
        expected = fitted.predict_proba(rows[wins[:, c]][:, system.localising[c]])
        cast = scores[1 + side][0, wins[:, c], c]
        np.testing.assert_allclose(cast[:, fitted.classes_], expected, atol=1e-4)
    assert_it_streams_and_survives_its_file(model, tmp_path / "a.aed")


@pytest.mark.parametrize("scan_frames", [(), (10,)])
def test_a_cascade_agrees_with_scikit_learn(corpus, monkeypatch, scan_frames):
    fitted = []
    new_forest = yu.new_forest

    def remember_forest(*arguments, **options):
        fitted.append(new_forest(*arguments, **options))
        return fitted[-1]

    monkeypatch.setattr(yu, "new_forest", remember_forest)
    settings = Yu(**SMALL_YU, max_levels=3, min_gain=-1, scan_frames=scan_frames, scan_trees=4)
    rows, answers, folds = yu.YuSystem(corpus, settings, 0).problem(1)
    cascade = yu.Cascade(rows, answers, folds, settings, 0)

    def next_forest(inputs):
        return np.mean([fitted.pop(0).predict_proba(inputs) for _ in np.unique(folds)], axis=0)

    # Leaves are stored in 16 bits, so a class vector that lies on a threshold may cross it.
    # Each level is therefore checked on the vectors that the tables gave for the one before.
    base = grown = rows = rows[::5]
    earlier = list(cascade.forest.earlier)

    def next_vectors(inputs):
        nonlocal grown
        part = earlier.pop(0)
        alone = replace(part, shifts=(0,))
        ours = np.column_stack([predict(alone, grown[:, shift:]) for shift in part.shifts])
        np.testing.assert_allclose(ours, next_forest(inputs).reshape(ours.shape), atol=1e-4)
        grown = np.column_stack([grown, ours])
        return ours

    for _ in range(2 * len(scan_frames)):
        pieces = np.stack([rows[:, at : at + 800] for at in range(0, 2401, 400)], axis=1)
        base = np.column_stack([base, next_vectors(pieces.reshape(-1, 800))])
    inputs = base
    for _ in range(2):
        inputs = np.column_stack([base, next_vectors(inputs), next_vectors(inputs)])
    expected = (next_forest(inputs) + next_forest(inputs))[:, 1] / 2
    assert not fitted
    assert not earlier
    np.testing.assert_allclose(predict(cascade.forest, rows)[:, 0], expected, atol=1e-4)


def test_the_deep_forest_resumes_and_streams(corpus, tmp_path, monkeypatch):
    system = yu.YuSystem(corpus, Yu(**SMALL_YU, scan_frames=(20,), scan_trees=4), 0)
    system.model(tmp_path / "work")
    monkeypatch.setattr(yu, "Cascade", None)
    model = corpus.calibrate(system.model(tmp_path / "work")).model
    assert_it_streams_and_survives_its_file(model, tmp_path / "a.aed")


def test_a_preset_takes_settings_and_labelled_recordings_and_runs_live(tmp_path, listen):
    rows = ["filename\tonset\toffset\tevent_label"]
    for number in range(10):
        samples, spans = recording(np.random.default_rng(number), [*MAKERS] * 3)
        path = write_audio(tmp_path / f"{number}.wav", samples)
        rows += [f"{path.name}\t{s.onset_s}\t{s.offset_s}\t{s.label}" for s in spans]
    (tmp_path / "events.tsv").write_text("\n".join(rows))
    (tmp_path / "a.toml").write_text("trees = 7\ncontext_frames = 1\nminutes = 1")
    model = tmp_path / "a.aed"
    result = run(
        "train", tmp_path, "--preset", "xia-es", "--settings", tmp_path / "a.toml", "-o", model
    )
    assert result.returncode == 0, result.stderr
    loaded = load_model(model)
    assert (loaded.forests.background.n_trees, loaded.frontend.n_columns) == (7, 180)
    assert listen("--input", path, "--model", model)[1].until(phase="end")["label"] == "Türglocke"


def test_xias_sixty_values_agree_with_scipy():
    spec = xia.features_of(Xia(follow_noise_floor=False))
    frame = SAMPLES[27_200:28_800].astype(float) + np.random.default_rng(0).normal(0, 0.05, 1600)
    window = signal.windows.hamming(480)
    *_, spectra = signal.spectrogram(
        frame, window=window, noverlap=320, nfft=512, scaling="spectrum", mode="magnitude"
    )
    size = spectra.T * window.sum()
    place = np.linspace(0, 1, 257)
    power = size**2
    parts = np.minimum(3, place * 4).astype(int)[:, None] == np.arange(4)
    bands = np.log(power @ spec.filterbank().T)
    centroid = power @ place / power.sum(axis=1)
    pieces = np.lib.stride_tricks.sliding_window_view(frame, 480)[::160]
    columns = [
        *(np.diff(bands, order, axis=0) for order in range(3)),
        np.diff(pieces > pieces.mean(axis=1, keepdims=True)).mean(axis=1),
        np.sqrt(power @ place**2 / power.sum(axis=1) - centroid**2),
        centroid,
        np.log(power @ parts),
        np.diff(size, axis=0) ** 2 @ parts / (power @ parts)[1:],
        np.log(pieces.var(axis=1)),
    ]
    expected = np.hstack([column.mean(axis=0) for column in columns])
    assert expected.size == 60
    np.testing.assert_allclose(
        build(FrontendSpec(spec), stop_after="features").push(frame[None]).ravel(),
        expected,
        atol=1e-3,
    )


def test_pretraining_learns_the_hidden_causes_of_its_input():
    torch.manual_seed(0)
    causes = torch.rand(2000, 3).round()
    layer = torch.nn.Linear(30, 8)
    pretrain(layer, causes.repeat_interleave(10, dim=1), 20, gaussian=False)
    agreement = torch.corrcoef(torch.cat([causes, layer(causes.repeat_interleave(10, dim=1))], 1).T)
    assert (agreement[:3, 3:].abs().amax(dim=1) > 0.9).all()


def decide(kind, spec, *scores):
    decoder = kind(spec, step_frames=1)
    decoder.gap_frames[:] = 3
    decisions = decoder.push(ForestScores(*(np.float32(part)[None, :, None] for part in scores)))
    return decisions[["is_end", "onset", "offset"]].tolist()[1:]


def test_xias_votes_find_the_boundaries_from_the_middle_of_an_event():
    edges = tuple(range(30))
    frames = np.arange(100) - 3
    spec = XiaDecoderSpec(
        onset_edges=edges,
        offset_edges=edges,
        thresholds=(0.9,),
        rates=(0.1,),
        intercepts=(0,),
        floors=(0.25,),
        lag_frames=3,
    )
    onset, offset = (np.eye(30)[distance.clip(0, 29)] for distance in (frames - 20, 39 - frames))
    assert decide(XiaDecoder, spec, (frames > 25) & (frames < 38), onset, offset) == [
        (True, 20, 40)
    ]


@pytest.mark.parametrize(("n_active", "expected"), [(20, []), (21, [(True, 95, 125)])])
def test_yus_decoder_marks_the_centres_of_windows_with_over_twenty_active_frames(
    n_active, expected
):
    spec = YuDecoderSpec(
        thresholds=(0.5,), intercepts=(0,), lag_frames=0, window_frames=50, min_active_frames=20
    )
    active = np.isin(np.arange(300), 100 + np.arange(n_active))
    assert decide(YuDecoder, spec, active, *np.empty((2, 300, 0))) == expected
