"""The daemon as a process, on files heard at their real pace."""

import json
import os
import pty
import signal
import subprocess
from datetime import UTC, datetime

import pytest

import aedstream
from tests.helpers import (
    AEDSTREAM,
    PATIENCE_S,
    RATE_HZ,
    TINY_MODEL,
    assert_one_line_error,
    free_endpoint,
    run,
    write_audio,
)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_ends_open_events_and_exits_cleanly(listen, siren_file, number):
    began = datetime.now(UTC)
    daemon, subscriber = listen("--input", siren_file, stdout=subprocess.PIPE)
    start = subscriber.until(phase="start", label="siren")
    keys = "v run seq id phase source label confidence onset offset decided time level_dbfs"
    assert " ".join(start) == keys
    assert began < datetime.fromisoformat(start["time"]) < datetime.now(UTC)
    status = subscriber.until(state="listening")
    assert status["open"] == [{key: start[key] for key in ("id", "label", "onset")}]
    assert status["latest"]["event/siren/"] == start["seq"] == 1
    daemon.send_signal(number)
    end = subscriber.until(phase="end")
    assert (end["id"], end["reason"], end["seq"]) == (start["id"], "shutdown", 2)
    assert subscriber.until(state=bool)["open"] == []
    assert [
        json.loads(line) for line in daemon.communicate(timeout=PATIENCE_S)[0].splitlines()
    ] == [start, end]
    assert daemon.returncode == 0


def test_two_sources_share_ids_and_sequence_numbers(listen, scene, tmp_path):
    path = write_audio(tmp_path / "short.wav", scene[: 5 * RATE_HZ])
    daemon, subscriber = listen("--input", path, "--input", path)
    assert daemon.wait(PATIENCE_S) == 0
    subscriber.drain()
    ends = subscriber.events("end")
    expected = [
        (event.label, event.onset, event.offset) for event in aedstream.detect(path, TINY_MODEL)
    ]
    for source in (str(path), f"{path} #2"):
        assert [
            (e["label"], e["onset"], e["offset"]) for e in ends if e["source"] == source
        ] == expected
    assert len({end["id"] for end in ends}) == len(ends) >= 4
    assert [body["seq"] for topic, body in subscriber.messages if topic == "event/knock/"] == [
        1,
        2,
        3,
        4,
    ]


def test_a_terminal_shows_a_meter_and_events(listen, siren_file):
    ours, theirs = pty.openpty()
    listen("--input", siren_file, stdout=theirs, stderr=theirs)
    os.close(theirs)
    screen = b""
    while b"siren " not in screen:
        screen += os.read(ours, 4096)
    os.close(ours)
    assert b"dBFS" in screen
    assert b"heard after" in screen


def test_the_subscribe_command_prints_json_lines(spawn, siren_file):
    endpoint = free_endpoint()
    subscriber = spawn([*AEDSTREAM, "subscribe", endpoint], stdout=subprocess.PIPE)
    spawn(
        [*AEDSTREAM, "listen", "--input", siren_file, "--publish", endpoint, "--model", TINY_MODEL],
        stdout=subprocess.DEVNULL,
    )
    assert json.loads(subscriber.stdout.readline())["label"] == "siren"
    subscriber.send_signal(signal.SIGINT)
    assert subscriber.wait(PATIENCE_S) == 0


def test_a_port_in_use_is_one_line(listen, siren_file):
    _, subscriber = listen("--input", siren_file)
    endpoint = subscriber.socket.last_endpoint.decode()
    assert_one_line_error(
        run("listen", "--input", siren_file, "--publish", endpoint), endpoint, "in use", "--publish"
    )


def test_a_missing_input_is_one_line(tmp_path):
    result = run("listen", "--input", tmp_path / "gone.wav", "--publish", free_endpoint())
    assert_one_line_error(result, "gone.wav", "No such file")
