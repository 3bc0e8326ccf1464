"""Audio files, processes and sockets for tests."""

import json
import os
import socket
import subprocess
import sys
import threading
import time
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

import av
import numpy as np
import pytest
import zmq
from msgspec import structs

from aedstream import Detector, Event, Status
from aedstream.evaluation.metrics import Scorer
from aedstream.labels.spans import spans_of
from aedstream.sources import synthesis

RATE_HZ = 16000
AEDSTREAM = [sys.executable, "-m", "aedstream"]
# Only a hang should ever reach this.
PATIENCE_S = int(os.environ.get("PATIENCE_S", 120))
PROJECT = Path(__file__).parent.parent
# Never retrained, so tests that listen with it do not depend on what the built-in model hears.
TINY_MODEL = PROJECT / "tests" / "released" / "models" / "tiny.aed"
TIME = datetime(2027, 1, 4, 9, 30, 12, 340_000, UTC)
EVENT = Event(
    run="9f2c",
    seq=1,
    id=17,
    phase="start",
    source="hall",
    label="dog",
    confidence=0.9,
    onset=12.34,
    offset=None,
    decided=12.52,
    time=TIME,
)
STATUS = Status(
    run="9f2c",
    source="hall",
    state="listening",
    level_dbfs=-50.0,
    clock=0.0,
    dropped_seconds=0.0,
    overruns=0,
    time=TIME,
    open=(),
)


def need(present, package):
    """Skip without a system package, except in CI, which must have installed it."""
    if present:
        return
    message = f"needs the system package {package}"
    if os.environ.get("CI"):
        pytest.fail(message)
    pytest.skip(message)


def write_audio(path, samples, rate_hz=RATE_HZ, codec="pcm_s16le"):
    samples = np.asarray(samples, np.float32).reshape(len(samples), -1)
    layout = {1: "mono", 2: "stereo", 6: "5.1"}[samples.shape[1]]
    with av.open(f"file:{path}", "w") as container:
        stream = container.add_stream(codec, rate=rate_hz, layout=layout)
        frame = av.AudioFrame.from_ndarray(samples.reshape(1, -1), "flt", layout)
        frame.sample_rate = rate_hz
        frame.pts = 0
        container.mux([*stream.encode(frame), *stream.encode(None)])
    return path


def run(*arguments, stdout=subprocess.PIPE, **options):
    command = [*AEDSTREAM, *map(str, arguments)]
    return subprocess.run(
        command, stdout=stdout, stderr=subprocess.PIPE, text=True, timeout=PATIENCE_S, **options
    )


def assert_one_line_error(result, *words):
    assert result.returncode != 0
    assert len(result.stderr.splitlines()) == 1, result.stderr
    for word in words:
        assert word in result.stderr


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def free_endpoint():
    return f"tcp://127.0.0.1:{free_port()}"


def wait_for(condition):
    deadline = time.monotonic() + PATIENCE_S
    while True:
        result = condition()
        if result:
            return result
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.05)


def assert_clocks_agree(first, second):
    wall = datetime.fromisoformat(second["time"]) - datetime.fromisoformat(first["time"])
    assert second["onset"] - first["onset"] == pytest.approx(wall.total_seconds(), abs=0.3)


def events_in(model, samples, **options):
    detector = Detector(model, **options)
    return detector.push(samples) + detector.flush()


def essence(events):
    return [(e.phase, e.label, e.onset, e.offset, e.decided, e.confidence) for e in events]


def agreement(reference, estimate):
    scorer = Scorer()
    scorer.add(spans_of(reference), spans_of(estimate))
    return scorer.figures()["event_f"]


def _matches(body, key, wanted):
    if key not in body:
        return False
    return wanted(body[key]) if callable(wanted) else body[key] == wanted


class PlainSubscriber:
    """What a user would write with pyzmq alone. It keeps every message that it has read."""

    def __init__(self, endpoint):
        self.socket = zmq.Context.instance().socket(zmq.SUB)
        self.socket.linger = 0
        self.socket.subscribe(b"")
        self.socket.connect(endpoint)
        self.messages = []

    def until(self, **wanted):
        """Return the next message whose values equal, or satisfy, those wanted."""
        deadline = time.monotonic() + PATIENCE_S
        while time.monotonic() < deadline and self.socket.poll(1000 * PATIENCE_S):
            body = self._receive()
            if all(_matches(body, key, value) for key, value in wanted.items()):
                return body
        pytest.fail(f"no message with {wanted}; the last were {self.messages[-5:]}")

    def drain(self):
        while self.socket.poll(300):
            self._receive()

    def events(self, phase):
        return [body for _, body in self.messages if body.get("phase") == phase]

    def _receive(self):
        topic, payload = self.socket.recv_multipart()
        self.messages.append((topic.decode(), json.loads(payload)))
        return self.messages[-1][1]


def as_pcm(samples):
    return (32767 * samples).astype("<i2")


class _Stretch(NamedTuple):
    seconds: float
    has_siren: bool


class FedDaemon:
    """A daemon whose source, hall, is its standard input: room tone, or a siren when asked for.

    Audio keeps coming a little faster than real time, after whatever sound has queued.
    """

    def __init__(self, daemon, subscriber):
        self.daemon = daemon
        self.subscriber = subscriber
        self.endpoint = subscriber.socket.last_endpoint.decode()
        rng = np.random.default_rng(1)
        tone = 0.002 * synthesis.coloured_noise(rng, 20 * RATE_HZ, 1)
        self._tone = as_pcm(tone)
        self._siren = as_pcm(tone + 0.2 * synthesis.siren(rng, 20, "yelp"))
        # Each is samples, or a _Stretch.
        self._queue = []
        self._sent = []
        self._has_siren = False
        self._stalled = False
        threading.Thread(target=self._feed, daemon=True).start()

    def _feed(self):
        n_sent = 0
        with suppress(OSError, ValueError):
            while not self._stalled:
                is_queued = bool(self._queue)
                block = self._queue.pop(0) if is_queued else _Stretch(0.1, self._has_siren)
                if isinstance(block, _Stretch):
                    wave = self._siren if block.has_siren else self._tone
                    indices = n_sent + np.arange(round(block.seconds * RATE_HZ))
                    block = wave.take(indices, mode="wrap")
                n_sent += block.size
                self._sent.append(block)
                self.daemon.stdin.write(block.tobytes())
                self.daemon.stdin.flush()
                time.sleep(0 if is_queued else 0.08)

    def sound(self, seconds, siren=False):
        self._has_siren = siren
        self._queue.append(_Stretch(seconds, siren))

    def play(self, samples):
        self._queue.append(as_pcm(samples))

    def start_siren(self):
        self.sound(1)
        self.sound(2, siren=True)
        return self.subscriber.until(phase="start")

    def stop_siren(self):
        self.sound(1.5)
        return self.subscriber.until(phase="end")

    def stall(self):
        self._stalled = True

    def sent(self):
        return np.concatenate(self._sent) / np.float32(32768)


def nearly_deaf_to_knocks(model):
    """It reports them at a sensitivity of 0.8, and not by default."""
    thresholds = list(model.decoder.thresholds)
    usual = thresholds[model.labels.index("knock")]
    thresholds[model.labels.index("knock")] = 0.99999
    decoder = structs.replace(model.decoder, thresholds=tuple(thresholds), eager_threshold=usual)
    return replace(model, decoder=decoder)
