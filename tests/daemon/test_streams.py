"""The daemon as a process, on network streams and raw PCM."""

import json
import signal
import subprocess
from pathlib import Path

import numpy as np
import pytest

import aedstream
from tests.daemon.camera import Camera
from tests.daemon.hook import Hook
from tests.daemon.servers import PASSWORD
from tests.helpers import (
    AEDSTREAM,
    PATIENCE_S,
    RATE_HZ,
    TINY_MODEL,
    assert_clocks_agree,
    assert_one_line_error,
    free_endpoint,
    run,
    write_audio,
)


def test_a_camera_that_dies_or_freezes_is_taken_up_again(spawn, listen, siren_file):
    camera = Camera(spawn, siren_file)
    daemon, subscriber = listen("--input", camera.url, "--labels", "siren", stderr=subprocess.PIPE)
    first = subscriber.until(phase="start")
    descriptors = Path(f"/proc/{daemon.pid}/fd")
    n_open = len(list(descriptors.iterdir()))

    camera.process.kill()
    assert subscriber.until(phase="end")["reason"] == "lost"
    camera.start()
    assert_clocks_agree(first, subscriber.until(phase="start"))

    camera.process.send_signal(signal.SIGSTOP)
    subscriber.until(state="lost")
    camera.process.kill()
    camera.process.wait()
    camera.start()
    assert_clocks_agree(first, subscriber.until(phase="start"))
    assert subscriber.until(state="listening")["dropped_seconds"] > 2
    assert len(list(descriptors.iterdir())) == n_open

    daemon.terminate()
    log = daemon.communicate(timeout=PATIENCE_S)[1].decode()
    assert "trying again" in log
    assert PASSWORD not in log + json.dumps(subscriber.messages)


def test_a_camera_without_audio_is_lost_with_one_clear_line(spawn, listen):
    daemon, subscriber = listen("--input", Camera(spawn).url, stderr=subprocess.PIPE)
    subscriber.until(state="lost")
    line = next(line for line in daemon.stderr if b"no audio track" in line).decode()
    assert "Trying again" in line
    assert PASSWORD not in line
    assert daemon.poll() is None


@pytest.mark.parametrize("url", ["rtsp://me:se/cret@127.0.0.1/a", "ftp://me:secret@127.0.0.1/a"])
def test_a_bad_url_is_refused_without_quoting_it(url):
    result = run("listen", "--input", url, "--publish", free_endpoint())
    assert_one_line_error(result, "URL")
    assert "cret" not in result.stderr


def test_a_recording_over_http_is_heard_once(scene, tmp_path):
    path = write_audio(tmp_path / "a.flac", scene[: 3 * RATE_HZ], codec="flac")
    with Hook(content=path.read_bytes()) as server:
        result = run(
            "listen",
            "--input",
            f"{server.url}?key=secret",
            "--model",
            TINY_MODEL,
            "--publish",
            free_endpoint(),
        )
    end = json.loads(result.stdout.splitlines()[-1])
    assert end["source"] == server.url.removesuffix("/hook")
    assert end["onset"] == aedstream.detect(path, TINY_MODEL)[0].onset


@pytest.mark.parametrize(
    ("second", "flags"), [(-1, []), (0, []), (-1, ["--channel", "1"])], ids=str
)
def test_raw_pcm_is_heard_whatever_its_second_channel_does(scene, scene_events, second, flags):
    pcm = (np.column_stack([scene, second * scene]) * 32768).astype("<i2").tobytes()
    command = [
        *AEDSTREAM,
        "listen",
        "--input",
        "-",
        "--channels",
        "2",
        "--model",
        TINY_MODEL,
        *flags,
    ]
    lines = subprocess.check_output([*command, "--publish", free_endpoint()], input=pcm)
    assert [json.loads(line)["label"] for line in lines.splitlines()] == [
        event.label for event in scene_events
    ]


def test_all_zeros_is_silent(listen):
    daemon, subscriber = listen("--input", "-", stdin=subprocess.PIPE)
    daemon.stdin.write(bytes(2 * 5 * RATE_HZ))
    daemon.stdin.write(bytes(1 << 19))
    daemon.stdin.flush()
    assert subscriber.until(state="silent")["level_dbfs"] == -120
