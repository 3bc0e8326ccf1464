"""The delete command, on a released store and on imported recordings."""

import csv
import io
import shutil
import sqlite3
from contextlib import closing

import pytest

from aedstream.store import scrubbing
from aedstream.store.guest import Guest
from tests.deleting.stock import places_of
from tests.helpers import PROJECT, TINY_MODEL, assert_one_line_error
from tests.sinks.stores import column


class Terminal(io.StringIO):
    def isatty(self):
        return True


@pytest.fixture
def store(tmp_path):
    return shutil.copytree(PROJECT / "tests" / "released" / "store", tmp_path / "store")


def contents(store):
    return {path: path.read_bytes() for path in store.rglob("*") if path.is_file()}


def test_nothing_changes_unless_it_is_chosen_and_agreed_to(run_here, store, tmp_path, monkeypatch):
    before = contents(store)
    refused = {
        "--yes": "Choose one",
        "--event 1 --since 2020-01-01 --yes": "Choose one",
        "--event 2 --yes": "no event 2",
        "--labels nock --yes": "it has knock",
        "--source hal --yes": "it has hall",
        "--taught-label thub --yes": "thud",
        "--since 2026-10-25T02:30 --timezone Europe/Paris --yes": "comes twice",
        "--since 2026-01-02 --until 2026-01-01 --yes": "before",
        "--example store/clips/1.wav --yes": "no example",
        "--example thud/../../clips/1.wav --yes": "no example",
    }
    for flags, words in refused.items():
        assert_one_line_error(run_here("delete", store, *flags.split()), words)
    assert_one_line_error(run_here("delete", "elsewhere", "--event", 1, "--yes"), "no store")
    assert not (tmp_path / "elsewhere").exists()

    listed = run_here("delete", store, "--until", "2100-01-01", "--dry-run")
    assert [line.split()[0] for line in listed.stdout.splitlines()[1:5]] == ["3", "7", "5", "1"]
    assert "would delete 4 events, 4 clips, 4 examples" in listed.stderr
    monkeypatch.setattr("sys.stdin", io.StringIO("y\n"))
    assert "add --yes" in run_here("delete", store, "--event", 1).stderr
    monkeypatch.setattr("sys.stdin", Terminal("n\ny\n"))
    assert "nothing was deleted" in run_here("delete", store, "--event", 1).stderr
    assert contents(store) == before
    assert "deleted 1 event, 1 clip, 2 examples" in run_here("delete", store, "--event", 1).stderr


def test_a_released_store_loses_what_lay_in_its_free_pages_too(run_here, store):
    with closing(sqlite3.connect(store / "events.sqlite")) as database:
        database.executescript(
            "PRAGMA secure_delete = OFF;"
            "INSERT INTO messages (body) VALUES (printf('%.20000c', 'z') || 'zqexpired');"
            "DELETE FROM messages WHERE position > 8;"
        )
    assert places_of("zqexpired", store)
    result = run_here("delete", store, "--example", "thud/cc92ebe7-1.wav", "--yes")
    assert "deleted 1 example" in result.stderr
    assert "until the next retraining" in result.stderr
    assert places_of("zqexpired", store) == []
    run_here("delete", store, "--until", "2100-01-01", "--yes")
    assert places_of("cc92ebe7", store) == places_of("knock", store) == []


def test_only_a_wholly_deleted_recording_can_be_imported_again(run_here, scene_file, tmp_path):
    shutil.copy(scene_file, "zqfile_20201129_060000.wav")
    store = tmp_path / "imported"
    utc = "--timezone", "UTC"

    def onsets_after_import(*flags):
        files = "zqfile_20201129_060000.wav", "--store", store
        assert run_here("detect", *files, "--model", TINY_MODEL, *utc, *flags).returncode == 0
        return column(store, "SELECT onset FROM events ORDER BY onset")

    def listened_s():
        report = run_here("report", store, "--format", "csv", *utc)
        return float(next(csv.DictReader(io.StringIO(report.stdout)))["listened_s"])

    onsets = onsets_after_import()
    whole_s = listened_s()
    [last] = column(store, "SELECT number FROM events ORDER BY onset DESC LIMIT 1")
    run_here("delete", store, "--event", last, "--yes")
    run_here("delete", store, "--until", "2020-11-29T06:00:05", *utc, "--yes")
    left = [onset for onset in onsets[:-1] if onset >= 5]
    assert 0 < len(left) < len(onsets) - 1
    assert onsets_after_import("--spl-offset", 90, "--start", "2020-11-29T07:00") == left
    assert listened_s() == pytest.approx(whole_s - 5)

    run_here("delete", store, "--source", "zqfile", "--yes")
    assert places_of("zqfile", store) == []
    assert list(store.glob("clips/*")) == []
    assert onsets_after_import() == onsets
    assert listened_s() == whole_s


def test_a_deleted_label_stays_deleted_and_two_ranges_make_a_whole(run_here, scene_file, tmp_path):
    shutil.copy(scene_file, "zqfile_20201129_060000.wav")
    store = tmp_path / "imported"
    flags = "--store", store, "--model", TINY_MODEL, "--start", "2020-11-29T06:00Z"
    run_here("detect", "zqfile_20201129_060000.wav", *flags)
    run_here("delete", store, "--labels", "siren", "--yes")
    assert "already there" in run_here("detect", "zqfile_20201129_060000.wav", *flags).stderr
    assert "siren" not in column(store, "SELECT label FROM events")
    assert "has been deleted" in run_here("report", store).stdout

    run_here("delete", store, "--until", "2020-11-29T06:00:05Z", "--yes")
    run_here("delete", store, "--since", "2020-11-29T06:00:05Z", "--yes")
    assert places_of("zqfile", store) == []


def test_an_interruption_leaves_no_audio_and_a_repeat_no_rows(run_here, store, monkeypatch):
    def interrupt(*_arguments, **_options):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(Guest, "remove_loose_clips", lambda _guest: None)  # as after a kill
        patch.setattr(scrubbing, "rewrite", interrupt)
        run_here("delete", store, "--labels", "knock", "--until", "2100-01-01", "--yes")
    assert sorted(path.name for path in store.glob("clips/*")) == ["1.wav", "5.wav"]
    assert "interrupted" in run_here("delete", store, "--event", 3, "--yes").stderr
    assert "interrupted" not in run_here("delete", store, "--event", 3, "--yes").stderr


def test_a_label_that_only_marks_hold_can_be_chosen(run_here, store):
    run_here("delete", store, "--taught-label", "thud", "--yes")
    run_here("delete", store, "--labels", "thud", "--until", "2100-01-01", "--yes")
    assert column(store, "SELECT number FROM events") == [3, 7]
