"""Keeps open pages up to date, over a WebSocket each. An update is an object with one of:

now      what the Now view shows; it comes at each change, and at least every second
changed  a topic whose API has new answers: history, listening, training or settings
picture  the newest audio of the source that this page has asked to watch
"""

import asyncio
import json
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from aiohttp import WSMsgType, web

from ...daemon.models import selection_of
from ...daemon.supervisor import Daemon
from ...messages import wire
from ...messages.ranks import name_of
from .board import Board, describe_label
from .pictures import Studio

Topic = Literal["history", "listening", "training", "settings"]
_TICK_S = 1.0
_REDRAW_S = 0.1
_MAX_PAGES = 50
# A page that falls this far behind loses its oldest updates.
_QUEUE_UPDATES = 300
# A page sends only a source's name, which has at most 1,000 characters.
_MAX_MESSAGE_BYTES = 4096


@dataclass
class _Page:
    updates: asyncio.Queue[str] = field(default_factory=lambda: asyncio.Queue(_QUEUE_UPDATES))
    watched: str = ""


async def _forward(page: _Page, socket: web.WebSocketResponse) -> None:
    with suppress(ConnectionError):
        while True:
            await socket.send_str(await page.updates.get())


class LiveFeed:
    """A sink of the daemon. All but send runs on the server's loop."""

    name = "page"
    failing = False

    def __init__(self, daemon: Daemon, folder: Path, loop: asyncio.AbstractEventLoop) -> None:
        self.dropped = 0
        self._daemon = daemon
        self._loop = loop
        self._pages: dict[web.WebSocketResponse, _Page] = {}
        self._studio = Studio()
        self._has_changed = asyncio.Event()
        self._versions: dict[Topic, object] = {}
        self._tasks: list[asyncio.Task[None]] = []
        self._is_watched = asyncio.Event()
        self.board = Board(folder, lambda name: daemon.outputs.sources[name], self._wake)

    def send(self, message: wire.Message) -> None:
        """A page that watches a source also gets its messages, to mark them on the picture."""
        if self._is_watched.is_set():
            update = {"message": wire.as_plain(message)}
            self._loop.call_soon_threadsafe(self._tell, update, message.source)

    def announce(self, *topics: Topic) -> None:
        """Have every page ask again."""
        for topic in topics:
            self._tell({"changed": topic})

    def _wake(self) -> None:
        if self._pages or self.board.is_unsaved:
            self._loop.call_soon_threadsafe(self._has_changed.set)

    def _tell(self, update: Mapping[str, object], only_watching: str | None = None) -> None:
        text = json.dumps(update)
        for page in self._pages.values():
            if only_watching is not None and page.watched != only_watching:
                continue
            if page.updates.full():
                self.dropped += 1
                page.updates.get_nowait()
            page.updates.put_nowait(text)

    async def serve(self, request: web.Request) -> web.StreamResponse:
        """A page sends the name of the source to watch, or an empty text for none."""
        if len(self._pages) >= _MAX_PAGES:
            raise web.HTTPServiceUnavailable(text="too many pages are open")
        socket = web.WebSocketResponse(
            heartbeat=10, compress=False, max_msg_size=_MAX_MESSAGE_BYTES, timeout=1
        )
        await socket.prepare(request)
        page = _Page()
        self._pages[socket] = page
        self._has_changed.set()
        sender = asyncio.create_task(_forward(page, socket))
        try:
            async for message in socket:
                if message.type is WSMsgType.TEXT:
                    page.watched = message.data
                    self._is_watched.set()
        finally:
            sender.cancel()
            del self._pages[socket]
        return socket

    async def start(self, _app: web.Application) -> None:
        self._tasks = [asyncio.create_task(work) for work in (self._report(), self._draw())]

    async def _report(self) -> None:
        while True:
            is_busy = self._pages or self.board.is_unsaved
            with suppress(TimeoutError):
                async with asyncio.timeout(_TICK_S if is_busy else None):
                    await self._has_changed.wait()
            self._has_changed.clear()
            if self._pages:
                self._tell({"now": self._now()})
                self._announce_changes()
            if self.board.is_unsaved:
                self._loop.run_in_executor(None, self.board.save)

    def _now(self) -> dict[str, Any]:
        outputs = self._daemon.outputs
        near_misses = self._daemon.near_misses.latest() if self._daemon.near_misses else []
        workers = self._daemon.workers
        now = self.board.describe(workers)
        for source in now["sources"]:
            selection = selection_of(workers[source["name"]].listener.detector)
            source["warnings_off"] = [name_of(label) for label in selection.warnings_off()]
        return now | {
            "near_misses": [
                describe_label(miss.label)
                | {"id": miss.id, "source": miss.source, "began": miss.time_s}
                for miss in near_misses
            ],
            "failing_outputs": outputs.failing(),
            "has_store": outputs.store is not None,
        }

    def _announce_changes(self) -> None:
        """Those that no page made: new events, reloads, and commands such as an import."""
        store = self._daemon.outputs.store
        detectors = self._daemon.detectors().values()
        settings = [(id(detector), detector.sensitivity) for detector in detectors]
        versions: dict[Topic, object] = {"settings": (id(self._daemon.config), settings)}
        if store:
            versions["history"] = store.id, store.position, store.n_outside_changes
            versions["listening"] = store.id, store.n_listening_changes, store.n_outside_changes
            versions["training"] = store.id, store.n_outside_changes
        else:
            versions["history"] = self._daemon.outputs.counts.total()
            versions["listening"] = self.board.n_state_changes
        self.announce(
            *(topic for topic in versions if versions[topic] != self._versions.get(topic))
        )
        self._versions = versions

    async def _draw(self) -> None:
        while await self._is_watched.wait():
            workers = self._daemon.workers
            names = {page.watched for page in self._pages.values()} & workers.keys()
            self._studio.watch({name: workers[name].listener.detector for name in names})
            for name, picture in self._studio.pictures().items():
                self._tell({"picture": picture | {"source": name}}, only_watching=name)
            if any(page.watched for page in self._pages.values()):
                await asyncio.sleep(_REDRAW_S)
            else:
                self._is_watched.clear()

    async def close(self, _app: web.Application) -> None:
        """The sources have stopped by now, and pages are told what that cut short."""
        self._tell({"now": self._now()})
        await asyncio.to_thread(self.board.save)
        await asyncio.gather(*(socket.close() for socket in list(self._pages)))
