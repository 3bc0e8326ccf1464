"""The daemon and `aedstream notify` as processes, with a real ntfy server."""

import io
import json
import signal
import subprocess
import wave
from urllib.request import urlopen

import numpy as np
import pytest

from aedstream.sources import synthesis
from tests.daemon.hook import Hook
from tests.daemon.ntfy import TOPIC, Ntfy
from tests.daemon.servers import ask
from tests.helpers import RATE_HZ, assert_one_line_error, free_endpoint, free_port, run, wait_for


@pytest.fixture
def ntfy(spawn, tmp_path):
    return Ntfy(spawn, tmp_path)


def test_a_smoke_alarm_is_urgent_outlasts_a_reload_and_gets_no_false_all_clear(fed, ntfy, tmp_path):
    settings = tmp_path / "a.toml"
    table = f'[[notify]]\nurl = "{ntfy.start().url}&priority=low"\naudio = true\n'
    settings.write_text(table)
    hall = fed("--config", settings, "--spl-offset", "100", model=None, stderr=subprocess.PIPE)
    rng = np.random.default_rng(0)
    alarm = 0.2 * synthesis.smoke_alarm(rng, 16)
    hall.play(alarm + 0.002 * synthesis.coloured_noise(rng, alarm.size, 1))
    event = hall.subscriber.until(label="smoke_alarm")
    assert event["level_db_spl"] == pytest.approx(event["level_dbfs"] + 100, abs=0.1)
    assert ntfy.until("Smoke alarm heard by hall at")["priority"] == 5

    settings.write_text(table + 'quiet_hours = "00:00-23:59"')
    hall.daemon.send_signal(signal.SIGHUP)
    next(line for line in hall.daemon.stderr if b"reloaded" in line)
    attached = wait_for(lambda: clips_of(ntfy, "Smoke alarm"))
    with urlopen(attached[0]) as answer, wave.open(io.BytesIO(answer.read())) as clip:
        assert 10 <= clip.getnframes() / RATE_HZ <= 12.1
    hall.daemon.terminate()
    assert hall.daemon.wait() == 0

    *warnings, stop = [message for message in ntfy.messages() if "attachment" not in message]
    assert [message["priority"] for message in warnings] == [5] * len(warnings)
    assert len([message for message in warnings if "Smoke" in message["message"]]) == 2
    assert "may still be sounding" in warnings[-1]["message"]
    assert stop["message"].startswith("aedstream stopped listening to hall at")
    assert stop["priority"] == 2
    assert "icon" not in stop


def clips_of(ntfy, sound):
    messages = [message for message in ntfy.messages() if sound in message["message"]]
    return [message["attachment"]["url"] for message in messages if "attachment" in message]


def test_an_outage_shows_in_health_without_the_url_and_the_message_comes_late(fed, ntfy):
    address = f"127.0.0.1:{free_port()}"
    with Hook() as monitor:
        beats = []
        monitor.RequestHandlerClass.log_request = lambda handler, *_: beats.append(handler.path)
        flags = "--notify", ntfy.url, "--heartbeat", monitor.url, "--metrics", address
        hall = fed(*flags, stderr=subprocess.PIPE)
        hall.start_siren()
        wait_for(lambda: json.loads(ask(address, "health")[1])["failing_outputs"] == ["notify 1"])
        shown = ask(address, "health")[1] + ask(address, "metrics")[1]
        assert "attachment" not in ntfy.start().until("Siren heard by hall at")
        wait_for(lambda: ask(address, "health")[0] == 200)
        assert wait_for(lambda: beats) == ["/hook"]
    hall.daemon.terminate()
    logged = hall.daemon.stderr.read().decode()
    assert "notify 1 (ntfy): it could not be reached; trying again" in logged
    assert TOPIC not in shown + logged


def test_a_daemon_that_fails_at_each_restart_says_so_once(ntfy, tmp_path):
    flags = "--notify", ntfy.start().url, "--publish", free_endpoint()
    for _ in range(2):
        assert_one_line_error(run("listen", *flags, "--model", tmp_path / "absent.aed"))
    (message,) = ntfy.messages()
    assert "stopped with an error" in message["message"]


def test_the_test_command_fails_in_one_line_until_the_server_is_there(ntfy, tmp_path):
    result = run("notify", ntfy.url)
    assert_one_line_error(result, "notify 1 (ntfy)", "could not be reached")
    assert TOPIC not in result.stderr
    (tmp_path / "a.toml").write_text(f'[[notify]]\nurl = "{ntfy.start().url}"')
    assert run("notify", "--warning", "--config", tmp_path / "a.toml").returncode == 0
    assert ntfy.until("This is a test")["priority"] == 5
