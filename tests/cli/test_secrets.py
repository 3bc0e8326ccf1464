"""No command shows a password or a token, however its URL is typed and wherever it is put."""

import json
import shutil
import socket
import subprocess
import sys
import traceback
from urllib.request import urlopen

import pytest

import aedstream
from aedstream import AedstreamError
from aedstream.redaction import hide_secrets
from tests.helpers import PATIENCE_S, assert_one_line_error, free_port, run

WELL_FORMED = [
    "rtsp://me:SECRET@HOST/stream",
    "rtsps://HOST/SECRET",
    "rtsp://HOST/user=a_password=SECRET",
    "rtsp://HOST/?key=SECRET",
    "rtsp://me:two SECRET@HOST/",
]
MISTYPED = [
    "rtsp:/me:SECRET@HOST/stream",
    "rtsp//me:SECRET@HOST/stream",
    "rtps://me:SECRET@HOST/stream",
    " rtsp://me:SECRET@HOST/stream",
    "me:SECRET@HOST/stream",
    "me:SECRET'\"@HOST/stream",
    "HOST/SECRET",
    "rtsps:/HOST/SECRET",
    "rtsp://me:pa@SECRET#x@HOST/",
    "rtsp://me:SECRET/x@HOST/",
]
# Each fails whatever the URL is.
MISPLACED = [
    "URL",
    "--URL",
    "bench --input URL",
    "compile a.aed URL",
    "demo URL",
    "detect URL",
    "detect a.wav --model URL",
    "detect a.wav --labels URL",
    "detect a.wav --format=URL",
    "devices URL",
    "evaluate URL",
    "info URL",
    "keys URL",
    "listen URL",
    "listen --config URL",
    "listen --device URL --wait",
    "listen --input - --publish URL",
    "listen --input - --publish ipc://events --metrics URL",
    "record dog URL",
    "record dog --device URL",
    "subscribe URL",
    "train URL -o my.aed",
    "train . -o URL",
]


@pytest.fixture(scope="module")
def host():
    """An address of ours that refuses every connection."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield f"127.0.0.1:{held.getsockname()[1]}"


def assert_fails_discreetly(result):
    assert_one_line_error(result)
    assert "secret" not in (result.stdout + result.stderr).lower(), result.args


@pytest.mark.parametrize("command", MISPLACED)
def test_a_misplaced_url_is_not_shown(run_here, host, command):
    for form in WELL_FORMED + MISTYPED:
        url = form.replace("HOST", host)
        assert_fails_discreetly(run_here(*(word.replace("URL", url) for word in command.split())))


@pytest.mark.parametrize("form", MISTYPED)
def test_a_mistyped_url_is_refused_and_not_shown(run_here, tmp_path, host, form):
    url = form.replace("HOST", host)
    assert_fails_discreetly(run_here("record", "dog", "--input", url))
    listen = "listen", "--publish", "ipc://events"
    assert_fails_discreetly(run_here(*listen, "--input", "-", "--input", url))
    for setting in ("sources = [{input = URL}]", "URL = 1", "compute = URL", "model = URL"):
        (tmp_path / "a.toml").write_text(setting.replace("URL", json.dumps(url)))
        assert_fails_discreetly(run_here(*listen, "--input", "-", "--config", "a.toml"))


def test_the_address_of_a_cluster_is_not_shown(scene_file, host):
    pytest.importorskip("distributed")
    assert_fails_discreetly(run("detect", scene_file, "--cluster", f"rtsp://me:SECRET@{host}"))


@pytest.mark.parametrize("form", WELL_FORMED + MISTYPED)
def test_the_python_interface_shows_no_secret(model, host, form):
    url = form.replace("HOST", host)
    for call in (aedstream.load_model, aedstream.subscribe, aedstream.Detector(model).read):
        with pytest.raises(AedstreamError) as caught:
            list(call(url))
        assert "SECRET" not in "".join(traceback.format_exception(caught.value))


def test_tracebacks_warnings_and_the_logs_of_libraries_show_no_secret(host):
    code = """
import logging, os, threading, warnings
from aedstream.cli import devices, main

def fail():
    raise ValueError(f"bug at {os.environ['URL']!r}")

def list_devices():
    logging.getLogger("aiohttp").error("library at %s", os.environ["URL"])
    warnings.warn(f"warning at {os.environ['URL']}")
    thread = threading.Thread(target=fail)
    thread.start()
    thread.join()
    fail()

devices.list_devices = list_devices
main()
"""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("URL", f"rtsp://me:SECRET@{host}/SECRET")
        command = [sys.executable, "-c", code, "devices"]
        result = subprocess.run(command, capture_output=True, text=True)
    assert "SECRET" not in result.stderr
    assert result.stderr.count("Traceback") == 2
    assert result.stderr.count(f"rtsp://{host}") == 4


def test_a_running_daemon_shows_no_secret_anywhere(listen, host):
    metrics = f"127.0.0.1:{free_port()}"
    daemon, subscriber = listen(
        *("--input", f"rtsp://me:SECRET@{host}/SECRET", "--metrics", metrics),
        *("--mqtt", f"mqtt://me:SECRET@{host}", "--webhook", f"http://me:SECRET@{host}/SECRET"),
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
    )
    assert subscriber.until(state="lost")["source"] == f"rtsp://{host}"
    with urlopen(f"http://{metrics}/metrics") as answer:
        shown = answer.read()
    daemon.terminate()
    shown += daemon.communicate(timeout=PATIENCE_S)[0]
    assert f"mqtt://{host}" in shown.decode()
    assert "SECRET" not in shown.decode() + str(subscriber.messages)


def test_file_names_that_resemble_logins_are_shown_as_they_are(run_here, scene_file, tmp_path):
    (tmp_path / "me:a@home").mkdir()
    shutil.copy(scene_file, tmp_path / "me:a@home" / "12:30@hall")
    missing = ["12:30@hall.wav", "me@home", "me:a@home/gone"]
    result = run_here("detect", "me:a@home/12:30@hall", *missing)
    assert "  me:a@home/12:30@hall\n" in result.stdout
    for line, name in zip(result.stderr.splitlines(), missing, strict=True):
        assert line.startswith(f"aedstream: {name}: No such file")


def test_addresses_without_secrets_are_left_alone():
    text = "give rtsp:// or 'tcp://127.0.0.1:*', tcp://[::1]:5, ipc:///run/a or http://a.b:80/."
    assert hide_secrets(text) == text
