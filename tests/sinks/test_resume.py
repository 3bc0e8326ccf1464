import json
import os
import shutil
from itertools import islice

import pytest
import zmq

from aedstream import subscribe
from aedstream.messages.bookmark import Bookmark
from tests.helpers import PATIENCE_S, wait_for
from tests.sinks.stores import add, add_and_wait, published, running

pytestmark = pytest.mark.usefixtures("quick_store")


def read_until(store, bookmark, last_id):
    """Return the ids of the events that end, up to last_id."""
    ids = []
    with (
        published(store) as (endpoint, _),
        subscribe(endpoint, resume=bookmark, timeout_s=PATIENCE_S) as events,
    ):
        while last_id not in ids:
            event = next(events)
            if event.phase == "end":
                ids.append(event.id)
        assert events.lost == 0
    return ids


@pytest.mark.parametrize("n_new", [1, 6])
@pytest.mark.parametrize("restarts", [False, True])
def test_after_a_restore_a_subscriber_gets_each_new_event_and_no_old_one(tmp_path, n_new, restarts):
    folder, backup, bookmark = (tmp_path / name for name in ("store", "backup", "place"))
    with running(folder) as store:
        add_and_wait(store, 1)
        wait_for(lambda: (folder / "events.sqlite-wal").stat().st_size == 0)
        shutil.copytree(folder, backup)
        add_and_wait(store, 2, 3, 4)
        assert read_until(store, bookmark, 4) == [1, 2, 3, 4]
    if restarts:
        with running(folder) as store:
            add_and_wait(store, 5)
            assert read_until(store, bookmark, 5) == [5]
    shutil.rmtree(folder)
    backup.rename(folder)
    new = list(range(10, 10 + n_new))
    with running(folder) as store:
        add_and_wait(store, *new)
    with running(folder) as store:
        add_and_wait(store, 20)
        assert read_until(store, bookmark, 20) == [*new, 20]


def test_a_client_that_sends_a_position_alone_is_served_even_from_beyond_the_end(tmp_path):
    with running(tmp_path) as store:
        add_and_wait(store, 1)
    with (
        running(tmp_path) as store,
        published(store) as (_, replay),
        zmq.Context.instance().socket(zmq.REQ) as client,
    ):
        add_and_wait(store, 2)
        client.rcvtimeo = 1000 * PATIENCE_S
        client.connect(replay)
        for request, expected in [(b"0", [1, 2, 3, 4]), (b"3", [4]), (b"50", [3, 4])]:
            client.send(request)
            page = client.recv_json()
            assert page["store"] == store.id
            assert [event["position"] for event in page["events"]] == expected


def test_a_subscriber_follows_a_store_that_is_made_anew(tmp_path):
    with (
        running(tmp_path / "store") as store,
        published(store) as (endpoint, _),
        subscribe(endpoint, resume=tmp_path / "place", timeout_s=PATIENCE_S) as events,
    ):
        add(store, 1)
        assert [event.id for event in islice(events, 2)] == [1, 1]
        (tmp_path / "store").rename(tmp_path / "moved")
        wait_for(lambda: store.position == 0)
        add(store, 2)
        assert [(event.id, event.position) for event in islice(events, 2)] == [(2, 1), (2, 2)]


@pytest.mark.parametrize("content", [b"", bytes(46)])
def test_a_bookmark_that_a_power_cut_emptied_starts_from_the_oldest(tmp_path, caplog, content):
    (tmp_path / "place").write_bytes(content)
    with running(tmp_path / "store") as store:
        add_and_wait(store, 1, 2)
        assert read_until(store, tmp_path / "place", 2) == [1, 2]
    assert "is empty" in caplog.text


def test_the_place_is_in_the_file_after_every_event_with_few_waits_for_the_disk(
    tmp_path, monkeypatch
):
    synced = []
    monkeypatch.setattr(os, "fsync", synced.append)
    bookmark = Bookmark(tmp_path / "place")
    for position in range(1, 1200):
        bookmark.move("a", position, 7)
        bookmark.save()
        assert json.loads((tmp_path / "place").read_bytes())["positions"] == {"a": position}
    assert 0 < len(synced) <= 10
