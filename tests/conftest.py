import os
import shutil
import signal
import subprocess
import time
from contextlib import closing
from ctypes.util import find_library
from pathlib import Path

import numpy as np
import pytest
from hypothesis import settings

from aedstream import load_model
from aedstream.sources import synthesis
from tests.daemon.broker import Broker
from tests.helpers import (
    AEDSTREAM,
    PATIENCE_S,
    RATE_HZ,
    TINY_MODEL,
    FedDaemon,
    PlainSubscriber,
    events_in,
    free_endpoint,
    need,
    write_audio,
)

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def private_state(tmp_path_factory, monkeypatch):
    """What a daemon remembers between runs stays out of the user's home, and of other tests."""
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path_factory.mktemp("state")))


@pytest.fixture(scope="session")
def model():
    return load_model(TINY_MODEL)


@pytest.fixture(scope="session")
def built_in():
    return load_model()


@pytest.fixture(scope="session")
def scene():
    """The demo's scene, on the grid of 16-bit audio so that files hold it exactly."""
    return np.round(synthesis.demo_scene()[0] * 32768) / 32768


@pytest.fixture(scope="session")
def scene_file(scene, tmp_path_factory):
    return write_audio(tmp_path_factory.mktemp("audio") / "scene.wav", scene)


@pytest.fixture(scope="session")
def scene_events(model, scene):
    return events_in(model, scene)


@pytest.fixture(scope="session")
def siren_file(tmp_path_factory):
    """A second of room tone, then a siren that outlasts any test."""
    rng = np.random.default_rng(0)
    samples = np.r_[np.zeros(RATE_HZ), 0.2 * synthesis.siren(rng, 60, "yelp")]
    samples += 0.002 * synthesis.coloured_noise(rng, samples.size, 1)
    return write_audio(tmp_path_factory.mktemp("audio") / "siren.wav", samples)


@pytest.fixture
def spawn():
    """Start processes that do not outlive the test."""
    started = []

    def start(command, **options):
        started.append(subprocess.Popen(list(map(str, command)), **options))
        return started[-1]

    yield start
    for process in started:
        process.kill()
        process.wait()


@pytest.fixture
def broker(spawn, tmp_path):
    with closing(Broker(spawn, tmp_path)) as started:
        yield started


@pytest.fixture
def listen(spawn):
    """Start `aedstream listen`, and return it with a subscriber that has had a status from it.

    It listens with the tiny model, unless the arguments name another. model=None leaves the choice
    to a settings file.
    """
    subscribers = []

    def start(*arguments, program=AEDSTREAM, model=TINY_MODEL, wait=True, **options):
        if model:
            arguments = ("--model", model, *arguments)
        endpoint = free_endpoint()
        subscribers.append(PlainSubscriber(endpoint))
        options.setdefault("stdout", subprocess.DEVNULL)
        daemon = spawn([*program, "listen", "--publish", endpoint, *arguments], **options)
        if wait:
            subscribers[-1].until(state=bool)
        return daemon, subscribers[-1]

    yield start
    for subscriber in subscribers:
        subscriber.socket.close()


@pytest.fixture
def fed(listen):
    def start(*arguments, name="hall", wait=True, **options):
        flags = "--input", "-", "--name", name
        hall = FedDaemon(*listen(*flags, *arguments, stdin=subprocess.PIPE, wait=False, **options))
        if wait:
            hall.subscriber.until(state="listening", clock=bool)
        return hall

    return start


class VirtualMicrophone:
    """A private PulseAudio server whose null sink PortAudio sees as the input device "virtual".

    Once plugged in, the sink loft is the device "upstairs".
    """

    def __init__(self, folder, spawn):
        self._spawn = spawn
        self._modules = {}
        (folder / "alsa.conf").write_text(
            "pcm.virtual { type pulse; device air.monitor }\n"
            "pcm.upstairs { type pulse; device loft.monitor }"
        )
        self.env = os.environ | {
            "PULSE_SERVER": f"unix:{folder}/socket",
            "PULSE_COOKIE": str(folder / "cookie"),
            "ALSA_CONFIG_PATH": f"/usr/share/alsa/alsa.conf:{folder}/alsa.conf",
        }
        private = dict.fromkeys(["HOME", "XDG_RUNTIME_DIR", "XDG_CONFIG_HOME"], str(folder))
        private |= {
            f"DBUS_{bus}_BUS_ADDRESS": f"unix:path={folder}/none" for bus in ("SESSION", "SYSTEM")
        }
        self.server = spawn(
            [
                *("pulseaudio", "-n", "--exit-idle-time=-1", "--use-pid-file=no", "--disable-shm"),
                f"--load=module-native-protocol-unix socket={folder}/socket auth-anonymous=1",
            ],
            env=self.env | private,
        )
        deadline = time.monotonic() + PATIENCE_S
        while self.pactl("info", check=False).returncode:
            assert self.server.poll() is None, "PulseAudio stopped"
            assert time.monotonic() < deadline, "PulseAudio did not start"
            time.sleep(0.05)
        self.plug()

    def pactl(self, *arguments, check=True):
        return subprocess.run(["pactl", *arguments], env=self.env, capture_output=True, check=check)

    def plug(self, sink="air"):
        options = f"sink_name={sink} rate=48000 channels=1 norewinds=1"
        self._modules[sink] = self.pactl("load-module", "module-null-sink", options).stdout.strip()

    def unplug(self):
        self.pactl("unload-module", self._modules["air"])

    def freeze(self):
        self.server.send_signal(signal.SIGSTOP)

    def play(self, path, sink="air"):
        return self._spawn(
            ["paplay", f"--device={sink}", "--latency-msec=500", path],
            env=self.env,
            stderr=subprocess.DEVNULL,
        )


@pytest.fixture
def microphone(tmp_path_factory, spawn):
    need(find_library("portaudio"), "libportaudio2")
    need(shutil.which("pulseaudio"), "pulseaudio")
    need(shutil.which("paplay"), "pulseaudio-utils")
    need(
        any(Path("/usr").glob("lib/*/alsa-lib/libasound_module_pcm_pulse.so")), "libasound2-plugins"
    )
    return VirtualMicrophone(tmp_path_factory.mktemp("pulse"), spawn)
