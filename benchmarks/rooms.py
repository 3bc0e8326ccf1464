"""Plays labelled scenes into PulseAudio's virtual microphones, and tells when they began."""

import os
import subprocess
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy import signal

from aedstream.labels.spans import Span
from aedstream.sources.files import write_clip
from aedstream.sources.timeline import Clock
from train.recordings import Recordings

from .loops import RATE_HZ
from .processes import started

# The scenes follow this much noise, to align by.
ALIGN_S = 3
_SAMPLE_BYTES = 4
_READ_BYTES = 65536


class Room(NamedTuple):
    """A PortAudio input, the sink that feeds it, and what is played there."""

    device: str
    sink: str
    path: Path
    duration_s: float
    reference: list[Span]


def _noise() -> np.ndarray:
    return np.random.default_rng(0).normal(0, 0.01, ALIGN_S * RATE_HZ)


def share_scenes(
    home: Recordings, devices: Sequence[str], sinks: Sequence[str], seconds: float, folder: Path
) -> list[Room]:
    """Deal scenes from all over the set to the rooms, until each has seconds or none is left."""
    scenes = np.random.default_rng(0).permutation(np.array(list(home.audio)))
    rooms = []
    for number, (device, sink) in enumerate(zip(devices, sinks, strict=True)):
        parts = [_noise()]
        duration_s = float(ALIGN_S)
        reference = []
        for scene in scenes[number :: len(devices)]:
            if duration_s >= seconds:
                break
            reference += [span.later_by(duration_s) for span in home.reference[scene]]
            parts.append(home.audio[scene])
            duration_s += parts[-1].size / RATE_HZ
        path = folder / f"{number}.wav"
        write_clip(path, np.concatenate(parts), RATE_HZ)
        rooms.append(Room(device, sink, path, duration_s, reference))
    return rooms


@contextmanager
def playing(room: Room) -> Iterator[None]:
    with started(["paplay", "-d", room.sink, "--latency-msec=2000", room.path]):
        yield


def when_it_began(room: Room) -> float:
    """Listen for the noise, and return the wall time at which its first sample was in the room.

    A virtual microphone gives out each piece of sound before it is played. A real one cannot, so a
    piece counts as ending when it is given out. parec gets the pieces as they are, and asks for a
    latency too long to change their size.
    """
    command = ["parec", "-d", f"{room.sink}.monitor", "--latency-msec=200", "--raw"]
    command += ["--format=float32le", f"--rate={RATE_HZ}", "--channels=1"]
    clock = Clock()
    content = b""
    heard_s = 0.0
    with started(command, stdout=subprocess.PIPE) as recorder:
        assert recorder.stdout
        while heard_s < ALIGN_S:
            piece = os.read(recorder.stdout.fileno(), _READ_BYTES)
            if not piece:
                raise SystemExit(f"cannot record from the sink {room.sink}")
            content += piece
            heard_s = len(content) / _SAMPLE_BYTES / RATE_HZ
            clock.observe(heard_s, time.time())
    recording = np.frombuffer(content, np.float32, ALIGN_S * RATE_HZ)
    # The middle second is heard whether the player or the recorder was the first to start.
    middle = _noise()[RATE_HZ : 2 * RATE_HZ]
    lag = signal.correlate(recording, middle, "valid").argmax() - RATE_HZ
    return clock.origin + lag / RATE_HZ
