"""detect's wall-clock times, its CSV, and its imports into a store."""

import csv
import errno
import io
import json
import logging
import shutil
from datetime import UTC, datetime

import numpy as np
import pytest

from aedstream.daemon import clip_recorder
from aedstream.detector.detector import finished
from aedstream.labels.label_files import read_table
from aedstream.sources import file_decoder
from aedstream.sources.files import read_audio
from aedstream.store import clips, imports
from aedstream.store.guest import visit
from aedstream.store.history import History, Query
from aedstream.store.lock import FolderLock
from aedstream.store.writer import Writer
from tests.helpers import PROJECT, RATE_HZ, TINY_MODEL, assert_one_line_error, wait_for, write_audio
from tests.sinks.stores import add_and_wait, column, running
from tests.sources.media import encode, noise

NAME = "SM4_20201129_061500.wav"
BEGAN = datetime(2020, 11, 29, 6, 15, tzinfo=UTC).timestamp()
UTC_ZONE = ("--timezone", "UTC")


@pytest.fixture
def detect(run_here, scene_file, tmp_path):
    shutil.copy(scene_file, tmp_path / NAME)
    return lambda *arguments: run_here("detect", "--model", TINY_MODEL, *arguments)


@pytest.fixture
def store(tmp_path):
    return tmp_path / "store"


def rows_of(result):
    assert result.stdout.startswith("\ufeff")
    return list(csv.DictReader(io.StringIO(result.stdout[1:])))


def events_of(store):
    return History(store).events(Query(limit=1000)).rows[::-1]


def assert_consistent(store):
    named = column(store, "SELECT clip_name FROM events WHERE clip_name IS NOT NULL")
    assert sorted(path.name for path in store.glob("clips/*")) == sorted(named)
    counted = "SELECT hour || source || label || count FROM hours WHERE count ORDER BY 1"
    expected = (
        "SELECT CAST(time / 3600 AS INTEGER) || source || label || count(*) FROM events"
        " GROUP BY CAST(time / 3600 AS INTEGER), source, label ORDER BY 1"
    )
    assert column(store, counted) == column(store, expected)


def test_times_are_right_across_a_change_of_daylight_saving(detect):
    flags = NAME, "--start", "2026-03-29T01:59:58", "--timezone", "Europe/Paris"
    knock, siren = rows_of(detect(*flags, "--format", "csv", "--labels", "knock,siren"))
    assert (knock["date"], knock["clock"][:7], knock["time"][-6:]) == (
        "2026-03-29",
        "01:59:5",
        "+01:00",
    )
    assert (siren["clock"][:7], siren["time"][-6:]) == ("03:00:0", "+02:00")
    began = datetime(2026, 3, 29, 0, 59, 58, tzinfo=UTC)
    messages = map(json.loads, detect(*flags, "--format", "jsonl").stdout.splitlines())
    for event in [knock, siren, *messages]:
        elapsed = datetime.fromisoformat(event["time"]) - began
        assert elapsed.total_seconds() == pytest.approx(float(event["onset"]), abs=0.001)
    assert f"2026-03-29 {siren['clock']}" in detect(*flags).stdout


def test_csv_has_empty_times_for_an_undated_file_and_keeps_names_text(
    detect, tmp_path, scene_events
):
    (tmp_path / NAME).rename(tmp_path / "=é,1.wav")
    result = detect("=é,1.wav", "--format", "csv")
    rows = rows_of(result)
    assert ",".join(rows[0]) == (
        "time,date,clock,duration_s,label,confidence,level_dbfs,filename,onset,offset"
    )
    assert {(row["time"], row["filename"]) for row in rows} == {("", "./=é,1.wav")}
    ends = finished(scene_events)
    assert [float(row["level_dbfs"]) for row in rows] == [end.level_dbfs for end in ends]
    (tmp_path / "found.csv").write_text(result.stdout)
    (spans,) = read_table(tmp_path / "found.csv").values()
    assert [(span.onset_s, span.label) for span in spans] == [(e.onset, e.label) for e in ends]


def test_a_journal_gives_levels_with_todays_offset_even_if_it_held_none(detect, tmp_path):
    expected = rows_of(detect(NAME, "--format", "csv", "--spl-offset", "100"))
    assert float(expected[0]["level_db_spl"]) == pytest.approx(
        float(expected[0]["level_dbfs"]) + 100
    )
    flags = NAME, "--format", "csv", "--resume", "journal", "--spl-offset"
    detect(*flags, "90")
    assert rows_of(detect(*flags, "100")) == expected
    heading, entry = map(json.loads, (tmp_path / "journal").read_text().splitlines())
    for event in entry["events"]:
        del event["level_dbfs"], event["level_db_spl"]
    (tmp_path / "journal").write_text(f"{json.dumps(heading)}\n{json.dumps(entry)}\n")
    assert rows_of(detect(*flags, "100")) == expected


def test_an_import_holds_events_and_clips_and_is_made_once(
    detect, store, tmp_path, scene, scene_events
):
    assert "1 file imported" in detect(NAME, "--store", store, *UTC_ZONE).stderr
    events = events_of(store)
    assert [(e["source"], e["label"], e["time"], e["level_dbfs"]) for e in events] == [
        ("SM4", end.label, pytest.approx(BEGAN + end.onset, abs=1e-5), end.level_dbfs)
        for end in finished(scene_events)
    ]
    for event in events:
        clip = read_audio(clips.find(store, event), RATE_HZ)
        first, last = (round(event[key] * RATE_HZ) for key in ("onset", "offset"))
        lead = round(event["clip_start"] * RATE_HZ)
        np.testing.assert_array_equal(clip[first - lead : last - lead], scene[first:last])
    assert column(store, "SELECT ended - began FROM recordings") == [scene.size / RATE_HZ]
    assert History(store).replay(0, None, 10).events == []
    (tmp_path / NAME).rename(tmp_path / "undated.wav")
    again = detect("undated.wav", "--store", store)
    assert (again.returncode, again.stdout) == (0, "")
    assert "1 file already there" in again.stderr
    assert events_of(store) == events
    assert_consistent(store)


def test_importing_again_corrects_the_time_and_adds_or_replaces_labels(detect, store):
    detect(NAME, "--store", store, *UTC_ZONE, "--labels", "knock")
    (knock,) = events_of(store)
    moved = detect(
        NAME, "--store", store, "--labels", "knock", "--timezone", "+02:00", "--name", "a"
    )
    assert "1 file moved" in moved.stderr
    assert column(store, "SELECT began FROM recordings") == [BEGAN - 7200]
    detect(NAME, "--store", store, "--labels", "siren")
    same_knock, siren = events_of(store)
    assert (same_knock["number"], siren["source"]) == (knock["number"], "a")
    assert same_knock["time"] == pytest.approx(knock["time"] - 7200, abs=1e-5)
    redone = detect(NAME, "--store", store, "--labels", "siren", "--clips", "none")
    assert "1 file detected again" in redone.stderr
    _, new_siren = events_of(store)
    assert siren["number"] < new_siren["number"] < 2**53
    assert new_siren["clip_name"] is None
    assert_consistent(store)


def test_an_interrupted_import_leaves_nothing(detect, store, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(imports.clips, "attach", interrupt)
        assert detect(NAME, "--store", store).returncode != 0
    assert column(store, "SELECT 1 FROM events UNION SELECT 1 FROM recordings") == []
    assert_consistent(store)
    with monkeypatch.context() as patch:  # as if it were killed, with no time to tidy
        patch.setattr(imports.clips, "attach", interrupt)
        patch.setattr(imports.Guest, "remove_loose_clips", lambda _: None)
        detect(NAME, "--store", store)
    assert list(store.glob("clips/*"))
    assert "1 file imported" in detect(NAME, "--store", store).stderr
    assert_consistent(store)


def test_a_file_that_has_grown_takes_its_own_place(detect, store, tmp_path, scene, scene_events):
    write_audio(tmp_path / NAME, scene[: 3 * RATE_HZ])
    detect(NAME, "--store", store)
    write_audio(tmp_path / NAME, scene)
    assert "longer version" in detect(NAME, "--store", store).stderr
    assert len(events_of(store)) == len(finished(scene_events))
    write_audio(tmp_path / "SM4_20201129_061503.wav", noise(5))
    assert "overlaps" in detect("SM4_20201129_061503.wav", "--store", store).stderr


def test_another_recording_under_the_same_name_deletes_nothing(detect, store, tmp_path):
    detect(NAME, "--store", store)
    numbers = column(store, "SELECT number FROM events")
    write_audio(tmp_path / NAME, 0.01 * noise(20))
    assert "overlaps" in detect(NAME, "--store", store).stderr
    assert set() < set(numbers) <= set(column(store, "SELECT number FROM events"))


def test_what_was_not_heard_is_recorded(detect, store, tmp_path):
    folder = tmp_path / "yard"
    folder.mkdir()
    for hour in (1, 2):
        write_audio(folder / f"19991231 {hour}.wav", np.zeros(3 * RATE_HZ))
    holed = encode(noise(4), "matroska", "flac", retime=lambda at_s: at_s + (at_s > 2))
    (folder / "19991231 3.mkv").write_bytes(holed)
    for _ in range(2):
        assert detect(folder, "--store", store, "--time-pattern", "%Y%m%d %H").returncode == 0
        lengths = column(store, "SELECT ended - began FROM recordings WHERE source = 'yard'")
        assert lengths == pytest.approx([3, 3, 5], abs=0.01)
        silent = column(store, "SELECT ended - began FROM silences")
        assert silent == pytest.approx([3, 3, 1], abs=0.01)


def test_a_damaged_file_covers_only_what_was_read(detect, store, monkeypatch):
    decode = file_decoder._to_mono

    def first_block_alone(*arguments):
        yield next(decode(*arguments))
        raise OSError(errno.EIO, "Input/output error")

    monkeypatch.setattr(file_decoder, "_to_mono", first_block_alone)
    result = detect(NAME, "--store", store)
    assert (result.returncode, result.stderr.count("damaged after 4.1 s")) == (1, 1)
    assert column(store, "SELECT ended - began FROM recordings") == [pytest.approx(4.1, abs=0.01)]
    assert events_of(store)[0]["label"] == "knock"
    assert_consistent(store)


def test_a_line_says_when_the_store_is_past_its_default_size(detect, store):
    assert "max_mb" not in detect(NAME, "--store", store).stderr
    with visit(store) as guest, guest.transaction() as database:
        database.execute("UPDATE events SET clip_bytes = 1e9")
    assert "imports never expire" in detect(NAME, "--store", store).stderr


def test_speech_before_an_event_is_silenced_though_labels_leave_it_out(
    detect, store, scene, monkeypatch
):
    monkeypatch.setattr(clip_recorder, "_find_speech", lambda *_: [clip_recorder._Interval(0, 0.5)])
    detect(NAME, "--store", store, "--labels", "knock")
    clip = read_audio(clips.find(store, events_of(store)[0]), RATE_HZ)
    assert scene[: RATE_HZ // 2].any()
    assert not clip[: RATE_HZ // 2].any()
    np.testing.assert_array_equal(clip[RATE_HZ // 2 :], scene[RATE_HZ // 2 : clip.size])


def test_a_running_store_neither_minds_an_import_nor_deletes_it(detect, store, caplog):
    with running(store, max_mb=1) as live:
        add_and_wait(live, 1)
        assert detect(NAME, "--store", store).returncode == 0
        imported = events_of(store)[:-1]
        with visit(store) as guest:
            guest.reserve_clips(["unfinished.wav"])
            (store / "clips" / "unfinished.wav").touch()
            add_and_wait(live, 2)
            assert (store / "clips" / "unfinished.wav").exists()
        wait_for(lambda: (store / "events.sqlite-wal").stat().st_size == 0)
        add_and_wait(live, 3)
    assert [record for record in caplog.records if record.levelno > logging.INFO] == []
    assert column(store, "SELECT number FROM events WHERE recording IS NULL") == [1, 3, 5]
    writer = Writer(store)
    before = writer.n_bytes()
    with visit(store) as guest, guest.transaction():
        guest.delete_events(events_of(store)[-1:])
    assert writer.catch_up()
    assert writer.n_bytes() == before - 100
    assert before < sum(event["clip_bytes"] for event in imported)
    while writer.remove_expired(4e9) or writer.remove_oldest():
        pass
    writer.close()
    assert events_of(store) == imported != []
    assert_consistent(store)


def test_an_older_store_is_upgraded_unless_its_daemon_is_running(detect, store):
    shutil.copytree(PROJECT / "tests" / "released" / "store", store)
    lock = FolderLock(store)
    lock.claim()
    assert_one_line_error(detect(NAME, "--store", store), "older release", "restart")
    lock.release()
    assert "1 file imported" in detect(NAME, "--store", store).stderr


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["a.wav", "--store", "s"], "give --start"),
        (["missing.wav", "--store", "s"], "No such file"),
        ([NAME, "--store", "a.wav/s"], "cannot write to the store"),
        ([NAME, "--store", "s", "--clips", "dog"], "the model lacks"),
        ([NAME, "--clips", "none"], "add --store"),
        ([NAME, "a.wav", "--start", "2026-01-01"], "one recording"),
        ([NAME, "--timezone", "Paris"], "Europe/Paris"),
    ],
)
def test_a_mistake_is_one_line_and_nothing_is_detected(detect, tmp_path, arguments, words):
    shutil.copy(tmp_path / NAME, tmp_path / "a.wav")
    result = detect(*arguments)
    assert_one_line_error(result, words)
    assert result.stdout == ""
