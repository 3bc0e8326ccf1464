"""Raw PCM on standard input."""

import os
import time
from collections.abc import Iterator
from typing import Literal

import numpy as np

from .base import Audio
from .timeline import Stamper

SampleFormat = Literal["s16le", "s32le", "f32le"]
_TYPES = {"s16le": ("<i2", 2.0**-15), "s32le": ("<i4", 2.0**-31), "f32le": ("<f4", 1.0)}
_READ_BYTES = 1 << 18
_LATE_S = 1.0


class RawInput:
    """Takes samples as fast as they come, and ends with them."""

    name = "stdin"
    overruns = 0
    max_pause_s = 10.0

    def __init__(self, sample_rate_hz: int, n_channels: int, form: SampleFormat) -> None:
        self._rate_hz, self._n_channels = sample_rate_hz, n_channels
        self._type, self._scale = np.dtype(_TYPES[form][0]), np.float32(_TYPES[form][1])
        self._stopping = False

    def blocks(self) -> Iterator[Audio]:
        stamper, rest, size = Stamper(_LATE_S), b"", self._type.itemsize * self._n_channels
        stamper.restart(self._rate_hz)
        while not self._stopping and (fresh := os.read(0, _READ_BYTES)):
            rest += fresh
            if whole := len(rest) - len(rest) % size:
                samples = np.frombuffer(rest[:whole], self._type).astype(np.float32) * self._scale
                yield from stamper.stamp(samples.reshape(-1, self._n_channels), time.monotonic())
                rest = rest[whole:]
        yield from stamper.release()

    def stop(self) -> None:
        self._stopping = True
