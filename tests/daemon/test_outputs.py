"""The daemon as a process, with metrics, systemd's socket and subscribers."""

import json
import os
import socket
import sys
from contextlib import closing
from dataclasses import replace
from datetime import datetime

import pytest
from prometheus_client.parser import text_string_to_metric_families

import aedstream
from aedstream.daemon.metrics import MetricsServer
from aedstream.daemon.outputs import Outputs
from aedstream.daemon.settings import Config
from aedstream.queued import ThreadedSink
from aedstream.sinks.alerts import SourceInfo
from aedstream.sinks.settings import Webhook
from tests.daemon.hook import Hook
from tests.daemon.servers import ask
from tests.helpers import EVENT, PATIENCE_S, STATUS, free_port, run, wait_for, write_audio


def metric(address, name, **labels):
    families = text_string_to_metric_families(ask(address, "metrics")[1])
    samples = (sample for family in families for sample in family.samples)
    (value,) = (s.value for s in samples if s.name == f"aedstream_{name}" and s.labels == labels)
    return value


def test_metrics_and_health_follow_the_source(fed):
    address = f"127.0.0.1:{free_port()}"
    hall = fed("--metrics", address)
    assert metric(address, "events_total", source="hall", label="siren") == 0
    hall.start_siren()
    hall.subscriber.until(state="listening")
    code, health = ask(address, "health")
    assert (code, json.loads(health)["sources"]) == (200, {"hall": "listening"})
    assert metric(address, "events_total", source="hall", label="siren") == 1
    hall.stall()
    hall.subscriber.until(state="lost")
    assert ask(address, "health")[0] == 503


def test_a_source_that_has_ended_says_so_while_the_others_go_on(fed, scene, tmp_path):
    address = f"127.0.0.1:{free_port()}"
    path = write_audio(tmp_path / "short.wav", scene[:8000])
    hall = fed("--input", path, "--metrics", address, wait=False)
    hall.subscriber.until(source=str(path), state="ended")
    code, health = ask(address, "health")
    assert (code, json.loads(health)["sources"][str(path)]) == (503, "ended")
    assert metric(address, "state", source=str(path), state="ended") == 1
    hall.subscriber.until(source=str(path), state="ended")
    hall.daemon.terminate()
    hall.subscriber.until(source="hall", state="ended")


@pytest.fixture
def outputs():
    with closing(Outputs(Config(publish="tcp://127.0.0.1:*"))) as opened:
        opened.describe({"hall": SourceInfo(("dog",), "stdin", "-", is_named=True)})
        yield opened


def test_a_status_is_recorded_before_it_is_published(outputs, monkeypatch):
    send = outputs.publisher.send
    states = []

    def spy(status):
        states.append(outputs.statuses["hall"].state)
        return send(status)

    monkeypatch.setattr(outputs.publisher, "send", spy)
    outputs.send(STATUS)
    outputs.send(replace(STATUS, state="lost"))
    assert states == ["listening", "lost"]


def test_counters_leave_out_gaps_and_outlast_a_reload(outputs):
    address = f"127.0.0.1:{free_port()}"
    with Hook([404]) as hook, closing(MetricsServer(address, outputs)):
        outputs.configure(Config(webhooks=(Webhook(url=hook.url),)))
        outputs.send(EVENT)
        wait_for(lambda: outputs.drops()["webhook 1"])
        outputs.configure(Config(webhooks=(Webhook(url=hook.url + "2"),)))
        outputs.send(replace(STATUS, clock=10.0, dropped_seconds=4.0))
        assert metric(address, "dropped_messages_total", sink="webhook 1") == 1
        assert metric(address, "audio_seconds_total", source="hall") == 6
        # The new receiver is told of the sensor that is already on.
        wait_for(lambda: [body["state"] for _, body in hook.posts].count("on") == 2)


def test_a_status_does_not_grow_with_the_number_of_sources(outputs):
    info = outputs.sources["hall"]
    outputs.describe({f"source {number}": info for number in range(500)})
    outputs.send(replace(EVENT, source="source 1"))
    for name in outputs.sources:
        outputs.send(replace(STATUS, source=name))
    assert outputs.statuses["source 499"].latest == {"event/dog/": 1, "status/source 499/": 1}


def test_systemd_hears_of_readiness_and_life(fed, tmp_path_factory):
    path = str(tmp_path_factory.mktemp("s") / "notify")
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
        manager.bind(path)
        manager.settimeout(PATIENCE_S)
        fed(env=os.environ | {"NOTIFY_SOCKET": path})
        assert [manager.recv(99) for _ in range(3)] == [b"READY=1", *[b"WATCHDOG=1"] * 2]


def test_curve_admits_only_listed_clients_to_events_and_store(spawn, fed, tmp_path):
    for name in ("daemon", "friend", "stranger"):
        assert run("keys", tmp_path / name).returncode == 0
    assert (tmp_path / "daemon.key_secret").stat().st_mode & 0o077 == 0
    (tmp_path / "a.toml").write_text(
        'curve = {key = "daemon.key_secret", clients = ["friend.key"]}\nstore.path = "store"'
    )
    hall = fed("--config", tmp_path / "a.toml", wait=False)
    hall.sound(1, siren=True)

    def join(name, **options):
        keys = {"key": tmp_path / f"{name}.key_secret", "server_key": tmp_path / "daemon.key"}
        return aedstream.subscribe(hall.endpoint, **keys, **options)

    with (
        join("stranger", status=True, timeout_s=1.5) as stranger,
        join("friend", resume=tmp_path / "place", timeout_s=PATIENCE_S) as friend,
    ):
        assert next(friend).label == "siren"
        assert list(stranger) == []
    hall.subscriber.drain()
    assert hall.subscriber.messages == []


def test_one_subscriber_hears_many_daemons(fed):
    daemons = fed(), fed()
    endpoints = [hall.endpoint for hall in daemons]
    with aedstream.subscribe(endpoints, status=True, timeout_s=PATIENCE_S) as messages:
        runs = set()
        while len(runs) < 2:
            runs.add(next(messages).run)
        starts = [hall.start_siren() for hall in daemons]
        events = (message for message in messages if isinstance(message, aedstream.Event))
        assert {next(events).run for _ in daemons} == {start["run"] for start in starts}
        assert messages.lost == 0


def test_time_follows_a_step_of_the_wall_clock(fed, tmp_path):
    stepped = (
        "import os, time; real = time.time\n"
        f"time.time = lambda: real() + 86400 * os.path.exists({str(tmp_path / 'step')!r})\n"
        "import aedstream.__main__"
    )
    hall = fed(program=[sys.executable, "-c", stepped])
    before = hall.start_siren()
    hall.stop_siren()
    (tmp_path / "step").touch()
    times = [datetime.fromisoformat(e["time"]) for e in (before, hall.start_siren())]
    assert (times[1] - times[0]).total_seconds() == pytest.approx(86400, abs=PATIENCE_S)


def test_a_sink_that_was_added_counts_toward_health():
    with closing(Outputs(Config(publish="tcp://127.0.0.1:*"))) as outputs:
        sink = ThreadedSink("printer")
        outputs.sinks.append(sink)
        assert outputs.failing() == []
        sink.failing = True
        assert outputs.failing() == ["printer"]
