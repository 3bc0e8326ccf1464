"""Raw PCM on standard input."""

import os
import time
from collections.abc import Iterator
from typing import Literal, NamedTuple

import numpy as np

from .base import MAX_BURST_PAUSE_S, Audio
from .timeline import Stamper, StreamTimeline

SampleFormat = Literal["s16le", "s32le", "f32le"]


class _Encoding(NamedTuple):
    dtype: np.dtype
    scale: np.float32


_ENCODINGS = {
    "s16le": _Encoding(np.dtype("<i2"), np.float32(2.0**-15)),
    "s32le": _Encoding(np.dtype("<i4"), np.float32(2.0**-31)),
    "f32le": _Encoding(np.dtype("<f4"), np.float32(1.0)),
}
# More than a pipe holds, so that one read empties it.
_READ_BYTES = 1 << 18


class RawInput:
    """Takes samples as fast as they come, and ends with them."""

    name = "stdin"
    overruns = 0
    max_pause_s = MAX_BURST_PAUSE_S
    wanted_s = 0.0

    def __init__(self, sample_rate_hz: int, n_channels: int, form: SampleFormat) -> None:
        self._rate_hz = sample_rate_hz
        self._n_channels = n_channels
        self._encoding = _ENCODINGS[form]
        self._stopping = False

    def blocks(self) -> Iterator[Audio]:
        stamper = Stamper()
        stamper.restart(self._rate_hz, clock=StreamTimeline)
        bytes_per_instant = self._encoding.dtype.itemsize * self._n_channels
        pending = b""
        while not self._stopping:
            fresh = os.read(0, _READ_BYTES)
            if not fresh:
                break
            pending += fresh
            n_whole = len(pending) - len(pending) % bytes_per_instant
            if n_whole:
                yield from stamper.stamp(self._decode(pending[:n_whole]), time.monotonic())
                pending = pending[n_whole:]
        yield from stamper.release()

    def stop(self) -> None:
        self._stopping = True

    def _decode(self, pcm: bytes) -> np.ndarray:
        samples = np.frombuffer(pcm, self._encoding.dtype).astype(np.float32)
        return (samples * self._encoding.scale).reshape(-1, self._n_channels)
