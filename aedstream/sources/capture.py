"""A process that records from one PortAudio device to its standard output.

PortAudio sees new devices only when it starts, and can hang for good on a frozen sound server. In
a process of its own it can be restarted or killed without disturbing any other source.

It takes a Request, as JSON, for its argument. It writes one line of JSON, which has the device's
identity if it was found, and then either an error, or rate_hz and the shape of a block. Once it has
read a line from standard input, it writes blocks of float32, each after a HEADER.
"""

import json
import os
import signal
import struct
import sys
import threading
import time
from contextlib import suppress
from dataclasses import asdict, dataclass
from functools import partial
from itertools import product
from typing import Any, NoReturn, Self

from ..errors import AedstreamError
from .devices import Device, Identity, find_device, portaudio
from .ring import Ring

# Samples delivered so far, the monotonic time, the device's overflows, and the ring's.
HEADER = struct.Struct("=qdii")
SAMPLE_BYTES = 4
# How long the reader may fall behind before audio is dropped.
_RING_S = 4.0
# Recording that stands still for this long is given up. Opening a device gets twice as long.
_STALLED_S = 3.0
# PortAudio reports this many channels for ALSA's converting plug, whose resampler is crude.
_PLUG_CHANNELS = 128
# These are tried if a device takes neither the rate that was asked for nor its default.
_FALLBACK_RATES_HZ = (48000, 44100, 32000, 8000)
_FOLLOWS_THE_SYSTEM = ("default", "pulse", "pipewire")
# A property by which this process knows its PulseAudio stream.
_TAG = f"aedstream.{os.urandom(8).hex()}"


@dataclass(frozen=True, kw_only=True)
class Request:
    """wanted and identity are as for find_device. The device may give another rate or count."""

    wanted: str | None
    identity: Identity | None
    sample_rate_hz: int
    block_s: float
    n_channels: int

    def to_json(self) -> str:
        return json.dumps(asdict(self))

    @classmethod
    def from_json(cls, text: str) -> Self:
        values = json.loads(text)
        if values["identity"]:
            values["identity"] = Identity(**values["identity"])
        return cls(**values)


def _formats_to_try(device: Device, request: Request) -> list[tuple[int, int]]:
    """Each pair of a rate and a number of channels once, the best first."""
    rates_hz = [device.sample_rate_hz, *_FALLBACK_RATES_HZ]
    if device.n_channels != _PLUG_CHANNELS:
        rates_hz.insert(0, request.sample_rate_hz)
    channel_counts = [min(request.n_channels, device.n_channels), device.n_channels, 1]
    return list(dict.fromkeys(product(rates_hz, channel_counts)))


class _Capture:
    """An open stream, whose callback writes each block to a file descriptor without waiting."""

    def __init__(self, device: Device, request: Request, descriptor: int) -> None:
        self.device = device
        self.stream = self._open_stream(request)
        ring_samples = round(_RING_S * self.stream.samplerate)
        self._ring = Ring(ring_samples * self.stream.channels * SAMPLE_BYTES)
        self._write = partial(os.write, descriptor)
        self.n_delivered = 0
        self._n_overflows = 0

    def _open_stream(self, request: Request) -> Any:
        audio = portaudio()
        errors = []
        for rate_hz, n_channels in _formats_to_try(self.device, request):
            try:
                return audio.RawInputStream(
                    device=self.device.index,
                    samplerate=rate_hz,
                    channels=n_channels,
                    dtype="float32",
                    blocksize=round(request.block_s * rate_hz),
                    latency=request.block_s,
                    callback=self._on_block,
                )
            except audio.PortAudioError as error:
                errors.append(error)
        raise AedstreamError(
            f"cannot record from {self.device.name!r} ({errors[0]}); "
            "close what is using it, or pass another --device"
        )

    def _on_block(self, block: Any, n_samples: int, _timing: Any, status: Any) -> None:
        self.n_delivered += n_samples
        if status.input_overflow:
            self._n_overflows += 1
        header = HEADER.pack(
            self.n_delivered, time.monotonic(), self._n_overflows, self._ring.n_overruns
        )
        self._ring.write_or_drop(header + block[:])
        try:
            self._ring.drain(self._write)
        except BrokenPipeError:
            os._exit(0)


def _exit_when_moved() -> None:
    """When its microphone goes, PulseAudio hands a stream to another without telling it."""
    with suppress(Exception):  # there may be no PulseAudio, in any number of ways
        import pulsectl

        def wake(_event: object) -> NoReturn:
            raise pulsectl.PulseLoopStop

        pulse = pulsectl.Pulse("aedstream", connect=False)
        pulse.connect(autospawn=False)
        pulse.event_mask_set("source_output")
        pulse.event_callback_set(wake)
        sources = set()
        while True:
            for output in pulse.source_output_list():
                if _TAG in output.proplist:
                    sources.add(output.source)
            if len(sources) > 1:
                os._exit(0)
            if not sources:
                return
            pulse.event_listen()


def _open_and_reply(request: Request) -> _Capture:
    """Write the line of JSON, and exit if it holds an error."""
    reply: dict[str, Any] = {}
    try:
        device, identity = find_device(request.wanted, request.identity)
        reply["identity"] = asdict(identity)
        capture = _Capture(device, request, sys.stdout.fileno())
    except AedstreamError as error:
        reply["error"] = str(error)
        print(json.dumps(reply), flush=True)
        os._exit(1)
    reply["rate_hz"] = round(capture.stream.samplerate)
    reply["shape"] = [capture.stream.blocksize, capture.stream.channels]
    print(json.dumps(reply), flush=True)
    return capture


class _Recorder:
    """One thread calls PortAudio, and another ends the process if the first gets nowhere."""

    def __init__(self) -> None:
        self._awaits_order = False
        self._started: _Capture | None = None

    def record(self, request: Request) -> None:
        capture = _open_and_reply(request)
        self._awaits_order = True
        if not sys.stdin.readline():
            os._exit(0)
        os.set_blocking(sys.stdout.fileno(), False)
        self._started = capture
        self._awaits_order = False
        capture.stream.start()
        if capture.device.name not in _FOLLOWS_THE_SYSTEM:
            _exit_when_moved()

    def exit_when_stalled(self) -> NoReturn:
        """A stall is two looks in a row that find the same progress."""
        last_progress = None
        while True:
            time.sleep(_STALLED_S / 2 if self._started else _STALLED_S)
            progress = self._started.n_delivered if self._started else "not started"
            if progress == last_progress and not self._awaits_order:
                os._exit(0)
            last_progress = progress


def main(request: Request) -> NoReturn:
    # These are for the daemon, which ends this process itself.
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.SIG_IGN)
    os.environ[f"PULSE_PROP_{_TAG}"] = _TAG
    recorder = _Recorder()
    threading.Thread(target=recorder.record, args=(request,), daemon=True).start()
    recorder.exit_when_stalled()


if __name__ == "__main__":
    main(Request.from_json(sys.argv[1]))
