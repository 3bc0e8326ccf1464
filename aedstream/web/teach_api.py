"""The API behind the Teach view: examples, retraining and undoing it."""

import asyncio
from pathlib import Path

from aiohttp import web

from ..daemon.supervisor import Daemon
from ..errors import AedstreamError
from .bodies import ExampleBody, read_body
from .corrections import Corrections
from .live import LiveFeed
from .retrainer import Retrainer
from .settings_api import find_listener


class TeachApi:
    def __init__(self, daemon: Daemon, folder: Path, feed: LiveFeed, retrainer: Retrainer) -> None:
        self._daemon = daemon
        self._feed = feed
        self._corrections = Corrections(folder)
        self._retrainer = retrainer
        self._retraining: asyncio.Task[None] | None = None

    def routes(self) -> list[web.RouteDef]:
        return [
            web.post("/api/examples", self._add_example),
            web.get("/api/training", self._training),
            web.post("/api/training", self._retrain),
            web.post("/api/training/undo", self._undo),
        ]

    async def _add_example(self, request: web.Request) -> web.Response:
        body = await read_body(request, ExampleBody)
        listener = find_listener(self._daemon, body.source)
        samples, rate_hz = await asyncio.to_thread(listener.last, body.seconds)
        await asyncio.to_thread(self._corrections.add_example, body.label, samples, rate_hz)
        self._feed.announce("training")
        return web.json_response({})

    async def _training(self, _request: web.Request) -> web.Response:
        folders = await asyncio.to_thread(self._corrections.counts)
        training = await asyncio.to_thread(self._retrainer.describe)
        return web.json_response(training | {"corrections": folders})

    async def _retrain(self, request: web.Request) -> web.Response:
        if not self._corrections.counts():
            raise AedstreamError("mark some events, or save an example, first")
        if not self._retrainer.running:
            self._retrainer.running = True
            self._retraining = asyncio.create_task(self._retrainer.retrain())
            self._retraining.add_done_callback(lambda _: self._feed.announce("training"))
        return await self._training(request)

    async def _undo(self, request: web.Request) -> web.Response:
        await self._retrainer.undo()
        self._feed.announce("training")
        return await self._training(request)
