import json
import signal
import sqlite3
import subprocess
from contextlib import closing

from tests.helpers import PATIENCE_S, wait_for


def change(hall, **body):
    return hall.ask("/api/settings", {"source": "hall", **body})


def source_of(hall):
    return hall.ask("/api/sources")[1]["sources"][0]


def test_choices_lose_no_event_and_last_until_the_file_changes_the_same_value(
    served, fed, tmp_path
):
    settings = tmp_path / "a.toml"
    settings.write_text("sensitivity = 0.6")
    hall = served("--config", settings)
    start = hall.start_siren()
    everything = source_of(hall)["labels"]
    assert change(hall, sensitivity={"siren": 0.7})[0] == 200
    assert change(hall, sensitivity={"*": 0.4}, labels={"smoke_alarm": False})[0] == 200
    for bad in (
        {"sensitivity": {"*": 2}},
        {"sensitivity": {"smoke_alarm": 1}},
        {"labels": {"unicorn": True}},
        {"labels": dict.fromkeys(everything, False)},
        {"source": "attic"},
    ):
        status, answer = change(hall, **bad)
        assert (status, bool(answer["error"])) == (400, True)
    source = source_of(hall)
    assert source["sensitivity"] == {"*": 0.4, "siren": 0.7}
    assert set(everything) - set(source["labels"]) == {"smoke_alarm"}
    assert [each["label"] for each in source["warnings_off"]] == ["smoke_alarm"]
    end = hall.stop_siren()
    assert (end["id"], end["reason"]) == (start["id"], "offset")
    assert hall.subscriber.until(state="listening")["dropped_seconds"] == 0

    def recorded_labels():
        with closing(sqlite3.connect(tmp_path / "store" / "events.sqlite")) as database:
            rows = database.execute("SELECT labels FROM label_changes ORDER BY time").fetchall()
        return set(json.loads(rows[-1][0]))

    wait_for(lambda: recorded_labels() == set(source["labels"]))

    for configured, expected in ((0.9, 0.9), (0.6, 0.6)):
        settings.write_text(f"sensitivity = {configured}")
        hall.daemon.send_signal(signal.SIGHUP)
        wanted = {"*": expected, "siren": 0.7}
        wait_for(lambda wanted=wanted: source_of(hall)["sensitivity"] == wanted)
    assert change(hall, labels={"siren": False})[0] == 200
    hall.daemon.kill()
    hall.daemon.wait()

    without_page = fed("--store", tmp_path / "store", stderr=subprocess.PIPE)
    wait_for(lambda: recorded_labels() == set(source["labels"]) - {"siren"})
    without_page.daemon.terminate()
    without_page.daemon.wait(PATIENCE_S)
    with without_page.daemon.stderr as log:
        assert log.read().count(b"choices made on the page are in force (3)") == 1
