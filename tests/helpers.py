"""Audio files, processes and sockets for tests."""

import json
import os
import socket
import subprocess
import sys
import time

import av
import numpy as np
import pytest
import zmq

from aedstream.evaluation.metrics import Scorer
from aedstream.labels.spans import spans_of

RATE_HZ = 16000
AEDSTREAM = [sys.executable, "-m", "aedstream"]
# Only a hang should ever reach this.
PATIENCE_S = 120


def need(present, package):
    """Skip without a system package, except in CI, which must have installed it."""
    if not present:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(
            f"needs the system package {package}"
        )


def write_audio(path, samples, rate_hz=RATE_HZ, codec="pcm_s16le"):
    samples = np.asarray(samples, np.float32).reshape(len(samples), -1)
    layout = {1: "mono", 2: "stereo", 6: "5.1"}[samples.shape[1]]
    with av.open(f"file:{path}", "w") as container:
        stream = container.add_stream(codec, rate=rate_hz, layout=layout)
        frame = av.AudioFrame.from_ndarray(samples.reshape(1, -1), "flt", layout)
        frame.sample_rate, frame.pts = rate_hz, 0
        container.mux([*stream.encode(frame), *stream.encode(None)])
    return path


def run(*arguments, **options):
    command = [*AEDSTREAM, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE_S, **options)


def assert_one_line_error(result, *words):
    assert result.returncode != 0
    assert len(result.stderr.splitlines()) == 1, result.stderr
    for word in words:
        assert word in result.stderr


def free_endpoint():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return f"tcp://127.0.0.1:{probe.getsockname()[1]}"


def essence(events):
    return [(e.phase, e.label, e.onset, e.offset, e.decided, e.confidence) for e in events]


def agreement(reference, estimate):
    scorer = Scorer()
    scorer.add(spans_of(reference), spans_of(estimate))
    return scorer.figures()["event_f"]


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
            if all(
                key in body and (value(body[key]) if callable(value) else body[key] == value)
                for key, value in wanted.items()
            ):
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
