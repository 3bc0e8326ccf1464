"""Deleting events and ranges of time: what goes, what stays, and what cannot come back."""

import sqlite3
from contextlib import closing, nullcontext
from datetime import UTC, datetime
from itertools import islice

import numpy as np
import pytest

from aedstream import subscribe
from aedstream.deleting.events import delete_events, preview_events
from aedstream.deleting.outcome import compact
from aedstream.reports.periods import DEFAULT_NIGHT, parse_night
from aedstream.reports.report import Question, make_report
from aedstream.store import erasing, listening, scrubbing
from aedstream.store.database import connect
from aedstream.store.history import History
from aedstream.store.listening import LabelChange, StateChange
from aedstream.store.selection import Selection
from aedstream.store.writer import Writer
from tests.deleting.stock import ZERO_S, heard, places_of, put_example
from tests.helpers import PATIENCE_S, wait_for
from tests.sinks.stores import add_and_wait, column, published, running

SECRET = {"label": "zqlabel", "source": "zqsource", "run": "deadbeef"}


@pytest.fixture
def writer(tmp_path):
    with closing(Writer(tmp_path)) as opened:
        yield opened


@pytest.fixture(autouse=True)
def _prompt_daemon(monkeypatch):
    monkeypatch.setattr("aedstream.sinks.store._CHECK_S", 0.02)


def between(since_s, until_s, **fields):
    return Selection(since_s=ZERO_S + since_s, until_s=ZERO_S + until_s, **fields)


def counts(outcome):
    return outcome.n_events, outcome.n_clips, len(outcome.examples)


def listened_s(store, label, source="hall"):
    """In each of the first three hours."""
    night = parse_night(DEFAULT_NIGHT)
    question = Question(UTC, "hour", night, [label], source, ZERO_S, ZERO_S + 3 * 3600)
    return [row.listened_s for row in make_report(store, question).rows]


@pytest.mark.parametrize("has_daemon", [False, True])
def test_no_byte_of_a_deleted_event_is_left(tmp_path, has_daemon, caplog, monkeypatch):
    monkeypatch.setattr(erasing, "_EVENTS_AT_ONCE", 200)
    is_secret = np.random.default_rng(0).random(1500) < 0.2
    entries = []
    for index, secret in enumerate(is_secret):
        entries += heard(index, 10 * index, has_clip=index < 20, **(SECRET if secret else {}))
    with closing(Writer(tmp_path)) as writer:
        writer.add(entries)
    put_example(tmp_path, "not_zqlabel", f"deadbeef-{is_secret.argmax()}.wav")
    assert all(places_of(text, tmp_path) for text in SECRET.values())

    with running(tmp_path) if has_daemon else nullcontext() as daemon:
        outcome = delete_events(tmp_path, Selection(labels=("zqlabel",)))
        assert [places_of(text, tmp_path) for text in SECRET.values()] == [[], [], []]
        if daemon:
            add_and_wait(daemon, 9999)
    assert counts(outcome) == (is_secret.sum(), is_secret[:20].sum(), 1)
    assert column(tmp_path) == [*np.flatnonzero(~is_secret), *[9999] * has_daemon]
    assert len(list(tmp_path.glob("clips/*"))) == (~is_secret[:20]).sum() + has_daemon
    assert (outcome.notes, caplog.messages) == ([], [])


def test_what_may_still_hold_the_rows_is_named_and_then_cleared(tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(scrubbing, "_LOG_WAIT_S", 0.1)
    monkeypatch.setattr(scrubbing, "_MOST_BYTES_BESIDE_DAEMON", 0)
    with running(tmp_path) as daemon:
        for entry in heard(1, 0, **SECRET):
            daemon.add(*entry)
        wait_for(lambda: daemon.position == 2)
        (tmp_path / "damaged-20270101-000000-000000.sqlite").write_text("kept")
        with closing(connect(tmp_path)) as reader:
            reader.execute("BEGIN")
            reader.execute("SELECT * FROM events").fetchall()
            too_large, being_read, damaged = delete_events(tmp_path, Selection((1,))).notes
            assert places_of("zqlabel", tmp_path)
        wait_for(lambda: not places_of("zqlabel", tmp_path))
        monkeypatch.setattr(scrubbing, "_LOG_WAIT_S", PATIENCE_S)
        assert compact(tmp_path).notes == [damaged]
    assert "--compact" in too_large
    assert "reading" in being_read
    assert "damaged-" in damaged
    assert caplog.messages == []


def test_a_range_takes_all_audio_from_its_time_and_no_other(tmp_path, writer):
    onsets_s = {1: 90, 2: 99, 3: 100, 4: 199, 5: 201, 6: 203}
    for event_id, onset_s in onsets_s.items():
        writer.add(heard(event_id, onset_s))
    writer.add(heard(7, 150, source="yard"))

    def saved_at(time_s):
        return f"{datetime.fromtimestamp(ZERO_S + time_s, UTC):%Y%m%d-%H%M%S-%f}.wav"

    for name in ("9f2c-2.wav", "9f2c-3.wav", saved_at(150), saved_at(201)):
        put_example(tmp_path, "dog", name)
    kept = {put_example(tmp_path, "dog", name) for name in ("9f2c-1.wav", "9f2c-7.wav", "my.wav")}
    kept.add(put_example(tmp_path, "dog", saved_at(203)))

    selection = between(100, 200, source="hall")
    assert counts(preview_events(tmp_path, selection)) == (2, 4, 4)
    assert counts(delete_events(tmp_path, selection)) == (2, 4, 4)
    assert counts(delete_events(tmp_path, selection)) == (0, 0, 0)
    assert column(tmp_path) == [1, 2, 5, 6, 7]
    assert column(tmp_path, "SELECT id FROM events WHERE clip_name IS NOT NULL") == [1, 6, 7]
    assert len(list(tmp_path.glob("clips/*"))) == 3
    assert set(tmp_path.glob("corrections/*/*")) == kept


def test_an_example_is_found_by_its_time_after_its_event_has_expired(tmp_path, writer):
    writer.add(heard(1, 150, **SECRET) + heard(2, 300))
    put_example(tmp_path, "dog", "deadbeef-1.wav")
    kept = put_example(tmp_path, "dog", "9f2c-2.wav")
    assert writer.remove_expired(ZERO_S + 1000)
    delete_events(tmp_path, between(100, 200))
    assert list(tmp_path.glob("corrections/*/*")) == [kept]
    assert places_of("deadbeef", tmp_path) == []


def test_a_relabelled_event_goes_by_its_new_label(tmp_path, writer):
    writer.add(heard(1, 0) + heard(2, 10, label="cat") + heard(3, 20, label="cat"))
    History(tmp_path).set_verdict(1, "wrong: cat")
    History(tmp_path).set_verdict(3, "wrong: dog")
    delete_events(tmp_path, Selection(labels=("cat",)))
    assert column(tmp_path) == [2]


def test_an_open_or_queued_event_does_not_come_back(tmp_path, writer):
    start, end = heard(1, 10, **SECRET)
    writer.add([start])
    delete_events(tmp_path, Selection((1,)))
    delete_events(tmp_path, between(100, 200))
    queued_start, _ = heard(2, 199, **SECRET)
    _, end_with_later_onset = heard(2, 200.5, **SECRET)
    writer.add([end, queued_start, end_with_later_onset, *heard(3, 201), *heard(4, 203)])
    writer.checkpoint()
    assert column(tmp_path) == [3, 4]
    assert column(tmp_path, "SELECT id FROM events WHERE clip_name IS NOT NULL") == [4]
    assert len(list(tmp_path.glob("clips/*"))) == 1
    assert places_of("zqlabel", tmp_path) == []
    assert not writer.is_replaced()


def test_a_range_that_reaches_into_the_future_does_not_stop_the_recording(tmp_path):
    with running(tmp_path) as daemon:
        delete_events(tmp_path, between(0, 10**7))
        add_and_wait(daemon, 1)
    assert column(tmp_path) == [1]


@pytest.mark.parametrize("knows_labels", [True, False])
def test_deleted_time_reads_as_not_listened(tmp_path, writer, knows_labels):
    for source in ("hall", "yard"):
        writer.add([StateChange(source, "listening", ZERO_S)])
        writer.add([LabelChange(source, ["dog", "cat"], ZERO_S)] * knows_labels)
    writer.add(heard(1, 10) + heard(2, 20, label="cat"))
    delete_events(tmp_path, between(3600, 5400, source="hall"))
    delete_events(tmp_path, between(7200, 8100, labels=("cat",)))
    assert listened_s(tmp_path, "dog") == [3600, 1800, 3600]
    assert listened_s(tmp_path, "cat") == [3600, 1800, 2700]
    assert listened_s(tmp_path, "cat", "yard") == [3600, 3600, 2700]
    with closing(connect(tmp_path)) as database, database:
        listening.remove_before(database, ZERO_S + 9000)
    assert listened_s(tmp_path, "cat") == [0, 0, 1800]


def test_a_resuming_subscriber_goes_on(tmp_path):
    with running(tmp_path / "store") as daemon, published(daemon) as (endpoint, _):
        add_and_wait(daemon, 1, 2, 3)
        with subscribe(endpoint, resume=tmp_path / "place", timeout_s=PATIENCE_S) as events:
            assert [event.id for event in islice(events, 2)] == [1, 1]
        delete_events(tmp_path / "store", Selection((1, 3, 5)))
        add_and_wait(daemon, 4)
        with subscribe(endpoint, resume=tmp_path / "place", timeout_s=PATIENCE_S) as events:
            assert [event.position for event in islice(events, 2)] == [7, 8]


def test_no_name_or_link_leads_out_of_the_store(tmp_path):
    store = tmp_path / "store"
    store.mkdir()
    with closing(Writer(store)) as writer:
        writer.add(heard(1, 10) + heard(2, 20))
    outside = put_example(tmp_path, "dog", "9f2c-1.wav")
    (store / "corrections").mkdir()
    (store / "corrections" / "dog").symlink_to(outside.parent)
    with closing(sqlite3.connect(store / "events.sqlite")) as database, database:
        database.execute(
            "UPDATE events SET (clip_name, clip_bytes) = (?, ?) WHERE id = 1",
            ("../../corrections/dog/9f2c-1.wav", outside.stat().st_size),
        )
    [replaced] = column(store, "SELECT clip_name FROM events WHERE id = 2")
    (store / "clips" / replaced).write_text("mine")
    assert counts(delete_events(store, Selection())) == (2, 0, 0)
    assert outside.exists()
    assert (store / "clips" / replaced).read_text() == "mine"
