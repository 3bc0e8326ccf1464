"""Capture from a PortAudio device."""

import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import product
from queue import Empty, SimpleQueue
from typing import Any

import numpy as np

from ..errors import AedstreamError
from .base import Audio
from .devices import Device, portaudio
from .ring import Ring
from .timeline import Timeline

_RING_S = 5.0
_RETRY_S = 1.0
# Blocks are one step long. Ending each just after a step's end, by more than the resampler holds
# back, saves every decision a wait for the next block.
_LEAD_S = 0.003


class _Capture:
    """One opening of a device, with its ring and its timeline."""

    def __init__(self, device: Device, block_s: float, doorbell: SimpleQueue[None]) -> None:
        self._doorbell = doorbell
        self._stream = self._open(device, block_s)
        self._rate_hz = round(self._stream.samplerate)
        self._ring = Ring(round(_RING_S * self._rate_hz), self._stream.channels)
        self._timeline = Timeline()
        self._arrival = (0, 0.0)
        self._n_overflows = self._n_overflows_seen = self._n_taken = 0
        self._n_unaligned = max(0, round((block_s - _LEAD_S) * self._rate_hz))
        self._n_to_trim, self._gap_s = self._n_unaligned, 0.0

    def _open(self, device: Device, block_s: float) -> Any:
        audio, first_error = portaudio(), None
        rates_hz = dict.fromkeys([device.sample_rate_hz, 48000, 44100, 16000, 32000, 8000])
        # Two channels if there are two, since a microphone may be wired to either.
        channel_counts = dict.fromkeys([min(2, device.n_channels), 1, device.n_channels])
        for rate_hz, n_channels in product(rates_hz, channel_counts):
            try:
                return audio.InputStream(
                    device=device.index,
                    samplerate=rate_hz,
                    channels=n_channels,
                    dtype="float32",
                    blocksize=round(block_s * rate_hz),
                    latency=block_s,
                    callback=self._on_block,
                )
            except audio.PortAudioError as error:
                first_error = first_error or error
        raise _unusable(device, first_error)

    def _on_block(self, block: np.ndarray, n_samples: int, _timing: Any, status: Any) -> None:
        self._n_overflows += status.input_overflow
        self._arrival = (self._arrival[0] + n_samples, time.monotonic())
        self._ring.write_or_drop(block)
        if self._doorbell.empty():
            self._doorbell.put(None)

    @property
    def overruns(self) -> int:
        return self._n_overflows + self._ring.n_overruns

    @property
    def active(self) -> bool:
        return bool(self._stream.active)

    def start(self, device: Device) -> None:
        try:
            self._stream.start()
        except portaudio().PortAudioError as error:
            self.close()
            raise _unusable(device, error) from None

    def take(self) -> Iterator[Audio]:
        """Yield what has arrived, unless its place in time is still in doubt."""
        while self._n_taken < self._arrival[0]:
            (n_delivered, arrived), n_overflows = self._arrival, self._n_overflows
            overflowed = n_overflows > self._n_overflows_seen
            lost_s = self._timeline.observe(
                n_delivered / self._rate_hz, arrived, overflowed=overflowed
            )
            if lost_s is None:
                return
            self._n_overflows_seen = n_overflows
            self._note_gap(lost_s)
            if (piece := self._ring.read()) is None:
                return
            n_dropped, samples = piece
            self._note_gap(n_dropped / self._rate_hz)
            n_trimmed = min(self._n_to_trim, len(samples))
            first = self._n_taken + n_dropped + n_trimmed
            self._n_taken += n_dropped + len(samples)
            self._n_to_trim -= n_trimmed
            if self._gap_s:
                self._gap_s += n_trimmed / self._rate_hz
            if n_trimmed < len(samples):
                gap_s, self._gap_s = self._gap_s, 0.0
                captured_at = self._timeline.origin + first / self._rate_hz
                yield Audio(samples[n_trimmed:], self._rate_hz, captured_at, gap_s)

    def _note_gap(self, seconds: float) -> None:
        if seconds:
            self._gap_s += seconds
            self._n_to_trim = self._n_unaligned

    def close(self) -> None:
        self._stream.close(ignore_errors=True)


def _unusable(device: Device, error: Exception | None) -> AedstreamError:
    return AedstreamError(
        f"cannot record from {device.name!r} ({error}); "
        "close what is using it, or pass another --device"
    )


class Microphone:
    """Opens a device at once, records from the first call of blocks, and reopens it if it stops."""

    def __init__(self, device: Device, block_s: float) -> None:
        self.name = device.name
        self._device, self._block_s = device, block_s
        self._doorbell: SimpleQueue[None] = SimpleQueue()
        self._stopping = False
        self._earlier_overruns = 0
        self._capture = _Capture(device, block_s, self._doorbell)

    @property
    def overruns(self) -> int:
        return self._earlier_overruns + self._capture.overruns

    def blocks(self) -> Iterator[Audio]:
        self._capture.start(self._device)
        ends_at = resumes_at = None
        try:
            while not self._stopping:
                if not self._wait() and not self._capture.active:
                    self._reopen()
                    resumes_at = ends_at
                for audio in self._capture.take():
                    if resumes_at is not None:
                        audio = replace(audio, gap_s=audio.captured_at - resumes_at)
                    ends_at = audio.captured_at + len(audio.samples) / audio.sample_rate_hz
                    resumes_at = None
                    yield audio
        finally:
            self._capture.close()

    def stop(self) -> None:
        self._stopping = True
        self._doorbell.put(None)

    def _wait(self) -> bool:
        try:
            self._doorbell.get(timeout=_RETRY_S)
        except Empty:
            return False
        return True

    def _reopen(self) -> None:
        self._capture.close()
        while not self._stopping:
            with suppress(AedstreamError):
                capture = _Capture(self._device, self._block_s, self._doorbell)
                capture.start(self._device)
                self._earlier_overruns, self._capture = self.overruns, capture
                return
            self._wait()
