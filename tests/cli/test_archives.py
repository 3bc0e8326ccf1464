"""Many files at once, native forests, and bench."""

import json
import os
import shutil
from dataclasses import replace

import numpy as np
import pytest
from distributed import LocalCluster
from sklearn.ensemble import RandomForestClassifier

from aedstream.backends import native_forests
from aedstream.detector.builder import STAGE_NAMES
from aedstream.kernels.tree_tables import predict
from aedstream.model.file import save_model
from aedstream.model.forests import Forests
from aedstream.training.fit.tree_layout import compile_forest
from tests.helpers import RATE_HZ, TINY_MODEL, assert_one_line_error, need, run, write_audio


@pytest.fixture
def archive(scene, tmp_path):
    (tmp_path / "in").mkdir()
    for number in range(5):
        write_audio(tmp_path / "in" / f"{number}.wav", scene[: (3 + number) * RATE_HZ])
    (tmp_path / "in" / "2b.wav").write_text("not audio")
    return tmp_path / "in"


def detect(archive, *flags):
    result = run("detect", archive, "--model", TINY_MODEL, "--format", "jsonl", *flags)
    assert_one_line_error(result, "2b.wav")
    return [json.loads(line) | {"run": ""} for line in result.stdout.splitlines()]


def test_processes_and_a_cluster_give_what_one_detector_does(archive):
    expected = detect(archive)
    assert detect(archive, "--jobs", "3") == expected != []
    with LocalCluster(n_workers=1, threads_per_worker=2, dashboard_address=None) as cluster:
        assert detect(archive, "--cluster", cluster.scheduler_address) == expected


def test_resuming_reads_only_what_is_new_or_changed(archive, scene, tmp_path):
    journal = tmp_path / "progress"
    expected = detect(archive, "--resume", journal)
    journal.write_bytes(journal.read_bytes()[:-40])
    # Wiped, but with its size and date as they were: its events can come from the journal alone.
    facts = (archive / "0.wav").stat()
    (archive / "0.wav").write_bytes(bytes(facts.st_size))
    os.utime(archive / "0.wav", ns=(facts.st_atime_ns, facts.st_mtime_ns))
    assert detect(archive, "--resume", journal) == expected
    write_audio(archive / "0.wav", 0 * scene)
    assert not any(
        event["source"].endswith("0.wav") for event in detect(archive, "--resume", journal)
    )
    assert_one_line_error(
        run("detect", archive, "--resume", archive / "1.wav"), "not a progress file"
    )


def test_native_forests_give_the_same_events(model, scene_file, tmp_path):
    need(shutil.which("gcc"), "gcc")
    c = model.labels.index("knock")
    whole = model.forests
    one = {
        name: (getattr(model.decoder, name)[c],)
        for name in ("thresholds", "rates", "intercepts", "floors")
    }
    forests = Forests(whole.background, (whole.category[c],), (whole.onset[c],), (whole.offset[c],))
    small = replace(model, labels=("knock",), forests=forests, decoder=model.decoder.replace(**one))
    path = tmp_path / "a.aed"
    save_model(small, path)
    options = {"env": os.environ | {"XDG_CACHE_HOME": str(tmp_path)}}
    command = "detect", scene_file, "--model", path, "--forests"
    assert_one_line_error(run(*command, "native", **options), "aedstream compile")
    assert run("compile", path, **options).stdout.startswith("4 libraries")
    assert run(*command, "native", **options).stdout == run(*command, "table").stdout != ""


def test_a_native_cascade_agrees_with_the_tables(tmp_path, monkeypatch):
    need(shutil.which("gcc"), "gcc")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    rows = np.random.default_rng(0).random((300, 8), np.float32)
    first, last = (
        compile_forest(
            RandomForestClassifier(3, max_depth=4).fit(rows[:, :n], rows[:, n - 1] > 0.5),
            np.arange(n),
            np.arange(2),
        )
        for n in (3, 8)
    )
    cascade = replace(last, earlier=(replace(first, shifts=(0, 1)),))
    native_forests.build(Forests(cascade, ()))
    np.testing.assert_allclose(
        native_forests.predict(cascade, rows[:, :4]), predict(cascade, rows[:, :4]), atol=1e-6
    )


def test_bench_reports_each_stage_and_delay():
    figures = json.loads(
        run("bench", "--seconds", "0.5", "--streams", "3", "--format", "json").stdout
    )
    assert list(figures["stage_us"]) == list(STAGE_NAMES)
    assert figures["step_us"] > 0
    assert 0 < figures["compute_ms"]["p50"] <= figures["compute_ms"]["p99"]
    assert (figures["block_ms"], figures["trials"][0]["streams"]) == (40, 3)


def test_a_model_without_votes_has_its_probabilities_plotted(tmp_path):
    flags = "--model", TINY_MODEL.with_stem("yu"), "--plot", tmp_path / "a.svg"
    assert run("detect", TINY_MODEL.with_name("scene.flac"), *flags).returncode == 0
    picture = (tmp_path / "a.svg").read_text()
    assert "probability" in picture
    assert "onset votes" not in picture
