"""The routes that delete, on a running daemon."""

from contextlib import closing
from datetime import UTC, datetime

from aedstream.deleting.labels import delete_label
from aedstream.store.writer import Writer
from tests.deleting.stock import ZERO_S, heard, places_of, put_example, teach
from tests.helpers import wait_for
from tests.sinks.stores import column

NOTHING = {"events": 0, "clips": 0, "examples": 0}


def labels_of(hall):
    _, answer = hall.ask("/api/sources")
    return str(answer["sources"][0]["labels"])


def test_each_route_deletes_once_and_the_daemon_goes_on(served, tmp_path, model):
    store = tmp_path / "store"
    store.mkdir()
    with closing(Writer(store)) as writer:
        writer.add(heard(1, 10, run="deadbeef") + heard(2, 150, label="zqlabel") + heard(3, 300))
    teach(store, model, "doorbell", "zqchime")
    put_example(store, "dog", "deadbeef-1.wav")
    put_example(store, "dog", "mine.wav")
    hall = served("--labels", "siren,zqchime,doorbell", "--sensitivity", "zqchime=0.6")

    def ask(path, **body):
        status, answer = hall.ask(path, body or {"": ""})
        return {key: answer[key] for key in NOTHING} if status == 200 else status

    since, until = (datetime.fromtimestamp(ZERO_S + s, UTC).isoformat() for s in (100, 200))
    one_event = NOTHING | {"events": 1, "clips": 1}
    one_example = NOTHING | {"examples": 1}
    assert ask("/api/delete", since=until, until=since) == 400
    assert ask("/api/delete", since="2027-01-01T00:00:00", until=until) == 400
    assert ask("/api/examples/delete", folder="..", name="clips/x.wav") == 400
    assert ask("/api/delete", since=since, until=until, dry_run=True) == one_event
    assert ask("/api/delete", since=since, until=until, most_events=0) == 400
    assert "zqchime" in labels_of(hall)
    requests = [
        ("/api/events/1/delete", {}, one_event | {"examples": 1}),
        ("/api/delete", {"since": since, "until": until}, one_event),
        ("/api/examples/delete", {"folder": "dog", "name": "mine.wav"}, one_example),
        ("/api/labels/delete", {"label": "zqchime"}, one_example),
    ]
    for path, body, counts in requests:
        assert [ask(path, **body), ask(path, **body)] == [counts, NOTHING]
    assert "zqchime" not in labels_of(hall)
    assert "doorbell" in labels_of(hall)
    assert places_of("deadbeef", store) == places_of("zqlabel", store) == []
    assert column(store, "SELECT number FROM events") == [5]
    delete_label(store, "doorbell", with_events=False)  # as the command does
    wait_for(lambda: "doorbell" not in labels_of(hall))
    hall.start_siren()
