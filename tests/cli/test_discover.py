import shutil
from dataclasses import replace
from datetime import datetime, timedelta

import numpy as np
import pytest

from aedstream import load_model
from aedstream.labels.dataset import read_dataset
from aedstream.sinks.store import Clip
from aedstream.sources.files import read_audio
from aedstream.training.home.discover import folders
from tests.helpers import EVENT, PROJECT, RATE_HZ, assert_one_line_error, wait_for, write_audio
from tests.sinks.stores import running
from tests.training.clips import MAKERS, recording


@pytest.fixture(scope="module")
def hall(tmp_path_factory):
    """A file with six each of two sounds, and where they are."""
    samples, spans = recording(np.random.default_rng(0), [*MAKERS] * 6)
    return write_audio(tmp_path_factory.mktemp("hall") / "hall.wav", samples), spans


def rows_of(result):
    return [line.split() for line in result.stdout.splitlines()[1:]]


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_each_kind_gets_a_group_of_its_own(run_here, hall, tmp_path):
    path, truth = hall
    (tmp_path / "found.tsv").write_text(run_here("discover", path, "--format", "tsv").stdout)
    (found,) = read_dataset(tmp_path / "found.tsv")
    assert [span.onset_s for span in found.spans] == pytest.approx(
        [span.onset_s for span in truth], abs=0.2
    )
    pairs = {(span.label, true.label) for span, true in zip(found.spans, truth, strict=True)}
    assert len(pairs) == len({name for name, _ in pairs}) == 2
    assert [path.name for path in tmp_path.iterdir()] == ["found.tsv"]  # and no audio


def test_hours_are_shown_only_if_the_name_has_a_time(run_here, hall):
    shutil.copy(hall[0], "2027-01-02_23.59.45.wav")
    assert [row[4] for row in rows_of(run_here("discover", hall[0]))] == ["-", "-"]
    dated = rows_of(run_here("discover", "2027-01-02_23.59.45.wav"))
    assert [(row[1], row[4]) for row in dated] == [("6", "23-01"), ("6", "23-01")]


def test_train_takes_only_the_folders_that_were_renamed(run_here, hall, tmp_path):
    run_here("discover", hall[0], "-o", "found")
    assert_one_line_error(run_here("train", "found", "-o", "my.aed"), "rename")
    (tmp_path / "found" / "sound_01").rename(tmp_path / "found" / "kettle")
    assert run_here("train", "found", "-o", "my.aed").returncode == 0
    assert load_model(tmp_path / "my.aed").all_labels == ("kettle",)


def test_a_second_run_knows_renamed_folders_and_changes_nothing(run_here, hall, tmp_path):
    shutil.copy(hall[0], "hall.wav")
    found = tmp_path / "found"
    assert run_here("discover", ".", "-o", found).returncode == 0
    (found / "sound_01").rename(found / "kettle")
    (found / "sound_02" / "notes.md").write_text("mine")
    clips = read_dataset(found)
    assert [clip.label for clip in clips] == ["kettle"] * 6 + ["sound_02"] * 6
    for clip in clips:
        level = np.abs(read_audio(clip.path, RATE_HZ))
        assert level[: RATE_HZ // 4].max() < 0.02 < level.max()  # the room, and then the sound

    (found / "background").mkdir()
    (found / "sound_02").rename(found / "background" / "sound_02")
    before = contents(found)
    again = run_here("discover", ".", "-o", found)
    assert [row[:2] for row in rows_of(again)] == [["kettle", "6"], ["background/sound_02", "6"]]
    assert contents(found) == before

    run_here("discover", hall[0], "-o", found)
    assert before.items() < contents(found).items()
    assert {path.name for path in found.iterdir()} == {
        "kettle",
        "background",
        "sound_03",
        "sound_04",
    }


def test_an_interruption_leaves_no_folder_half_written(run_here, hall, tmp_path, monkeypatch):
    def write_and_stop(path, *_):
        path.write_bytes(b"RIFF")
        raise KeyboardInterrupt

    monkeypatch.setattr(folders, "write_clip", write_and_stop)
    assert run_here("discover", hall[0], "-o", "found").returncode == 130
    assert not list((tmp_path / "found").iterdir())


def test_a_bad_file_does_not_lose_the_rest(run_here, hall, tmp_path):
    (tmp_path / "bad.wav").write_text("no audio")
    result = run_here("discover", "bad.wav", hall[0])
    assert result.returncode == 1
    assert "bad.wav: not audio" in result.stderr
    assert [row[1] for row in rows_of(result)] == ["6", "6"]


def test_silence_has_no_groups(run_here, tmp_path):
    result = run_here("discover", write_audio(tmp_path / "a.wav", np.zeros(RATE_HZ)), "-o", "found")
    assert (result.returncode, result.stdout) == (0, "")
    assert not (tmp_path / "found").exists()


def test_a_store_gives_each_event_once_with_its_hour(run_here, hall, tmp_path):
    """Each clip's lead-in holds the sound before it, and each event has two labels."""
    path, truth = hall
    samples = read_audio(path, RATE_HZ)
    began = (datetime.now() - timedelta(days=1)).replace(hour=7, minute=0).astimezone()
    with running(tmp_path / "store") as store:
        for number, span in enumerate(truth * 2):
            first_s = max(0, span.onset_s - 4)
            piece = samples[round(first_s * RATE_HZ) : round((span.offset_s + 0.5) * RATE_HZ)]
            wav = write_audio(tmp_path / "clip.wav", piece).read_bytes()
            label = "sound" if number < len(truth) else "beep"
            time = began + timedelta(seconds=span.onset_s)
            start = replace(EVENT, id=number, label=label, onset=span.onset_s, time=time)
            store.add(start)
            end = replace(start, phase="end", offset=span.offset_s)
            store.add(end, Clip(first_s, lambda wav=wav: wav))
        wait_for(lambda: store.position == 4 * len(truth))
    for given in ("store", "store/clips"):
        rows = rows_of(run_here("discover", given))
        assert [(row[1], row[4]) for row in rows] == [("6", "07-08"), ("6", "07-08")]


def test_bad_input_gets_one_line(run_here, hall, tmp_path):
    (tmp_path / "empty").mkdir()
    shutil.copytree(PROJECT / "tests" / "released" / "store", "old")
    assert_one_line_error(run_here("discover", "empty"), "no audio")
    assert_one_line_error(run_here("discover", "missing.wav"), "missing.wav")
    assert_one_line_error(run_here("discover", "old"), "earlier format")
    assert_one_line_error(run_here("discover", hall[0], "-o", hall[0] / "x"), "cannot write")
    assert_one_line_error(run_here("discover", hall[0].parent, "-o", hall[0].parent), "--output")
