"""Feeds open pages their spectra, scores and messages. With none open, it costs nothing."""

import asyncio
import base64
import json
from collections import deque
from contextlib import suppress
from typing import Any

import numpy as np
from aiohttp import web

from ..daemon.supervisor import Daemon
from ..detector.detector import Detector
from ..detector.spectrum import MelSpectrum, silent_power
from ..messages import wire
from ..model.decoders import logit
from ..model.forests import ForestScores

_FRAME_S, _MAX_PAGES, _QUEUE_UPDATES = 0.1, 50, 300
_MAX_PICTURES, _COLUMN_S = 16, 0.04
# Scores are drawn in log-odds, from here to the threshold.
_LOWEST_LOG_ODDS = -4.0


class _Tap:
    """Called on a source's thread, where it only keeps references. The rest is done in drain."""

    def __init__(self, detector: Detector) -> None:
        self.detector, self._spec = detector, detector.model.features.for_display()
        self._mel = MelSpectrum(self._spec)
        self._hops = max(1, round(_COLUMN_S * self._spec.frame_rate_hz))
        self._power = np.empty((0, self._spec.n_bands), np.float32)
        self._seen: deque[tuple[np.ndarray, np.ndarray]] = deque(maxlen=500)

    def __call__(self, samples: np.ndarray, _ballots: ForestScores) -> None:
        self._seen.append((samples, self.detector.evidence()))

    def drain(self) -> dict[str, Any] | None:
        """Spectra are bytes of half a decibel, and a score is 1 at its label's threshold."""
        if not (seen := [self._seen.popleft() for _ in range(len(self._seen))]):
            return None
        samples, evidences = zip(*seen, strict=True)
        power = np.concatenate([self._power, self._mel.push(np.concatenate(samples, axis=1))[0]])
        whole = len(power) - len(power) % self._hops
        self._power, power = power[whole:], power[:whole].reshape(-1, self._hops, power.shape[1])
        levels = (20 * np.log10(power.mean(axis=1) / silent_power(self._spec) + 1)).clip(0, 255)
        evidence = np.max(evidences, axis=0)
        thresholds = logit(self.detector.thresholds())
        scores = ((logit(evidence) - _LOWEST_LOG_ODDS) / (thresholds - _LOWEST_LOG_ODDS)).clip(0)
        return {
            "clock": self.detector.clock_s,
            "column_s": self._hops / self._spec.frame_rate_hz,
            "spectra": base64.b64encode(levels.astype(np.uint8).tobytes()).decode(),
            "scores": dict(zip(self.detector.model.labels, scores.round(2).tolist(), strict=True)),
        }


class LiveFeed:
    name = "page"

    def __init__(self, daemon: Daemon, loop: asyncio.AbstractEventLoop) -> None:
        self._daemon, self._loop, self.dropped = daemon, loop, 0
        self._pages: dict[web.WebSocketResponse, asyncio.Queue[str]] = {}
        self._taps: dict[str, _Tap] = {}
        self._drawing: asyncio.Task[None] | None = None

    def send(self, message: wire.Message) -> None:
        if self._pages:
            self._loop.call_soon_threadsafe(self.tell, "message", wire.as_plain(message))

    def tell(self, kind: str, body: object) -> None:
        text = json.dumps({kind: body})
        for queue in self._pages.values():
            if queue.full():
                self.dropped += 1
                queue.get_nowait()
            queue.put_nowait(text)

    async def serve(self, request: web.Request) -> web.StreamResponse:
        if len(self._pages) >= _MAX_PAGES:
            raise web.HTTPServiceUnavailable(text="too many pages are open")
        socket = web.WebSocketResponse(heartbeat=10, compress=False, max_msg_size=1024, timeout=1)
        await socket.prepare(request)
        queue = self._pages[socket] = asyncio.Queue(_QUEUE_UPDATES)

        async def forward() -> None:
            with suppress(ConnectionError):
                while True:
                    await socket.send_str(await queue.get())

        sender = asyncio.create_task(forward())
        if not self._drawing or self._drawing.done():
            self._drawing = asyncio.create_task(self._draw())
        try:
            async for _ in socket:
                pass
        finally:
            sender.cancel()
            del self._pages[socket]
        return socket

    async def _draw(self) -> None:
        try:
            while self._pages:
                channels = list(self._daemon.channels.items())
                detectors = {name: c.listener.detector for name, c in channels[:_MAX_PICTURES]}
                if detectors != {name: tap.detector for name, tap in self._taps.items()}:
                    self._attach(detectors)
                    self.tell("changed", True)
                pictures = {name: own for name, tap in self._taps.items() if (own := tap.drain())}
                self.tell("pictures", pictures)
                self.tell("doubts", self._doubts())
                await asyncio.sleep(_FRAME_S)
        finally:
            self._attach({})

    def _doubts(self) -> list[dict[str, str | None]]:
        return [
            {"source": alert.event.source, "label": alert.event.label, "reason": alert.reason}
            for alert in self._daemon.outputs.warnings_in_doubt()
        ]

    def _attach(self, detectors: dict[str, Detector]) -> None:
        for tap in self._taps.values():
            tap.detector.watch(None)
        self._taps = {name: _Tap(detector) for name, detector in detectors.items()}
        for tap in self._taps.values():
            tap.detector.watch(tap)

    async def close(self, _app: web.Application) -> None:
        await asyncio.gather(*(socket.close() for socket in list(self._pages)))
