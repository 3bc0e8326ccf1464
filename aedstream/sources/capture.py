"""A process that records from one PortAudio device to its standard output.

PortAudio sees new devices only when it starts, and can hang for good on a frozen sound server. In
a process of its own it can be restarted or killed without disturbing any other source.

The output is one line of JSON, then blocks of float32, each after a HEADER. The line has the
device's identity if it was found, and an error if it cannot be recorded from.
"""

import json
import os
import signal
import struct
import sys
import threading
import time
from contextlib import suppress
from dataclasses import asdict
from functools import partial
from itertools import product
from typing import Any, NoReturn

from ..errors import AedstreamError
from .devices import Device, Identity, find_device, portaudio
from .ring import Ring

# Samples delivered so far, the monotonic time, the device's overflows, and the ring's.
HEADER = struct.Struct("=qdii")
_RING_S = 4.0
_STALLED_S = 3.0
# PortAudio reports this many channels for ALSA's converting plug, whose resampler is crude.
_PLUG_CHANNELS = 128
_FOLLOWS_THE_SYSTEM = ("default", "pulse", "pipewire")
# A property by which this process knows its own PulseAudio stream.
_TAG = f"aedstream.{os.urandom(8).hex()}"


class _Capture:
    def __init__(self, device: Device, request: dict[str, Any], out: int) -> None:
        sample_rate_hz, block_s = request["sample_rate_hz"], request["block_s"]
        audio, first_error = portaudio(), None
        preferred = [sample_rate_hz] * (device.n_channels != _PLUG_CHANNELS)
        rates_hz = dict.fromkeys([*preferred, device.sample_rate_hz, 48000, 44100, 32000, 8000])
        counts = dict.fromkeys(
            [min(request["n_channels"], device.n_channels), device.n_channels, 1]
        )
        for rate_hz, n_channels in product(rates_hz, counts):
            try:
                self.stream = audio.RawInputStream(
                    device=device.index,
                    samplerate=rate_hz,
                    channels=n_channels,
                    dtype="float32",
                    blocksize=round(block_s * rate_hz),
                    latency=block_s,
                    callback=self._on_block,
                )
                break
            except audio.PortAudioError as error:
                first_error = first_error or error
        else:
            raise AedstreamError(
                f"cannot record from {device.name!r} ({first_error}); "
                "close what is using it, or pass another --device"
            )
        self._ring = Ring(round(_RING_S * rate_hz) * n_channels * 4)
        self._write = partial(os.write, out)
        self.n_delivered = self._n_overflows = 0

    def _on_block(self, block: Any, n_samples: int, _timing: Any, status: Any) -> None:
        self.n_delivered += n_samples
        self._n_overflows += status.input_overflow
        counts = self._n_overflows, self._ring.n_overruns
        self._ring.write_or_drop(
            HEADER.pack(self.n_delivered, time.monotonic(), *counts) + block[:]
        )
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


def main(request: dict[str, Any]) -> NoReturn:
    # These are for the daemon, which ends this process itself.
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.SIG_IGN)
    os.environ[f"PULSE_PROP_{_TAG}"] = _TAG
    out, captures = sys.stdout.fileno(), list[_Capture]()

    def record() -> None:
        facts: dict[str, Any] = {}
        try:
            identity = request["identity"] and Identity(**request["identity"])
            device, identity = find_device(request["wanted"], identity)
            facts["identity"] = asdict(identity)
            capture = _Capture(device, request, out)
        except AedstreamError as error:
            print(json.dumps(facts | {"error": str(error)}), flush=True)
            os._exit(1)
        stream = capture.stream
        facts["rate_hz"] = round(stream.samplerate)
        facts["shape"] = [stream.blocksize, stream.channels]
        print(json.dumps(facts), flush=True)
        waiting.set()
        if not sys.stdin.readline():
            os._exit(0)
        os.set_blocking(out, False)
        captures.append(capture)
        waiting.clear()
        stream.start()
        if device.name not in _FOLLOWS_THE_SYSTEM:
            _exit_when_moved()

    waiting = threading.Event()
    threading.Thread(target=record, daemon=True).start()
    seen = None
    while True:
        time.sleep(_STALLED_S / 2 if captures else _STALLED_S)
        now = [capture.n_delivered for capture in captures]
        if now == seen and not waiting.is_set():
            os._exit(0)
        seen = now


if __name__ == "__main__":
    main(json.loads(sys.argv[1]))
