import json
import os
import shutil
from dataclasses import replace

import numpy as np
import pytest

from aedstream.detector.detector import finished
from aedstream.labels.label_files import read_table
from aedstream.model.file import BUILT_IN, save_model
from tests.helpers import TINY_MODEL, assert_one_line_error, run, write_audio

TINY = ("--model", TINY_MODEL)


def test_jsonl_holds_the_wire_objects_with_the_path_as_given(scene_file, scene_events):
    result = run("detect", "./scene.wav", *TINY, "--format", "jsonl", cwd=scene_file.parent)
    events = [json.loads(line) for line in result.stdout.splitlines()]
    assert [(e["phase"], e["onset"]) for e in events] == [(e.phase, e.onset) for e in scene_events]
    assert {(e["v"], e["source"], e["time"]) for e in events} == {(1, "./scene.wav", None)}
    assert result.stderr == ""


@pytest.mark.parametrize(
    ("form", "n_headings", "columns"),
    [("table", 1, (0, 2)), ("tsv", 1, (1, 3)), ("audacity", 0, (0, 2)), ("raven", 1, (4, 8))],
)
def test_each_format_lists_the_events(scene_file, scene_events, form, n_headings, columns):
    rows = [
        line.split()
        for line in run("detect", scene_file, *TINY, "--format", form).stdout.splitlines()[
            n_headings:
        ]
    ]
    assert [(float(row[columns[0]]), row[columns[1]]) for row in rows] == [
        (e.onset, e.label) for e in finished(scene_events)
    ]


def test_bad_files_get_a_line_each_and_do_not_stop_the_batch(scene_file, tmp_path):
    (tmp_path / "a.wav").touch()
    (tmp_path / "b.mp3").write_text("not audio\n" * 500)
    (tmp_path / "c.wav").write_bytes(scene_file.read_bytes()[:44])
    shutil.copy(scene_file, tmp_path / "d.wav")
    result = run("detect", tmp_path / "missing.wav", tmp_path, *TINY, "--labels", "knock,siren")
    assert result.returncode == 1
    for line, words in zip(
        result.stderr.splitlines(),
        ["No such file", "a.wav: the file is empty", "b.mp3", "c.wav"],
        strict=True,
    ):
        assert words in line
    assert result.stdout.count("d.wav") == 2


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["--labels", "dog"], "dog_bark"),
        (["--sensitivity", "2"], "from 0 to 1"),
        (["--sensitivity", "0,7"], "decimal point"),
        (["--merge-gap", "long"], "LABEL=NUMBER"),
        (["--model", "missing.aed"], "missing.aed"),
        (["--format", "xml"], "jsonl"),
    ],
)
def test_a_bad_option_is_one_line(scene_file, arguments, words):
    assert_one_line_error(run("detect", scene_file, *arguments), words)


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs a device that is always full")
@pytest.mark.parametrize("unbuffered", ["", "1"])
def test_a_full_disk_is_one_line(scene_file, unbuffered):
    env = os.environ | {"PYTHONUNBUFFERED": unbuffered}
    with open("/dev/full", "w") as full:
        result = run("detect", scene_file, stdout=full, env=env)
    assert_one_line_error(result, "the output is incomplete")


def test_a_damaged_model_is_one_line(tmp_path):
    (tmp_path / "cut.aed").write_bytes(BUILT_IN.read_bytes()[:-1])
    assert_one_line_error(run("info", tmp_path / "cut.aed"), "cut.aed", "damaged", "again")


def test_info_lists_labels_and_credits(built_in, model):
    assert ", ".join(built_in.all_labels) in run("info").stdout
    assert f"knock {model.decoder.thresholds[1]:.3f}" in run("info", TINY_MODEL).stdout
    assert "CC BY" in run("info", "--credits").stdout


@pytest.fixture
def folder(scene_file, tmp_path):
    shutil.copy(scene_file, tmp_path)
    write_audio(tmp_path / "quiet.flac", np.zeros(8000), codec="flac")
    rows = [
        "filename\tonset\toffset\tevent_label",
        "scene.wav\t1\t1.8\tKnock",
        "scene.wav\t3.5\t6.5\tsiren",
        "quiet.flac\t0\t0.2\tsiren",
    ]
    (tmp_path / "reference.tsv").write_text("\n".join(rows))
    return tmp_path


def test_evaluate_scores_a_model_and_its_exported_table_alike(folder):
    (folder / "found.tsv").write_text(run("detect", folder, *TINY, "--format", "tsv").stdout)
    direct, exported = (
        json.loads(
            run("evaluate", folder, "--format", "json", "--labels", "knock,siren", *more).stdout
        )
        for more in (TINY, ["--estimate", folder / "found.tsv"])
    )
    assert (direct["reference_events"], direct["event_f"]) == (3, pytest.approx(0.8))
    assert all(direct[key] == exported[key] for key in ("event_f", "segment_er", "segment_f"))
    assert run("evaluate", folder).stdout.splitlines()[-1].split()[:2] == ["overall", "3"]


def test_evaluate_says_how_to_score_an_optional_label(folder, model):
    save_model(replace(model, optional_labels=("knock",)), folder / "shy.aed")
    (line,) = run("evaluate", folder, "--model", folder / "shy.aed").stderr.splitlines()
    assert line.endswith("unless --labels names them: knock")


def test_evaluate_names_what_is_missing(folder):
    (folder / "quiet.flac").unlink()
    assert_one_line_error(run("evaluate", folder), "quiet.flac")
    (folder / "reference.tsv").unlink()
    assert_one_line_error(run("evaluate", folder), "reference.tsv")


@pytest.mark.parametrize("form", ["tsv", "audacity", "raven", "jsonl"])
def test_each_format_reads_back_to_the_same_events(scene_file, scene_events, tmp_path, form):
    (tmp_path / "found.txt").write_text(run("detect", scene_file, *TINY, "--format", form).stdout)
    (spans,) = read_table(tmp_path / "found.txt").values()
    assert sorted((s.onset_s, s.offset_s, s.label) for s in spans) == sorted(
        (e.onset, e.offset, e.label) for e in finished(scene_events)
    )


def test_evaluate_compares_two_label_files_with_a_collar_and_a_segment(tmp_path):
    (tmp_path / "a.txt").write_text("1\t2\towl\n")
    (tmp_path / "b.csv").write_text("Start;End;Label\n2,0;2,9;Owl\n")
    command = "evaluate", tmp_path / "a.txt", "--estimate", tmp_path / "b.csv", "--format", "json"
    strict, loose = (
        json.loads(run(*command, *more).stdout) for more in ([], ["--collar=1", "--segment=5"])
    )
    assert [(f["event_f"], f["segment_er"]) for f in (strict, loose)] == [(0, 2), (1, 0)]


def test_both_plots_are_drawn(folder):
    assert run("detect", folder / "scene.wav", "--plot", folder / "votes.svg").returncode == 0
    assert run("evaluate", folder, "--plot", folder / "scores.svg").returncode == 0
    assert all(word in (folder / "votes.svg").read_text() for word in ("onset votes", "siren"))
    assert all(word in (folder / "scores.svg").read_text() for word in ("found as", "false alarms"))


def test_the_demo_does_not_report_its_own_end_as_a_fault():
    result = run("demo", "--format", "jsonl")
    assert result.returncode == 0
    assert "listening to demo" in result.stderr
    assert "no events come" not in result.stderr
    assert all("phase" in json.loads(line) for line in result.stdout.splitlines())
