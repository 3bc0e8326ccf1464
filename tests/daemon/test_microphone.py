"""The daemon as a process, on a real PortAudio device."""

import signal
import subprocess
import sys
import time

import numpy as np
import pytest

import aedstream
from aedstream.labels.dataset import read_dataset
from aedstream.sources.microphone import Microphone
from tests.helpers import (
    PATIENCE_S,
    TINY_MODEL,
    assert_clocks_agree,
    assert_one_line_error,
    free_endpoint,
    run,
)


def test_a_plain_subscriber_gets_what_detect_finds(microphone, listen, scene_file):
    table = run("devices", env=microphone.env).stdout.splitlines()
    index = next(row.split()[0] for row in table if "virtual" in row)
    daemon, subscriber = listen("--device", index, env=microphone.env)
    subscriber.until(state="silent")
    microphone.play(scene_file).wait(PATIENCE_S)
    subscriber.until(state="listening")
    subscriber.until(state="silent")
    daemon.terminate()
    assert daemon.wait(PATIENCE_S) == 0
    subscriber.drain()

    expected = sorted(
        aedstream.detect(scene_file, TINY_MODEL), key=lambda event: (event.label, event.onset)
    )
    heard = sorted(subscriber.events("end"), key=lambda event: (event["label"], event["onset"]))
    assert [event["label"] for event in heard] == [event.label for event in expected]
    shifts = np.array(
        [
            (a["onset"] - b.onset, a["offset"] - b.offset)
            for a, b in zip(heard, expected, strict=True)
        ]
    )
    errors = np.abs(shifts - np.median(shifts))
    assert errors[:, 0].max() < 0.08
    assert errors[:, 1].max() < 0.2
    assert sorted(e["id"] for e in subscriber.events("start")) == sorted(e["id"] for e in heard)
    assert all(
        topic == f"event/{body['label']}/" for topic, body in subscriber.messages if "label" in body
    )


def test_blocks_are_joined_while_the_listener_can_wait(microphone, monkeypatch):
    for name, value in microphone.env.items():
        monkeypatch.setenv(name, value)
    source = Microphone("virtual", 16000, 0.04)
    awaited_sizes = [1920, 1280, 640]
    deadline = time.monotonic() + PATIENCE_S
    for audio in source.blocks():
        if awaited_sizes and len(audio.samples) == awaited_sizes[0]:
            awaited_sizes.pop(0)
        if awaited_sizes and time.monotonic() < deadline:
            source.wanted_s = awaited_sizes[0] / 16000 - 0.002
        else:
            source.stop()
    assert awaited_sizes == []


@pytest.fixture
def during_a_siren(microphone, listen, siren_file):
    daemon, subscriber = listen("--device", "VIRT", "--labels", "siren", env=microphone.env)
    subscriber.until(clock=lambda seconds: seconds > 0)
    microphone.play(siren_file)
    return daemon, subscriber, subscriber.until(phase="start")


def test_an_unplugged_microphone_ends_its_events_and_is_taken_up_again(
    microphone, during_a_siren, siren_file
):
    _, subscriber, first = during_a_siren
    microphone.unplug()
    assert subscriber.until(phase="end", id=first["id"])["reason"] == "lost"
    subscriber.until(state="lost")
    microphone.plug()
    assert subscriber.until(state=lambda state: state != "lost")["dropped_seconds"] > 1
    microphone.play(siren_file)
    assert_clocks_agree(first, subscriber.until(phase="start"))


def test_a_stall_leaves_later_times_true(microphone, during_a_siren):
    _, subscriber, first = during_a_siren
    microphone.pactl("suspend-sink", "air", "1")
    subscriber.until(state="lost")
    microphone.pactl("suspend-sink", "air", "0")
    assert_clocks_agree(first, subscriber.until(phase="start"))
    assert subscriber.until(state="listening")["dropped_seconds"] > 1


def test_a_long_pause_is_an_overrun_that_leaves_later_times_true(during_a_siren):
    daemon, subscriber, first = during_a_siren
    daemon.send_signal(signal.SIGSTOP)
    time.sleep(8)
    daemon.send_signal(signal.SIGCONT)
    assert subscriber.until(phase="end", id=first["id"])["reason"] == "gap"
    assert_clocks_agree(first, subscriber.until(phase="start"))
    assert subscriber.until(state="listening")["dropped_seconds"] > 1


def test_it_outlasts_a_frozen_sound_server_and_stops_during_one(microphone, during_a_siren):
    daemon, subscriber, _ = during_a_siren
    microphone.freeze()
    subscriber.until(state="lost")
    microphone.server.send_signal(signal.SIGCONT)
    subscriber.until(state="listening")
    microphone.freeze()
    subscriber.until(state="lost")
    daemon.terminate()
    assert daemon.wait(PATIENCE_S) == 0


def test_another_microphone_neither_stands_in_nor_is_disturbed(microphone, listen, siren_file):
    microphone.plug("loft")
    _, subscriber = listen("--device", "virtual", "--device", "upstairs", env=microphone.env)
    subscriber.until(source="virtual", clock=lambda seconds: seconds > 0)
    microphone.play(siren_file, "loft")
    subscriber.until(phase="start", source="upstairs")
    microphone.unplug()
    subscriber.until(state="lost", source="virtual")
    microphone.plug()
    subscriber.until(state="silent", source="virtual")
    assert [event["source"] for event in subscriber.events("start")] == ["upstairs"]
    assert subscriber.until(source="upstairs", state="listening")["dropped_seconds"] == 0


def test_a_configured_microphone_is_waited_for(microphone, listen, siren_file, tmp_path):
    (tmp_path / "a.toml").write_text('[[sources]]\nname = "attic"\ndevice = "upstairs"')
    daemon, subscriber = listen(
        "--config", tmp_path / "a.toml", env=microphone.env, stderr=subprocess.PIPE
    )
    next(line for line in daemon.stderr if b"'upstairs'" in line and b"waiting" in line)
    subscriber.until(state="lost")
    microphone.plug("loft")
    microphone.play(siren_file, "loft")
    assert subscriber.until(phase="start")["source"] == "attic"


def test_record_makes_a_folder_that_holds_the_sound(microphone, siren_file, tmp_path):
    microphone.play(siren_file)
    flags = "--device", "virtual", "--count", "2", "--seconds", "1.5", "--background", "0.5"
    result = run(
        "record", "a/b", *flags, cwd=tmp_path, env=microphone.env, stdin=subprocess.DEVNULL
    )
    assert "aedstream train sounds" in result.stderr
    recordings = read_dataset(tmp_path / "sounds")
    assert [recording.label for recording in recordings] == ["a/b", "a/b", "background"]
    assert [event.label for event in aedstream.detect(recordings[1].path, TINY_MODEL)] == ["siren"]


@pytest.mark.parametrize("name", ["99", "no such microphone"])
def test_a_missing_device_names_those_that_exist(microphone, name):
    result = run("listen", "--device", name, "--publish", free_endpoint(), env=microphone.env)
    assert_one_line_error(result, name, "virtual", "--device")


def test_a_missing_portaudio_names_its_package():
    # sounddevice looks for the library through ctypes.
    hide = "import ctypes.util as u; u.find_library = lambda _: None; import aedstream.__main__"
    result = subprocess.run([sys.executable, "-c", hide, "devices"], capture_output=True, text=True)
    if sys.platform != "linux":
        pytest.skip("sounddevice brings its own PortAudio here")
    assert_one_line_error(result, "PortAudio", "libportaudio2")
