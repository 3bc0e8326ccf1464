"""A microphone, heard through a capture process that is started again whenever it ends."""

import json
import logging
import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import numpy as np

from ..errors import AedstreamError
from .base import Audio
from .capture import HEADER
from .timeline import Stamper

log = logging.getLogger(__name__)
_RETRY_S = 1.5
# Blocks are one step long. Ending each just after a step's end, by more than the resampler holds
# back, saves every decision a wait for the next block.
_LEAD_S = 0.003


class Microphone:
    """wanted is as for find_device. Once found, only that same device is ever opened again."""

    max_pause_s = 0.0

    def __init__(
        self, wanted: str | None, sample_rate_hz: int, block_s: float, n_channels: int = 2
    ) -> None:
        self.name, self.overruns = wanted or "default", 0
        self._request: dict[str, Any] = {
            "wanted": wanted,
            "identity": None,
            "sample_rate_hz": sample_rate_hz,
            "block_s": block_s,
            "n_channels": n_channels,
        }
        self._stopping = threading.Event()
        self._facts: dict[str, Any] | None = None
        self._launch()

    def _launch(self) -> None:
        # -P keeps the current folder from supplying modules.
        command = [sys.executable, "-P", "-m", f"{__package__}.capture", json.dumps(self._request)]
        self._process = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
        )
        self._facts = None

    def open(self) -> None:
        """Wait until the device is open, or raise why it is not."""
        assert self._process.stdout
        if self._facts is None:
            silence = '{"error": "the sound system does not answer; check that it is running"}'
            self._facts = json.loads(self._process.stdout.readline() or silence)
        if "error" in self._facts:
            raise AedstreamError(self._facts["error"])
        self._request["identity"] = self._facts["identity"]
        self.name = self._facts["identity"]["name"]

    def blocks(self) -> Iterator[Audio]:
        stamper, complaint = Stamper(), ""
        while not self._stopping.is_set():
            try:
                self.open()
                complaint = ""
                yield from self._record(stamper)
            except AedstreamError as error:
                if (
                    complaint != (complaint := str(error).partition("; ")[0])
                    and not self._stopping.is_set()
                ):
                    log.warning("%s; waiting for it", complaint)
            finally:
                self._reap()
            if not self._stopping.wait(_RETRY_S if complaint else 0.2):
                self._launch()
        self._reap()

    def _record(self, stamper: Stamper) -> Iterator[Audio]:
        orders, blocks = self._process.stdin, self._process.stdout
        assert orders
        assert blocks
        assert self._facts
        with suppress(BrokenPipeError):
            orders.write(b"\n")
            orders.flush()
        rate_hz, shape = self._facts["rate_hz"], self._facts["shape"]
        resampled = rate_hz != self._request["sample_rate_hz"]
        stamper.restart(rate_hz, trim=max(0, shape[0] - round(_LEAD_S * rate_hz)) * resampled)
        size, overruns_before, n_seen = HEADER.size + 4 * shape[0] * shape[1], self.overruns, 0
        while len(block := blocks.read(size)) == size:
            n_delivered, arrived, n_overflows, n_overruns = HEADER.unpack_from(block)
            self.overruns = overruns_before + n_overflows + n_overruns
            samples = np.ndarray(shape, np.float32, bytearray(block), HEADER.size)
            yield from stamper.stamp(samples, arrived, n_delivered, n_overflows > n_seen)
            n_seen = n_overflows

    def _reap(self) -> None:
        self._process.kill()
        with suppress(BrokenPipeError), self._process:
            pass

    def stop(self) -> None:
        self._stopping.set()
        self._process.kill()
