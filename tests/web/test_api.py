import csv
import io
import os
import shutil
from dataclasses import replace
from datetime import timedelta

import pytest

from aedstream.sinks.settings import Storage
from aedstream.sinks.store import Store
from tests.helpers import EVENT, PROJECT, TIME, assert_one_line_error, free_endpoint, run, wait_for

TOKEN = "sixteen letters!"


def test_on_loopback_other_hosts_and_sites_are_refused(served):
    hall = served()
    assert hall.ask("/api/sources", Origin=hall.url, Host=hall.url[7:])[0] == 200
    for headers in (
        {"Host": "rebound.example"},
        {"Host": "127.0.0.1.example"},
        {"Origin": "http://other.example"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "null"},
        {"Sec-Fetch-Site": "cross-site"},
    ):
        for path in ("/api/sources", "/api/live", "/api/events/1/clip"):
            assert hall.ask(path, **headers)[0] == 403
    assert hall.ask("/static/../server.py")[0] in (403, 404)


def test_another_address_needs_a_token_and_a_token_is_then_needed(served):
    result = run("listen", "--input", "-", "--web", "0.0.0.0:0", "--publish", free_endpoint())
    assert_one_line_error(result, "AEDSTREAM_WEB_TOKEN")
    hall = served(env=os.environ | {"AEDSTREAM_WEB_TOKEN": TOKEN})
    for path in ("/api/sources", "/api/live", "/api/events", "/api/events.csv"):
        assert hall.ask(path)[0] == hall.ask(path, Authorization="Bearer wrong")[0] == 401
    assert hall.ask("/api/events", Authorization=f"Bearer {TOKEN}")[0] == 200


@pytest.fixture
def stocked(served, tmp_path):
    """120 events, two at each of 60 moments a minute apart."""
    (tmp_path / "a.toml").write_text("store.max_days = 1e5")
    store = Store(Storage(path=tmp_path / "store", max_days=1e5))
    for number in range(120):
        label = "=1+1" if number % 2 else "dog"
        start = replace(EVENT, id=number, label=label, time=TIME + timedelta(minutes=number // 2))
        store.add(start)
        store.add(replace(start, phase="end", offset=13.0, level_dbfs=-20.5))
    assert store.close(60)
    return served("--config", tmp_path / "a.toml")


def test_history_is_paged_filtered_counted_and_exported(stocked):
    ids = []
    place = ""
    while place is not None:
        _, page = stocked.ask(f"/api/events?limit=7&before={place}")
        ids += [event["id"] for event in page["events"]]
        place = page["next"]
    assert ids == list(range(120))[::-1]
    query = "label=dog&source=hall&since=2027-01-04T10:40:00%2B01:00&until=2027-01-04T09:42Z"
    assert [event["id"] for event in stocked.ask(f"/api/events?{query}")[1]["events"]] == [22, 20]
    assert stocked.ask("/api/hours?label=dog")[1]["hours"] == [
        {"hour": f"2027-01-04T{hour}:00:00.000Z", "count": 30} for hour in ("09", "10")
    ]
    rows = list(csv.DictReader(io.StringIO(stocked.ask("/api/events.csv")[1].decode("utf-8-sig"))))
    assert [row["label"] for row in rows] == ["'=1+1", "dog"] * 60
    assert {(row["level_dbfs"], row["level_db_spl"]) for row in rows} == {("-20.5", "")}
    assert len(stocked.ask("/api/events?label=Dog&limit=99")[1]["events"]) == 60
    assert stocked.ask("/api/events?label=%27%20OR%201--")[1]["events"] == []
    for bad in ("limit=0", "since=yesterday", "before=x", "lable=dog"):
        assert stocked.ask(f"/api/events?{bad}")[0] == 400


def test_bad_requests_get_a_reason_and_a_label_stays_inside_its_folder(served, tmp_path):
    hall = served()
    hall.start_siren()
    for path, body in (
        ("examples", {"source": "attic", "label": "a"}),
        ("examples", {"source": "hall", "label": "\n"}),
        ("training/undo", {"a": 1}),
    ):
        status, answer = hall.ask(f"/api/{path}", body)
        assert (status, bool(answer["error"])) == (400, True)
    assert hall.ask("/api/examples", {"source": "hall", "label": "../../x"})[0] == 200
    assert [path.parent.parent.name for path in tmp_path.rglob("*.wav")] == ["corrections"]


def test_the_page_follows_its_store_and_says_when_the_base_has_changed(served, tmp_path):
    folder = shutil.copytree(PROJECT / "tests" / "released" / "store", tmp_path / "store")
    (folder / "clips" / "7.wav").write_bytes(b"mine")
    (tmp_path / "a.toml").write_text("store.max_days = 1e5")
    hall = served("--config", tmp_path / "a.toml")
    assert hall.ask("/api/events/1/clip") == (200, (folder / "clips" / "1.wav").read_bytes())
    gone = {"error": "that audio was not kept, or has been deleted"}
    assert hall.ask("/api/events/7/clip") == (404, gone)
    assert "no audio" in hall.ask("/api/events/7/verdict", {"verdict": "right"})[1]["note"]
    training = hall.ask("/api/training")[1]
    assert "Retrain" in training["notice"]
    assert (training["can_undo"], training["corrections"]) == (False, {"not_knock": 2, "thud": 2})

    def states():
        answer = hall.ask("/api/states?source=hall")[1]
        return [change["state"] for change in answer.get("states", [])]

    wait_for(lambda: states()[:1] == ["listening"])
    assert hall.ask("/api/states?label=dog")[0] == 400

    folder.rename(tmp_path / "moved")
    assert hall.ask("/api/events")[0] in (200, 503)
    wait_for(lambda: hall.ask("/api/events")[1].get("events") == [])
    wait_for(lambda: states()[:1] == ["listening"])
