"""The API behind the History view, and the documented one for events, clips and states."""

import asyncio
import sqlite3
import time
from collections.abc import Iterator
from pathlib import Path

from aiohttp import web

from ...daemon.supervisor import Daemon
from ...errors import AedstreamError
from ...store import clips
from ...store.counted import CountedEvents
from ...store.history import History, Query
from ..bodies import VerdictBody, read_body
from ..guard import refuse
from ..live.feed import LiveFeed
from . import documented, exports, view
from .choices import Choices, read_choices
from .marks import ModelLabels, mark

# SQLite's integers hold any number of 18 digits.
_EVENT = r"/api/events/{number:\d{1,18}}"


async def _stream_csv(request: web.Request, parts: Iterator[bytes]) -> web.StreamResponse:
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


class HistoryApi:
    def __init__(self, daemon: Daemon, folder: Path, feed: LiveFeed) -> None:
        self._daemon = daemon
        self._folder = folder
        self._feed = feed
        self._history = History(folder)
        self._counted = CountedEvents(folder)
        self._verdict_lock = asyncio.Lock()
        # A daemon that has just started cannot tell what was marked before.
        self._last_mark_ns = time.time_ns()

    def routes(self) -> list[web.RouteDef]:
        return [
            web.get("/api/events", self._events),
            web.get("/api/events.csv", self._csv),
            web.get("/api/hours", self._hours),
            web.get("/api/states", self._states),
            web.get(f"{_EVENT}/clip", self._clip),
            web.post(f"{_EVENT}/verdict", self._set_verdict),
            web.get("/api/history/overview", self._overview),
            web.get("/api/history/events", self._shown_events),
            web.get("/api/history/changes", self._changes),
            web.get("/api/history/export", self._export),
            web.get("/api/history/report", self._report),
        ]

    async def _query(self, request: web.Request) -> Query:
        query = documented.parse_query(request.query)
        return await asyncio.to_thread(documented.with_stored_spelling, query, self._folder)

    async def _events(self, request: web.Request) -> web.Response:
        query = await self._query(request)
        return web.json_response(await asyncio.to_thread(documented.events, self._history, query))

    async def _hours(self, request: web.Request) -> web.Response:
        query = await self._query(request)
        return web.json_response(await asyncio.to_thread(documented.hours, self._history, query))

    async def _states(self, request: web.Request) -> web.Response:
        query = documented.parse_query(request.query)
        return web.json_response(await asyncio.to_thread(documented.states, self._history, query))

    async def _csv(self, request: web.Request) -> web.StreamResponse:
        query = await self._query(request)
        return await _stream_csv(request, documented.csv_parts(self._history, query))

    async def _find_event(self, request: web.Request) -> sqlite3.Row | None:
        return await asyncio.to_thread(self._history.event, int(request.match_info["number"]))

    async def _clip(self, request: web.Request) -> web.StreamResponse:
        event = await self._find_event(request)
        path = clips.find(self._folder, event) if event else None
        if not path:
            return refuse(404, "that audio was not kept, or has been deleted")
        return web.FileResponse(path)

    def _model_labels(self) -> ModelLabels:
        models = self._daemon.models()
        known = {label for model in models for label in model.all_labels}
        learnable = {label for model in models for label in model.labels}
        return ModelLabels(known, fixed=known - learnable)

    async def _set_verdict(self, request: web.Request) -> web.Response:
        body = await read_body(request, VerdictBody)
        async with self._verdict_lock:
            event = await self._find_event(request)
            if not event:
                return refuse(404, "that sound has been deleted")
            marked = await asyncio.to_thread(mark, self._folder, event, body, self._model_labels())
            self._last_mark_ns = time.time_ns()
        self._feed.announce("history", "training")
        return web.json_response(marked._asdict())

    async def _choices(self, request: web.Request) -> Choices:
        return await asyncio.to_thread(read_choices, request.query, self._counted)

    async def _overview(self, request: web.Request) -> web.Response:
        choices = await self._choices(request)
        # It is read first, so that a change during the count is noticed afterwards.
        revision = await self._revision(choices)
        known = self._model_labels().known
        overview = await asyncio.to_thread(view.overview, self._folder, choices, known)
        return web.json_response(overview | {"revision": revision})

    async def _revision(self, choices: Choices) -> str:
        """It changes when events that a view has seen may have, and not when new ones come."""
        store = self._daemon.outputs.store
        assert store
        n_unended = await asyncio.to_thread(self._counted.count_unended, choices.moment.seen)
        return f"{choices.moment} {self._last_mark_ns} {store.n_outside_changes} {n_unended}"

    async def _changes(self, request: web.Request) -> web.Response:
        choices = await self._choices(request)
        wanted = choices.whole_range(time.time())
        n_new = await asyncio.to_thread(self._counted.count_new, wanted, choices.moment.seen)
        return web.json_response({"n_new": n_new, "revision": await self._revision(choices)})

    async def _shown_events(self, request: web.Request) -> web.Response:
        choices = await self._choices(request)
        return web.json_response(await asyncio.to_thread(view.events, self._folder, choices))

    async def _export(self, request: web.Request) -> web.StreamResponse:
        choices = await self._choices(request)
        return await _stream_csv(request, exports.csv_parts(self._folder, choices))

    async def _report(self, request: web.Request) -> web.Response:
        """A person reads its answer as it is, so a refusal is not JSON."""
        try:
            choices = await self._choices(request)
            html = await asyncio.to_thread(exports.report_html, self._folder, choices)
        except AedstreamError as error:
            return web.Response(status=400, text=f"There is no report: {error}.")
        return exports.ReportResponse(html)
