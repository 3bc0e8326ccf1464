"""Standard streams that are closed or stalled, and signals at awkward moments."""

import os
import re
import signal
import subprocess
import sys
from contextlib import suppress

import pytest

from tests.helpers import AEDSTREAM, PATIENCE_S, assert_one_line_error, free_endpoint, run


@pytest.fixture
def full_pipe():
    """The writing end of a pipe that has no room left, and that nobody reads."""
    reading, writing = os.pipe()
    os.set_blocking(writing, False)
    with suppress(BlockingIOError):
        while True:
            os.write(writing, b"\n" * 4096)
    os.set_blocking(writing, True)
    yield writing
    os.close(reading)
    os.close(writing)


def run_with(redirection, *arguments):
    command = ["sh", "-c", f'exec "$@" {redirection}', "sh", *AEDSTREAM, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE_S)


@pytest.mark.parametrize("command", ["listen", "detect"])
def test_a_closed_standard_output_is_one_line(command):
    assert_one_line_error(run_with(">&-", command), "standard output is closed")


@pytest.mark.parametrize("command", [["listen"], ["record", "dog"]])
def test_reading_a_closed_standard_input_is_one_line(command):
    assert_one_line_error(run_with("<&-", *command, "--input", "-"), "standard input is closed")


def test_closed_streams_that_are_not_needed_do_no_harm(scene_file):
    result = run_with("<&- 2>&-", "detect", "missing.wav", scene_file)
    assert result.returncode == 1
    assert "siren" in result.stdout
    assert "missing" not in result.stdout


def test_a_broken_pipe_is_one_line(tmp_path):
    reading, writing = os.pipe()
    os.close(reading)
    result = run("keys", tmp_path / "hall", stdout=writing)
    os.close(writing)
    assert_one_line_error(result, "reader of standard output has gone")


def test_unread_log_lines_are_counted_and_the_last_come_out(spawn):
    code = """
import logging
from aedstream.console import guard_streams

guard_streams(never_wait=True)
for number in range(5000):
    logging.getLogger("asyncio").warning("line %d %s", number, "." * 100)
print("logged", flush=True)
"""
    process = spawn([sys.executable, "-c", code], stdout=subprocess.PIPE, stderr=subprocess.PIPE)
    assert process.stdout.readline() == b"logged\n"
    log = process.communicate(timeout=PATIENCE_S)[1].decode()
    n_dropped = sum(map(int, re.findall(r"dropped (\d+) log lines", log)))
    assert n_dropped > 0
    assert n_dropped + log.count("line ") == 5000
    assert log.splitlines()[-1].startswith("line 4999 ")


def test_with_both_streams_stalled_it_detects_and_stops(listen, spawn, siren_file, full_pipe):
    daemon, subscriber = listen(
        "--input", siren_file, stdout=full_pipe, stderr=full_pipe, wait=False
    )
    endpoint = subscriber.socket.last_endpoint.decode()
    command = [*AEDSTREAM, "subscribe", endpoint, "--status"]
    stalled = spawn(command, stdout=full_pipe, stderr=full_pipe)
    subscriber.until(phase="start")
    subscriber.until(state="listening")
    stalled.terminate()
    daemon.terminate()
    assert subscriber.until(phase="end")["reason"] == "shutdown"
    assert daemon.wait(PATIENCE_S) == 0
    assert stalled.wait(PATIENCE_S) == 0


def signal_until_it_exits(process):
    for _ in range(200 * PATIENCE_S):
        process.send_signal(signal.SIGTERM)
        with suppress(subprocess.TimeoutExpired):
            return process.wait(0.005)
    pytest.fail("it never exited")


@pytest.mark.parametrize("command", ["listen", "subscribe", "demo"])
def test_sigterm_while_it_is_still_importing_exits_with_0(spawn, command):
    arguments = {
        "listen": ["--input", "-", "--publish", free_endpoint()],
        "subscribe": [free_endpoint()],
        "demo": [],
    }
    program = [sys.executable, "-X", "importtime", "-m", "aedstream", command, *arguments[command]]
    process = spawn(program, stdin=subprocess.PIPE, stderr=subprocess.PIPE)
    next(line for line in process.stderr if b"click" in line)
    assert signal_until_it_exits(process) == 0


def test_repeated_sigterms_after_a_source_failed_exit_cleanly(listen, siren_file, tmp_path):
    (tmp_path / "a.toml").write_text('[[sources]]\ninput = "-"\nchannel = 2')
    flags = "--input", siren_file, "--config", tmp_path / "a.toml"
    with open(siren_file) as mono:
        daemon, subscriber = listen(*flags, stdin=mono, stderr=subprocess.PIPE)
    next(line for line in daemon.stderr if b"channel" in line)
    subscriber.until(phase="start")
    assert signal_until_it_exits(daemon) == 0
    assert subscriber.until(phase="end")["reason"] == "shutdown"


def test_sigterm_ends_the_demo_and_its_store(spawn, tmp_path):
    env = os.environ | {"TMPDIR": str(tmp_path), "BROWSER": "true"}
    demo = spawn([*AEDSTREAM, "demo", "--web"], stderr=subprocess.PIPE, env=env)
    next(line for line in demo.stderr if b"listening to" in line)
    assert list(tmp_path.iterdir())
    assert signal_until_it_exits(demo) == 0
    assert not list(tmp_path.iterdir())


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs a device that is always full")
def test_a_full_disk_under_standard_output_does_not_stop_the_daemon(listen, siren_file):
    with open("/dev/full", "w") as full:
        _, subscriber = listen("--input", siren_file, stdout=full)
    status = subscriber.until(dropped_messages=lambda counts: counts.get("terminal"))
    assert status["open"]
