"""Feeds open pages their spectra, scores and messages. With none open, it costs nothing."""

import asyncio
import json
from collections.abc import Mapping
from contextlib import suppress

from aiohttp import web

from ..daemon.supervisor import Daemon
from ..detector.detector import Detector
from ..messages import wire
from .pictures import PictureMaker

_REDRAW_S = 0.1
_MAX_PAGES = 50
# A page that falls this far behind loses its oldest updates.
_QUEUE_UPDATES = 300
# Only this many sources are drawn. The others still show their events and states.
_MAX_PICTURES = 16


async def _forward(queue: asyncio.Queue[str], socket: web.WebSocketResponse) -> None:
    with suppress(ConnectionError):
        while True:
            await socket.send_str(await queue.get())


class LiveFeed:
    """A sink of the daemon. All but send runs on the server's loop."""

    name = "page"
    failing = False

    def __init__(self, daemon: Daemon, loop: asyncio.AbstractEventLoop) -> None:
        self.dropped = 0
        self._daemon = daemon
        self._loop = loop
        self._pages: dict[web.WebSocketResponse, asyncio.Queue[str]] = {}
        self._makers: dict[str, PictureMaker] = {}
        self._drawing: asyncio.Task[None] | None = None

    def send(self, message: wire.Message) -> None:
        if self._pages:
            self._loop.call_soon_threadsafe(self.broadcast, {"message": wire.as_plain(message)})

    def broadcast(self, update: Mapping[str, object]) -> None:
        text = json.dumps(update)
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
        queue: asyncio.Queue[str] = asyncio.Queue(_QUEUE_UPDATES)
        self._pages[socket] = queue
        sender = asyncio.create_task(_forward(queue, socket))
        if not self._drawing or self._drawing.done():
            self._drawing = asyncio.create_task(self._draw())
        try:
            async for _ in socket:
                pass  # a page sends nothing, so this only waits for it to close
        finally:
            sender.cancel()
            del self._pages[socket]
        return socket

    async def _draw(self) -> None:
        try:
            while self._pages:
                self._follow_detectors()
                store = self._daemon.outputs.store
                self.broadcast(
                    {
                        "pictures": self._pictures(),
                        "doubts": self._doubts(),
                        "stored": f"{store.id} {store.position}" if store else None,
                    }
                )
                await asyncio.sleep(_REDRAW_S)
        finally:
            self._watch({})

    def _follow_detectors(self) -> None:
        """A reload may have changed the sources, or their detectors."""
        workers = list(self._daemon.workers.items())[:_MAX_PICTURES]
        current = {name: worker.listener.detector for name, worker in workers}
        watched = {name: maker.detector for name, maker in self._makers.items()}
        if current != watched:
            self._watch(current)
            self.broadcast({"changed": True})

    def _pictures(self) -> dict[str, object]:
        pictures: dict[str, object] = {}
        for name, maker in self._makers.items():
            picture = maker.drain()
            if picture:
                pictures[name] = picture
        return pictures

    def _doubts(self) -> list[dict[str, str | None]]:
        return [
            {"source": alert.event.source, "label": alert.event.label, "reason": alert.reason}
            for alert in self._daemon.outputs.warnings_in_doubt()
        ]

    def _watch(self, detectors: dict[str, Detector]) -> None:
        for maker in self._makers.values():
            maker.detector.watch(None)
        self._makers = {name: PictureMaker(detector) for name, detector in detectors.items()}
        for maker in self._makers.values():
            maker.detector.watch(maker)

    async def close(self, _app: web.Application) -> None:
        await asyncio.gather(*(socket.close() for socket in list(self._pages)))
