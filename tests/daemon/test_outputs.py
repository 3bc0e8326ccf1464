"""The daemon as a process, with a real broker, webhooks, metrics and systemd's socket."""

import json
import os
import re
import signal
import socket
import subprocess
import sys
from datetime import datetime
from urllib.error import HTTPError
from urllib.request import urlopen

import pytest
from prometheus_client.parser import text_string_to_metric_families

import aedstream
from tests.daemon.servers import PASSWORD, Broker, Hook
from tests.helpers import PATIENCE_S, free_port, run, wait_for

SIREN, ONLINE = "aedstream/pi/hall/sound/siren", "aedstream/pi/availability"


@pytest.fixture
def broker(spawn, tmp_path):
    started = Broker(spawn, tmp_path)
    yield started
    started.client.loop_stop()


@pytest.fixture
def home(broker, fed, tmp_path):
    (tmp_path / "a.toml").write_text(
        f'[mqtt]\nurl = "{broker.url}"\nca_file = "broker.crt"\nnode = "pi"\n'
        '[rules."*"]\nhold_s = 0'
    )
    return fed("--config", tmp_path / "a.toml", stderr=subprocess.PIPE)


def test_home_assistant_discovers_sensors_that_follow_events(broker, home, model):
    broker.until(ONLINE, "online")
    broker.until("aedstream/pi/hall/availability", "online")
    wait_for(lambda: sum("/config" in t for t in list(broker.state)) > len(model.all_labels))
    broker.until(SIREN, "OFF")
    state = broker.state.copy()
    configs = {t: json.loads(p) for t, p in state.items() if t.startswith("homeassistant/")}
    assert all(re.fullmatch(r"\w+/(binary_)?sensor/[\w-]+/[\w-]+/config", t) for t in configs)
    assert len({config["unique_id"] for config in configs.values()}) == len(model.all_labels) + 1
    siren = configs["homeassistant/binary_sensor/aedstream_pi_hall/siren/config"]
    assert (siren["state_topic"], siren["device_class"]) == (SIREN, "sound")

    home.start_siren()
    broker.until(SIREN, "ON")
    assert [broker.state[entry["topic"]] for entry in siren["availability"]] == ["online"] * 2
    assert json.loads(broker.state[siren["json_attributes_topic"]])["label"] == "siren"
    assert -120 < float(wait_for(lambda: broker.state.get("aedstream/pi/hall/level"))) < 0
    home.daemon.terminate()
    broker.until(ONLINE, "offline")
    assert broker.state[SIREN] == "OFF"
    assert PASSWORD.encode() not in home.daemon.communicate(timeout=PATIENCE_S)[1]


def test_no_sensor_stays_on_when_the_broker_hangs_and_restarts(broker, home):
    broker.until(ONLINE, "online")
    home.start_siren()
    broker.until(SIREN, "ON")
    broker.process.send_signal(signal.SIGSTOP)
    home.stop_siren()
    home.start_siren()
    home.stop_siren()
    broker.process.kill()
    home.subscriber.until(dropped_messages=lambda drops: drops["mqtt"])
    broker.start()
    broker.until(SIREN, "OFF")
    home.daemon.kill()
    broker.until(ONLINE, "offline")


def test_a_wrong_password_is_named_and_detection_goes_on(broker, fed, tmp_path):
    (tmp_path / "a.toml").write_text('[mqtt]\nca_file = "broker.crt"')
    url = broker.url.replace(PASSWORD, "wrong")
    hall = fed("--config", tmp_path / "a.toml", "--mqtt", url, stderr=subprocess.PIPE)
    next(line for line in hall.daemon.stderr if b"Not authorized" in line)
    hall.start_siren()


def test_a_webhook_is_retried_and_one_that_hangs_delays_nothing(fed, tmp_path):
    with Hook([503]) as flaky, Hook([None] * 9) as hung, Hook([404] * 9) as gone:
        login = flaky.url.replace("//", "//me:p%40ss@")
        (tmp_path / "a.toml").write_text(
            f'webhooks = [{{url = "{login}"}}, {{url = "{hung.url}"}}, {{url = "{gone.url}"}}]\n'
            "rules.siren.hold_s = 0"
        )
        hall = fed("--config", tmp_path / "a.toml")
        hall.start_siren()
        hall.stop_siren()
        wait_for(lambda: len(flaky.posts) == 3)
        hall.subscriber.until(dropped_messages=lambda drops: drops["webhook 3"] == 2)
    assert [body["state"] for _, body in flaky.posts] == ["on", "on", "off"]
    headers, body = flaky.posts[-1]
    assert (headers["Authorization"], body["event"]["phase"]) == ("Basic bWU6cEBzcw==", "end")
    assert len(gone.posts) == 2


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
