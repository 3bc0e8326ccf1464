"""The daemon as a process, with metrics, systemd's socket and subscribers."""

import json
import os
import socket
import sys
from datetime import datetime
from urllib.error import HTTPError
from urllib.request import urlopen

import pytest
from prometheus_client.parser import text_string_to_metric_families

import aedstream
from tests.helpers import PATIENCE_S, free_port, run


def test_metrics_and_health_follow_the_source(fed):
    address = f"127.0.0.1:{free_port()}"
    hall = fed("--metrics", address)
    hall.start_siren()
    hall.subscriber.until(state="listening")
    with urlopen(f"http://{address}/health") as answer:
        assert json.load(answer)["sources"] == {"hall": "listening"}
    with urlopen(f"http://{address}/metrics") as answer:
        families = text_string_to_metric_families(answer.read().decode())
    (events,) = (family for family in families if family.name == "aedstream_events")
    assert [(s.labels, s.value) for s in events.samples] == [
        ({"source": "hall", "label": "siren"}, 1)
    ]
    hall.stall()
    hall.subscriber.until(state="lost")
    hall.subscriber.until(state="lost")  # a message is published just before it is counted
    with pytest.raises(HTTPError, match="503"):
        urlopen(f"http://{address}/health")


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
    assert (times[1] - times[0]).days == 1
