"""Counts, seconds and time listened, through the command."""

import csv
import io
import json
import shutil
from contextlib import closing
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import numpy as np
import pytest

from aedstream.store.database import open_for_writing
from tests.helpers import (
    PATIENCE_S,
    PROJECT,
    STATUS,
    TINY_MODEL,
    assert_one_line_error,
    wait_for,
    write_audio,
)
from tests.sinks.stores import column, running

HOUR_S = 3600


def at(text):
    return datetime.fromisoformat(text).timestamp()


@pytest.fixture
def put(tmp_path):
    """Add a row to a table of the store in tmp_path."""

    def put_row(table, **row):
        marks = ", ".join("?" * len(row))
        with database:
            statement = f"INSERT INTO {table} ({', '.join(row)}) VALUES ({marks})"
            database.execute(statement, [*row.values()])

    with closing(open_for_writing(tmp_path, verify=False)) as database:
        database.execute("PRAGMA synchronous = OFF")
        yield put_row


@pytest.fixture
def hear(put):
    def add_event(time, seconds=1.0, label="dog_bark", source="hall", **row):
        time_s = at(time) if isinstance(time, str) else time
        put("events", time=time_s, onset=5, offset=5 + seconds, label=label, source=source, **row)

    return add_event


@pytest.fixture
def states(put):
    def add_states(source="hall", **times):
        for state, time in times.items():
            put("states", source=source, state=state.rstrip("_"), time=at(time))

    return add_states


@pytest.fixture
def report(run_here, tmp_path):
    def run(options, columns="period count seconds listened_s", store=tmp_path):
        result = run_here("report", store, "--format", "csv", "--timezone", "UTC", *options.split())
        assert result.returncode == 0, result.stderr
        assert "bouts" in result.stderr
        rows = csv.DictReader(io.StringIO(result.stdout.removeprefix("\ufeff")))
        return [" ".join(row[column] for column in columns.split()) for row in rows]

    return run


def test_nights_are_local_and_have_their_true_length_when_the_clocks_change(hear, states, report):
    states(listening="2026-10-23T12:00+02", ended="2026-10-26T01:00+01")
    hear("2026-10-23T21:59+02")
    for time in ("2026-10-24T22:00+02", "2026-10-25T02:30+02", "2026-10-25T06:59+01"):
        hear(time, 2.5)
    hear("2026-10-25T07:00+01")
    assert report("--by night --timezone Europe/Paris --until 2026-10-27") == [
        f"2026-10-23 0 0.0 {9.0 * HOUR_S}",
        f"2026-10-24 3 7.5 {10.0 * HOUR_S}",
        f"2026-10-25 0 0.0 {3.0 * HOUR_S}",
        "2026-10-26 0 0.0 0.0",
    ]


@pytest.mark.parametrize(
    ("zone", "since", "names"),
    [
        ("Europe/Paris", "2026-10-25T01:00", "01:00+02:00 02:00+02:00 02:00+01:00 03:00+01:00"),
        ("Europe/Paris", "2026-03-29T01:00", "01:00+01:00 03:00+02:00"),
        ("Asia/Kolkata", "2026-03-29T01:40", "01:00+05:30 02:00+05:30 03:00+05:30"),
        ("Australia/Lord_Howe", "2026-10-04T01:00", "01:00+10:30 02:30+11:00 03:00+11:00"),
    ],
)
def test_hours_are_those_of_the_local_clock(put, report, zone, since, names):
    options = f"--by hour --timezone {zone} --since {since} --until {since[:11]}04:00"
    assert [name[11:] for name in report(options, "period")] == names.split()


def test_sums_agree_with_a_count_second_by_second(put, hear, report):
    rng = np.random.default_rng(0)
    first_s = at("2026-05-01T00:00Z")
    starts = rng.integers(0, 20 * HOUR_S, 300)
    lengths = np.ceil(rng.lognormal(3, 2.5, 300)).clip(1, 4 * HOUR_S).astype(int)
    sounding = np.zeros(24 * HOUR_S)
    for start, length in zip(starts.tolist(), lengths.tolist(), strict=True):
        hear(first_s + start, length)
        sounding[start : start + length] += 1
    is_heard = np.zeros(24 * HOUR_S)
    for time_s in [*np.sort(rng.integers(0, 24 * HOUR_S, 60)).tolist(), 24 * HOUR_S]:
        state = rng.choice(["listening", "lost", "silent", "ended"]).item()
        put("states", source="hall", state=state, time=first_s + time_s)
        is_heard[time_s:] = state == "listening"
    put("states", source="early", state="ended", time=first_s - 1)
    columns = [
        np.bincount(starts // HOUR_S, minlength=24),
        sounding.reshape(24, -1).sum(axis=1),
        is_heard.reshape(24, -1).sum(axis=1),
    ]
    expected = [" ".join(map(str, row)) for row in zip(*columns, strict=True)]
    options = "--by hour --since 2026-05-01 --until 2026-05-02"
    assert report(options, "count seconds listened_s") == expected


def test_a_dead_microphone_is_not_hidden_by_a_working_one(hear, states, report):
    states("hall", listening="2026-05-01T00:00Z", ended="2026-05-01T10:00Z")
    states(
        "cot", listening="2026-05-01T00:00Z", lost="2026-05-01T01:00Z", ended="2026-05-01T10:00Z"
    )
    hear("2026-05-01T05:00Z")
    assert report("") == ["2026-05-01 1 1.0 3600.0"]
    assert report("--source hall") == ["2026-05-01 1 1.0 36000.0"]
    assert report("--source cot --labels Dog-Bark") == ["2026-05-01 0 0.0 3600.0"]


def test_a_label_counts_as_listened_for_only_while_it_was_on(put, states, report):
    states(listening="2026-05-01T00:00Z", ended="2026-05-01T10:00Z")
    for hour, labels in ((0, ["cough"]), (9, ["cough", "snore"])):
        time_s = at("2026-05-01T00:00Z") + hour * HOUR_S
        put("label_changes", source="hall", time=time_s, labels=json.dumps(labels))
    assert report("--labels cough,snore", "label listened_s") == ["cough 36000.0", "snore 3600.0"]
    assert report("", "label count listened_s") == [" 0 36000.0"]


def test_since_alone_shows_the_unheard_days_until_today(hear, report):
    today = datetime.now(UTC).date()
    hear(f"{today - timedelta(5)}T05:00Z")
    assert report(f"--since {today - timedelta(2)}", "listened_s")[:3] == ["0.0"] * 3


def test_corrections_are_followed(hear, report):
    for verdict in (None, "right", "wrong", "wrong: =door"):
        hear("2026-05-01T05:00Z", verdict=verdict)
    assert report("", "label count") == ["'=door 1", "dog_bark 2"]


def test_the_loudest_level_is_given_in_db_spl_too_if_it_is_known(hear, report):
    hear("2026-05-01T05:00Z", level_dbfs=-30.5)
    hear("2026-05-01T06:00Z", level_dbfs=-20.5, level_db_spl=80)
    hear("2026-05-02T05:00Z")
    assert report("", "max_level_dbfs max_level_db_spl") == ["-20.5 80.0", " "]


def test_a_released_store_is_read_and_left_as_it_is(report, tmp_path):
    store = shutil.copytree(PROJECT / "tests/released/store", tmp_path / "old")
    before = (store / "events.sqlite").read_bytes()
    assert report("", "label count listened_s", store) == ["knock 2 ", "thud 2 "]
    assert (store / "events.sqlite").read_bytes() == before


@pytest.mark.parametrize("form", ["table", "html"])
def test_people_are_told_of_bouts_and_of_unheard_time(hear, states, run_here, tmp_path, form):
    states("<i>", listening="2026-05-01T00:00Z", ended="2026-05-01T06:00Z")
    hear("2026-05-01T05:00Z", label="<b>", source="<i>", level_dbfs=-31)
    options = ["--format", form, "--timezone", "UTC", "--until", "2026-05-03"]
    text = run_here("report", tmp_path, *options).stdout
    for words in ("twenty barks", "6 h 00 min (25%)", "not listened", "-31 dBFS"):
        assert words in text
    if form == "html":
        assert "<svg" in text
        for markup in ("<b>", "<i>", "<script", "src=", "href=", "url("):
            assert markup not in text


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ("--labels dog_brak", "dog_bark"),
        ("--source attic", "hall"),
        ("--timezone Paris", "Europe/Paris"),
        ("--night 10pm", "22:00-07:00"),
        ("--since yesterday", "2027-01-31"),
        ("--since 0001-01-01", "year"),
        ("--since 2026-05-02 --until 2026-05-01", "later"),
        ("--since 2026-10-25T02:30 --timezone Europe/Paris", "twice"),
        ("--since 1900-01-01 --by hour", "less time"),
    ],
)
def test_a_bad_question_gets_one_line(hear, run_here, tmp_path, options, words):
    hear("2026-05-01T05:00Z")
    assert_one_line_error(run_here("report", tmp_path, *options.split()), words)


def test_what_is_no_store_gets_one_line(run_here, tmp_path):
    assert_one_line_error(run_here("report", tmp_path), "no store")
    (tmp_path / "events.sqlite").write_text("not a database" * 100)
    assert_one_line_error(run_here("report", tmp_path), "cannot be read")


def test_a_daemons_store_knows_of_sleep_dropped_audio_and_labels(report, tmp_path):
    first = datetime.now(UTC).replace(hour=0, minute=0, second=0, microsecond=0) - timedelta(1)

    def tell(store, seconds, dropped_s=0, state="listening"):
        for second in seconds:
            time = first + timedelta(seconds=second)
            store.status(replace(STATUS, time=time, dropped_seconds=dropped_s, state=state))

    with running(tmp_path) as store:
        store.describe({"hall": ("cough",)})
        tell(store, range(100))
        tell(store, range(100, 200), dropped_s=3)
        store.describe({"hall": ("cough", "snore")})
        tell(store, range(5000, 5050), dropped_s=3)
        tell(store, [5050], dropped_s=3, state="ended")
    assert report("--labels cough,snore", "label listened_s") == ["cough 246.0", "snore 50.0"]


def test_time_whose_events_have_expired_does_not_read_as_quiet(put, report, tmp_path):
    now = datetime.now(UTC)
    put("states", source="hall", state="listening", time=(now - timedelta(10)).timestamp())
    put("states", source="hall", state="ended", time=now.timestamp())
    with running(tmp_path, max_days=3):
        wait_for(lambda: column(tmp_path, "SELECT kept_since FROM about")[0])
    listened_s = map(float, report(f"--since {now.date() - timedelta(12)}", "listened_s"))
    assert sum(listened_s) == pytest.approx(3 * 24 * HOUR_S, abs=PATIENCE_S)


def test_dated_recordings_become_counts_for_each_night(run_here, report, scene, tmp_path):
    (tmp_path / "card").mkdir()
    write_audio(tmp_path / "card/20261129_031500.WAV", scene)
    write_audio(tmp_path / "card/20261130_230000.WAV", np.zeros_like(scene))
    flags = ["--store", "yard", "--timezone", "UTC", "--model", TINY_MODEL]
    assert run_here("detect", "card", *flags).returncode == 0
    rows = report("--by night --labels siren", "period count listened_s max_level_dbfs", "yard")
    assert rows[0].startswith("2026-11-28 1 17.0 -")
    assert rows[1:] == ["2026-11-29 0 0.0 ", "2026-11-30 0 0.0 "]
