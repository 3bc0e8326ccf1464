"""Starts the daemon and YAMNet's loop on a microphone, and collects what they publish."""

import json
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import zmq

from aedstream.detector.sensitivity import EAGER_SENSITIVITY

from .processes import running

DEFAULT = "aedstream"
EAGER = f"aedstream, sensitivity {EAGER_SENSITIVITY}"
PEER = "YAMNet"
_POLL_MS = 100


class Received(NamedTuple):
    wall_time: float
    body: Any


@dataclass
class System:
    """A process that publishes."""

    pid: int
    socket: zmq.Socket[bytes]
    start_up_s: float
    received: list[Received] = field(default_factory=list)


def launch(opened: ExitStack, name: str, device: str, yamnet: Path) -> System:
    """Start DEFAULT, EAGER or PEER, and wait for its first message."""
    endpoint = f"ipc://{opened.enter_context(TemporaryDirectory())}/messages"
    listen = ["aedstream", "listen", "--device", device, "--publish", endpoint]
    commands = {
        DEFAULT: listen,
        EAGER: [*listen, "--sensitivity", str(EAGER_SENSITIVITY)],
        PEER: ["benchmarks.loops", "yamnet", device, str(yamnet), endpoint],
    }
    socket: zmq.Socket[bytes] = opened.enter_context(zmq.Context.instance().socket(zmq.SUB))
    socket.reconnect_ivl = 10
    socket.subscribe(b"")
    socket.connect(endpoint)
    launched = time.monotonic()
    process = opened.enter_context(running(*commands[name]))
    while not socket.poll(_POLL_MS):
        if process.poll() is not None:
            raise SystemExit(f"{name} did not start on {device}")
    return System(process.pid, socket, time.monotonic() - launched)


def receive(systems: Sequence[System], is_done: Callable[[], bool]) -> None:
    poller = zmq.Poller()
    for system in systems:
        poller.register(system.socket, zmq.POLLIN)
    while not is_done():
        ready = dict(poller.poll(_POLL_MS))
        wall_time = time.time()
        for system in systems:
            if system.socket in ready:
                body = json.loads(system.socket.recv_multipart()[-1])
                system.received.append(Received(wall_time, body))
