"""A real daemon during a fire alarm, through a seeded sequence of everything that can go wrong."""

import json
import os
import random
import signal
import sqlite3
import subprocess
import threading
import time
from contextlib import closing, suppress
from dataclasses import replace

import numpy as np
import pytest

from aedstream.model.file import save_model
from aedstream.sources import synthesis
from tests.daemon.hook import Hook
from tests.daemon.servers import ask
from tests.helpers import RATE_HZ, as_pcm, free_port, wait_for

NODE = "aedstream/pi"
SENSOR = f"{NODE}/hall/sound/smoke_alarm"
AVAILABILITY = f"{NODE}/availability", f"{NODE}/hall/availability"
SEEDS = range(int(os.environ.get("MISHAP_SEEDS", 2)))


class Room:
    """Sends a smoke alarm at its real pace. Audio can be held up, or lost."""

    def __init__(self, pipe):
        rng = np.random.default_rng(0)
        quiet = 0.002 * synthesis.coloured_noise(rng, 16 * RATE_HZ, 1)
        self._quiet = as_pcm(quiet)
        self._sound = as_pcm(quiet + 0.15 * synthesis.smoke_alarm(rng, 16))
        self._pipe = pipe
        self._n_sent = 0
        # The first seconds come at once, so that the alarm is soon confirmed.
        self._began = time.monotonic() - 9
        self.mode = "flowing"
        threading.Thread(target=self._send, daemon=True).start()

    def _send(self):
        with suppress(OSError, ValueError):
            while True:
                n_due = round((time.monotonic() - self._began) * RATE_HZ)
                if self.mode == "flowing":
                    at = np.arange(self._n_sent, n_due) - RATE_HZ
                    block = np.where(
                        at < 0, self._quiet[at % 99], self._sound.take(at, mode="wrap")
                    )
                    self._pipe.write(block.tobytes())
                    self._pipe.flush()
                if self.mode != "held up":
                    self._n_sent = n_due
                time.sleep(0.05)

    def fall_quiet(self):
        self._sound = self._quiet
        self._began -= 30


class House:
    """The daemon, its outputs, and a method for each mishap."""

    def __init__(self, listen, broker, hook, model, folder, rng):
        self.broker = broker
        self.hook = hook
        self.model = model
        self.folder = folder
        self.rng = rng
        self.metrics = f"127.0.0.1:{free_port()}"
        self.settings = {"sensitivity": 0.5, "token": 0, "prefix": "homeassistant"}
        self.n_losses = 0
        save_model(model, folder / "m.aed")
        self._write_settings()
        flags = "--config", folder / "a.toml", "--input", "-", "--name", "hall"
        self.daemon, self.subscriber = listen(
            *flags, model=None, stdin=subprocess.PIPE, stderr=subprocess.PIPE
        )
        self.room = Room(self.daemon.stdin)

    def _write_settings(self):
        (self.folder / "a.toml").write_text(
            f'model = "m.aed"\nmetrics = "{self.metrics}"\nstore.path = "store"\n'
            f"sensitivity = {self.settings['sensitivity']}\n"
            '[rules."*"]\ncount = 2\ncooldown_s = 300\n'
            f'[mqtt]\nurl = "{self.broker.url}"\nca_file = "{self.broker.certificate}"\n'
            f'node = "pi"\ndiscovery_prefix = "{self.settings["prefix"]}"\n'
            f'[[webhooks]]\nurl = "{self.hook.url}"\nlabels = ["smoke_alarm"]\n'
            f'headers.Token = "{self.settings["token"]}"\n'
        )

    def _reload(self, **changes):
        self.settings |= changes
        self._write_settings()
        self.daemon.send_signal(signal.SIGHUP)
        next(line for line in self.daemon.stderr if b"reloaded" in line)

    def _await_lost(self):
        self.subscriber.drain()
        self.subscriber.until(state="lost")
        assert self.health()["sources"] == {"hall": "lost"}

    def health(self):
        code, text = ask(self.metrics, "health")
        health = json.loads(text)
        assert (code == 200) == health["healthy"]
        assert not health["healthy"] or health["sources"] == {"hall": "listening"}
        return health

    def posted(self, label):
        return [body["state"] for body in self.hook.accepted if body["label"] == label]

    def change_sensitivity(self):
        self._reload(sensitivity=self.rng.choice([0.2, 0.4, 0.7]))

    def change_model(self):
        save_model(replace(self.model, about={"n": str(self.rng.random())}), self.folder / "m.aed")
        self._reload()

    def change_outputs(self):
        self._reload(token=self.rng.random(), prefix=f"home{self.rng.randrange(99)}")

    def stall(self):
        self.room.mode = "held up"
        time.sleep(self.rng.uniform(1.5, 4))
        self.room.mode = "flowing"

    def lose_audio(self):
        self.subscriber.drain()
        self.subscriber.until(state="listening")
        self.room.mode = "lost"
        self._await_lost()
        wait_for(lambda: self.posted(None)[-1] == "lost")
        self.broker.until(AVAILABILITY[1], "offline")
        self.room.mode = "flowing"
        self.subscriber.until(state="listening")
        self.n_losses += 1

    def break_the_receiver(self):
        self.hook.answer = lambda body: 503
        mend = threading.Timer(
            self.rng.uniform(4, 8), setattr, [self.hook, "answer", lambda _: 200]
        )
        mend.start()

    def restart_the_broker(self):
        self.broker.process.kill()
        self.broker.process.wait()
        wait_for(lambda: "mqtt" in self.health()["failing_outputs"])
        self.broker.start()


def mqtt_all_clears(history):
    """Count the moments after the first ON at which Home Assistant would have shown off."""
    state = {}
    count = 0
    for topic, payload in history[history.index((SENSOR, "ON")) :]:
        state[topic] = payload
        is_available = all(state.get(topic, "online") == "online" for topic in AVAILABILITY)
        count += is_available and state[SENSOR] not in ("ON", "None")
    return count


@pytest.mark.parametrize("seed", SEEDS)
def test_no_output_says_that_all_is_well_during_an_alarm(listen, broker, model, tmp_path, seed):
    rng = random.Random(seed)
    with Hook() as hook:
        house = House(listen, broker, hook, model, tmp_path, rng)
        subscriber = house.subscriber
        subscriber.until(phase="start", label="smoke_alarm")
        wait_for(lambda: house.posted("smoke_alarm"))
        broker.until(SENSOR, "ON")
        mishaps = [
            house.change_sensitivity,
            house.change_model,
            house.change_outputs,
            house.stall,
            house.lose_audio,
            house.break_the_receiver,
            house.restart_the_broker,
        ]
        mishaps += rng.choices(mishaps, k=3)
        rng.shuffle(mishaps)
        for mishap in mishaps:
            mishap()
            time.sleep(rng.uniform(0, 1))
        subscriber.drain()
        subscriber.until(open=lambda events: "smoke_alarm" in [e["label"] for e in events])
        wait_for(lambda: house.posted("smoke_alarm")[-1] == "on")
        wait_for(lambda: house.health()["healthy"])
        broker.until(SENSOR, "ON")

        assert "off" not in house.posted("smoke_alarm")
        assert mqtt_all_clears(list(broker.history)) == 0
        ends = [end for end in subscriber.events("end") if end["label"] == "smoke_alarm"]
        assert 1 <= len(ends) <= house.n_losses
        assert {end["reason"] for end in ends} == {"lost"}

        house.room.fall_quiet()
        assert subscriber.until(phase="end", label="smoke_alarm")["reason"] == "offset"
        wait_for(lambda: house.posted("smoke_alarm")[-1] == "off")
        broker.until(SENSOR, "OFF")
        house.daemon.terminate()
        wait_for(lambda: house.posted(None)[-1] == "ended")
        broker.until(AVAILABILITY[0], "offline")
        assert house.daemon.wait() == 0
    with closing(sqlite3.connect(tmp_path / "store" / "events.sqlite")) as database:
        query = "SELECT reason FROM events WHERE label = 'smoke_alarm' ORDER BY number"
        assert [row[0] for row in database.execute(query)] == ["lost"] * len(ends) + ["offset"]
