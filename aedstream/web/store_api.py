"""The API that needs a store: the history, clips, corrections and retraining."""

import asyncio
import sqlite3
from pathlib import Path

from aiohttp import web

from ..daemon.supervisor import Daemon
from ..errors import AedstreamError
from ..store import clips
from ..store.history import History
from . import history
from .bodies import ExampleBody, VerdictBody, read_body
from .corrections import Corrections
from .guard import Handler, refuse
from .live import LiveFeed
from .retrainer import Retrainer
from .sources_api import find_listener

# SQLite's integers hold any number of 18 digits.
_EVENT = r"/api/events/{number:\d{1,18}}"


class StoreApi:
    def __init__(self, daemon: Daemon, folder: Path, feed: LiveFeed) -> None:
        self._daemon = daemon
        self._store = daemon.outputs.store
        self._folder = folder
        self._feed = feed
        self._history = History(folder)
        self._corrections = Corrections(folder)
        self._retrainer = Retrainer(daemon, folder, self._corrections.folder)
        self._verdict_lock = asyncio.Lock()
        self._retraining: asyncio.Task[None] | None = None

    def routes(self) -> list[web.RouteDef]:
        return [
            web.get("/api/events", self._events),
            web.get("/api/events.csv", self._csv),
            web.get("/api/hours", self._hours),
            web.get("/api/states", self._states),
            web.get(f"{_EVENT}/clip", self._clip),
            web.post(f"{_EVENT}/verdict", self._set_verdict),
            web.post("/api/examples", self._add_example),
            web.get("/api/training", self._training),
            web.post("/api/training", self._retrain),
            web.post("/api/training/undo", self._undo),
        ]

    @web.middleware
    async def report_errors(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        try:
            return await handler(request)
        except sqlite3.Error as error:
            if self._store:
                self._store.report(error)
            return refuse(503, f"the store cannot be read ({error}); try again in a moment")

    async def _events(self, request: web.Request) -> web.Response:
        query = history.parse_query(request.query)
        return web.json_response(await asyncio.to_thread(history.events, self._history, query))

    async def _hours(self, request: web.Request) -> web.Response:
        query = history.parse_query(request.query)
        return web.json_response(await asyncio.to_thread(history.hours, self._history, query))

    async def _states(self, request: web.Request) -> web.Response:
        query = history.parse_query(request.query)
        return web.json_response(await asyncio.to_thread(history.states, self._history, query))

    async def _csv(self, request: web.Request) -> web.StreamResponse:
        parts = history.csv_parts(self._history, history.parse_query(request.query))
        # Until the answer begins, a failure can still be its status.
        part = await asyncio.to_thread(next, parts, None)
        response = web.StreamResponse(
            headers={"Content-Disposition": 'attachment; filename="events.csv"'}
        )
        response.content_type = "text/csv"
        await response.prepare(request)
        while part is not None:
            await response.write(part)
            part = await asyncio.to_thread(next, parts, None)
        return response

    async def _find_event(self, request: web.Request) -> sqlite3.Row:
        event = await asyncio.to_thread(self._history.event, int(request.match_info["number"]))
        if not event:
            raise web.HTTPNotFound
        return event

    async def _clip(self, request: web.Request) -> web.FileResponse:
        path = clips.find(self._folder, await self._find_event(request))
        if not path:
            raise web.HTTPNotFound
        return web.FileResponse(path)

    async def _set_verdict(self, request: web.Request) -> web.Response:
        body = await read_body(request, VerdictBody)
        event = await self._find_event(request)
        if event["offset"] is None:
            raise AedstreamError("the event has not ended yet")
        label = body.label if body.verdict == "wrong" else None
        verdict = f"wrong: {label}" if label else body.verdict
        async with self._verdict_lock:
            await asyncio.to_thread(self._corrections.set_verdict, event, body.verdict, label)
            await asyncio.to_thread(self._history.set_verdict, event["number"], verdict)
        self._feed.broadcast({"training": True})
        return web.json_response({"verdict": verdict})

    async def _add_example(self, request: web.Request) -> web.Response:
        body = await read_body(request, ExampleBody)
        listener = find_listener(self._daemon, body.source)
        samples, rate_hz = await asyncio.to_thread(listener.last, body.seconds)
        await asyncio.to_thread(self._corrections.add_example, body.label, samples, rate_hz)
        self._feed.broadcast({"training": True})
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
            self._retraining.add_done_callback(lambda _: self._feed.broadcast({"training": True}))
        return await self._training(request)

    async def _undo(self, request: web.Request) -> web.Response:
        await self._retrainer.undo()
        self._feed.broadcast({"training": True})
        return await self._training(request)
