"""The API behind the History view: events, clips and verdicts."""

import asyncio
import sqlite3
from pathlib import Path

from aiohttp import web

from ..daemon.supervisor import Daemon
from ..errors import AedstreamError
from ..store import clips
from ..store.history import History
from . import history
from .bodies import VerdictBody, read_body
from .corrections import Corrections
from .live import LiveFeed

# SQLite's integers hold any number of 18 digits.
_EVENT = r"/api/events/{number:\d{1,18}}"


class HistoryApi:
    def __init__(self, daemon: Daemon, folder: Path, feed: LiveFeed) -> None:
        self._daemon = daemon
        self._folder = folder
        self._feed = feed
        self._history = History(folder)
        self._corrections = Corrections(folder)
        self._verdict_lock = asyncio.Lock()

    def routes(self) -> list[web.RouteDef]:
        return [
            web.get("/api/events", self._events),
            web.get("/api/events.csv", self._csv),
            web.get("/api/hours", self._hours),
            web.get("/api/states", self._states),
            web.get(f"{_EVENT}/clip", self._clip),
            web.post(f"{_EVENT}/verdict", self._set_verdict),
        ]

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
        self._feed.announce("history", "training")
        return web.json_response({"verdict": verdict})
