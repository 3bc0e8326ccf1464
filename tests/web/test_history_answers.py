"""What the History view is told, without a browser or a daemon."""

import csv
import io
import re
from collections import Counter
from contextlib import closing
from dataclasses import replace
from datetime import datetime
from zoneinfo import ZoneInfo

import numpy as np
import pytest
import soundfile

from aedstream.errors import AedstreamError
from aedstream.reports.ranges import bounds_of
from aedstream.reports.spelling import respelled
from aedstream.store.clips import Clip
from aedstream.store.counted import CountedEvents
from aedstream.store.history import History, Query
from aedstream.store.writer import Entry, Writer
from aedstream.web.bodies import VerdictBody
from aedstream.web.history import exports, view
from aedstream.web.history.choices import read_choices
from aedstream.web.history.marks import ModelLabels, mark
from tests.helpers import EVENT
from tests.web.stocking import stock

PARIS = ZoneInfo("Europe/Paris")


def in_paris(text):
    return datetime.fromisoformat(f"2026-10-{text}").replace(tzinfo=PARIS).timestamp()


@pytest.mark.parametrize(
    ("name", "now", "since", "until"),
    [
        ("tonight", "25T03:00", "24T22:00", "25T07:00"),
        ("tonight", "25T09:00", "25T22:00", "26T07:00"),
        ("tonight", "25T23:00", "25T22:00", "26T07:00"),
        ("last-night", "25T03:00", "23T22:00", "24T07:00"),
        ("last-night", "25T06:00", "24T22:00", "25T07:00"),
        ("last-night", "25T09:00", "24T22:00", "25T07:00"),
        ("last-night", "25T23:00", "24T22:00", "25T07:00"),
        ("today", "25T23:00", "25T00:00", "26T00:00"),
        ("week", "26T03:00", "20T00:00", "27T00:00"),
        ("24-hours", "25T09:20", "24T10:00", "25T10:00"),
    ],
)
def test_a_named_range_is_what_a_person_means_even_as_the_clocks_go_back(name, now, since, until):
    assert bounds_of(name, in_paris(now), PARIS) == (in_paris(since), in_paris(until))


def test_a_report_by_night_cuts_no_night_at_midnight(tmp_path):
    stock(tmp_path, [(in_paris(time), "cough", "hall") for time in ("20T03:00", "27T03:00")])
    days = {"range": "custom", "since": "2026-10-20", "until": "2026-10-27", "zone": PARIS.key}
    store = tmp_path / "store"
    html = exports.report_html(store, choose(store, **days, by="night"))
    nights = re.findall(r"<tr><td>2026-10-(\d+)<td>(\d+)", html)
    assert nights == [(str(day), "1" if day == 26 else "0") for day in range(20, 27)]


def test_a_label_is_found_however_it_is_written():
    known = {"smoke_alarm", "cough", "dog_bark"}
    found = [respelled(given, known) for given in ("smoke alarm", "Cough", "Barking dog", "cuogh")]
    assert found == ["smoke_alarm", "cough", "dog_bark", None]


def choose(store, **parameters):
    return read_choices(parameters, CountedEvents(store))


def listed(store, **parameters):
    events = []
    before = ""
    while before is not None:
        page = view.events(store, choose(store, **parameters | {"before": before}))
        events += page["events"]
        before = page["next"]
    return events


@pytest.mark.parametrize(
    ("n_days", "zone", "unit"),
    [
        (1, "Australia/Lord_Howe", "hour"),
        (20, "Europe/Paris", "day"),
        (100, "Asia/Kolkata", "week"),
        (500, "America/St_Johns", "month"),
        (3000, "UTC", "year"),
    ],
)
def test_the_chart_the_list_and_the_export_agree_after_marks(tmp_path, n_days, zone, unit):
    rng = np.random.default_rng(n_days)
    # Whole quarters of an hour, so that many fall on the edge of a bar, or at one time.
    times_s = in_paris("03T06:00") + 900 * rng.integers(96 * n_days, size=120)
    labels = rng.choice(["cough", "speech"], 120).tolist()
    sources = rng.choice(["hall", "yard"], 120).tolist()
    stock(tmp_path, zip(times_s.tolist(), labels, sources, strict=True))
    store = tmp_path / "store"
    expected = []
    n_wrong = 0
    for row in History(store).events(Query(limit=120)).rows:
        verdict = rng.choice([None, None, "right", "wrong", "wrong: cough"])
        History(store).set_verdict(row["number"], verdict)
        if row["source"] == "hall" and verdict == "wrong":
            n_wrong += row["label"] == "cough"
        elif row["source"] == "hall" and (row["label"] == "cough" or verdict == "wrong: cough"):
            expected.append(row["time"])

    chosen = {"zone": zone, "source": "hall", "label": "cough"}
    overview = view.overview(store, choose(store, **chosen | {"label": "Cough"}), [])
    assert (overview["unit"], overview["label"]) == (unit, "cough")
    assert sum(bar["count"] for bar in overview["bars"]) == len(expected)
    assert [event["time"] for event in listed(store, **chosen)] == expected
    assert sum(bar["n_wrong"] for bar in overview["bars"]) == n_wrong
    assert len(listed(store, **chosen, wrong="true")) == n_wrong
    for bar in overview["bars"]:
        events = listed(store, **chosen, bar=f"{bar['began']}_{bar['ended']}")
        within = [time_s for time_s in expected if bar["began"] <= time_s < bar["ended"]]
        assert [event["time"] for event in events] == within
        assert bar["count"] == len(within)
    text = b"".join(exports.csv_parts(store, choose(store, **chosen))).decode("utf-8-sig")
    rows = list(csv.DictReader(io.StringIO(text)))
    local = [datetime.fromtimestamp(time_s, ZoneInfo(zone)) for time_s in expected]
    assert [row["time"] for row in rows] == [t.isoformat(timespec="milliseconds") for t in local]
    assert Counter((row["label"], row["duration_s"], row["level_dbfs"]) for row in rows) == {
        ("cough", "1.5", "-20.0"): len(expected)
    }


def test_later_events_are_counted_apart_unless_the_store_is_another(tmp_path):
    stock(tmp_path, [(in_paris("03T06:00"), "cough", "hall")])
    store = tmp_path / "store"
    moment = choose(store).moment
    with closing(Writer(store)) as writer:
        writer.add([Entry(EVENT)])
    then = choose(store, as_of=str(moment))
    assert sum(bar["count"] for bar in view.overview(store, then, [])["bars"]) == 1
    assert len(listed(store, as_of=str(moment))) == 1
    assert CountedEvents(store).count_new(then.shown(), moment.seen) == 1
    assert len(listed(store, as_of=str(moment._replace(store_id="f00d")))) == 2


def test_a_label_that_cannot_learn_is_marked_and_saves_no_example(tmp_path):
    store = tmp_path / "store"
    store.mkdir()
    audio = io.BytesIO()
    soundfile.write(audio, np.random.default_rng(0).uniform(-1, 1, 48_000), 16_000, format="WAV")
    with closing(Writer(store)) as writer:
        for number, label in enumerate(["smoke_alarm", "siren"]):
            end = replace(EVENT, id=number, label=label, phase="end", offset=13.0)
            writer.add([Entry(end, Clip(11.0, audio.getvalue))])
    labels = ModelLabels(known={"siren", "smoke_alarm"}, fixed={"smoke_alarm"})
    verdicts = []
    for event in History(store).events(Query()).rows:
        marked = mark(store, event, VerdictBody(verdict="wrong"), labels)
        assert ("does not learn" in marked.note) == (event["label"] == "smoke_alarm")
        relabelled = VerdictBody(verdict="wrong", label="Smoke alarm")
        verdicts.append(mark(store, event, relabelled, labels).verdict)
    assert verdicts == ["wrong: smoke_alarm", "right"]
    assert [path.name for path in (store / "corrections").iterdir()] == ["not_siren"]


def test_an_address_that_cannot_be_read_is_refused(tmp_path):
    stock(tmp_path, [])
    for bad in (
        {"zone": "Mars/Olympus"},
        {"range": "soon"},
        {"bar": "nan_1"},
        {"as_of": "a_b"},
        {"before": "x"},
        {"label": "\udcff"},
        {"range": "custom", "since": "0002-01-01T00:00Z"},
        {"range": "custom", "since": "2026-01-02", "until": "2026-01-01"},
    ):
        with pytest.raises(AedstreamError):
            choose(tmp_path / "store", **bad).shown()
