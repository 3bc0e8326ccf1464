"""The page and its JSON API, served by aiohttp on a thread of its own."""

import asyncio
import logging
import sqlite3
import threading
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar

import msgspec
from aiohttp import web

from ..daemon.config import Web
from ..daemon.listener import Listener
from ..daemon.supervisor import Daemon
from ..daemon.tape import EXAMPLE_S
from ..errors import AedstreamError
from ..messages import wire
from ..settings_file import Settings, Share
from ..store import clips
from ..store.history import History
from ..urls import split_address
from . import history
from .corrections import Corrections
from .guard import Guard, Handler, add_headers, refuse
from .live import LiveFeed
from .retrainer import Retrainer

log = logging.getLogger(__name__)
_STATIC = Path(__file__).with_name("static")
_EVENT = r"/api/events/{number:\d{1,18}}"
# Far more than any request that the page makes.
_MAX_REQUEST_BYTES = 65_536
Body = TypeVar("Body", bound=Settings)


class _Sensitivity(Settings, frozen=True, kw_only=True):
    source: str
    label: str = "*"
    value: Share


class _Verdict(Settings, frozen=True, kw_only=True):
    verdict: Literal["right", "wrong"] | None
    label: str | None = None


class _Example(Settings, frozen=True, kw_only=True):
    source: str
    label: str
    seconds: Annotated[float, msgspec.Meta(ge=0.5, le=EXAMPLE_S)] = 5


async def _read(request: web.Request, kind: type[Body]) -> Body:
    try:
        return msgspec.json.decode(await request.read(), type=kind)
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise AedstreamError(f"the request is not valid: {error}") from None


class _LiveApi:
    def __init__(self, daemon: Daemon, feed: LiveFeed) -> None:
        self._daemon = daemon
        self._feed = feed

    def listener(self, name: str) -> Listener:
        if name not in self._daemon.channels:
            raise AedstreamError(f"no source is called {name!r}")
        return self._daemon.channels[name].listener

    async def sources(self, _request: web.Request) -> web.Response:
        sources = []
        for name, channel in self._daemon.channels.items():
            detector = channel.listener.detector
            status = self._daemon.outputs.statuses.get(name)
            sources.append(
                {
                    "name": name,
                    "labels": detector.labels,
                    "patterns": detector.model.pattern_labels,
                    "sensitivity": channel.listener.sensitivity,
                    "status": status and wire.as_plain(status),
                }
            )
        return web.json_response({"sources": sources, "store": bool(self._daemon.config.store)})

    async def set_sensitivity(self, request: web.Request) -> web.Response:
        body = await _read(request, _Sensitivity)
        listener = self.listener(body.source)
        others = {} if body.label == "*" else listener.sensitivity
        await asyncio.to_thread(listener.set_sensitivity, others | {body.label: body.value})
        self._feed.tell("changed", True)
        return web.json_response({})


class _StoreApi:
    def __init__(self, daemon: Daemon, folder: Path, live: _LiveApi, feed: LiveFeed) -> None:
        self._store = daemon.outputs.store
        self._folder = folder
        self._live = live
        self._feed = feed
        self._history = History(folder)
        self._corrections = Corrections(folder)
        self._retrainer = Retrainer(daemon, folder, self._corrections.folder)
        self._judging = asyncio.Lock()

    def routes(self) -> list[web.RouteDef]:
        return [
            web.get("/api/events", self._events),
            web.get("/api/events.csv", self._csv),
            web.get("/api/hours", self._hours),
            web.get("/api/states", self._states),
            web.get(f"{_EVENT}/clip", self._clip),
            web.post(f"{_EVENT}/verdict", self._judge),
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

    async def _event(self, request: web.Request) -> sqlite3.Row:
        event = await asyncio.to_thread(self._history.event, int(request.match_info["number"]))
        if not event:
            raise web.HTTPNotFound
        return event

    async def _clip(self, request: web.Request) -> web.FileResponse:
        path = clips.find(self._folder, await self._event(request))
        if not path:
            raise web.HTTPNotFound
        return web.FileResponse(path)

    async def _judge(self, request: web.Request) -> web.Response:
        body = await _read(request, _Verdict)
        event = await self._event(request)
        if event["offset"] is None:
            raise AedstreamError("the event has not ended yet")
        label = body.label if body.verdict == "wrong" else None
        verdict = f"wrong: {label}" if label else body.verdict
        async with self._judging:
            await asyncio.to_thread(self._corrections.judge, event, body.verdict, label)
            await asyncio.to_thread(self._history.set_verdict, event["number"], verdict)
        self._feed.tell("training", True)
        return web.json_response({"verdict": verdict})

    async def _add_example(self, request: web.Request) -> web.Response:
        body = await _read(request, _Example)
        audio = await asyncio.to_thread(self._live.listener(body.source).last, body.seconds)
        await asyncio.to_thread(self._corrections.add_example, body.label, *audio)
        self._feed.tell("training", True)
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
            self._task = asyncio.create_task(self._retrainer.retrain())
            self._task.add_done_callback(lambda _: self._feed.tell("training", True))
        return await self._training(request)

    async def _undo(self, request: web.Request) -> web.Response:
        await self._retrainer.undo()
        self._feed.tell("training", True)
        return await self._training(request)


async def _index(_request: web.Request) -> web.FileResponse:
    return web.FileResponse(_STATIC / "index.html")


class WebServer:
    def __init__(self, settings: Web, daemon: Daemon) -> None:
        host, port = split_address(settings.address)
        guard = Guard(settings)
        self._loop = asyncio.new_event_loop()
        feed = LiveFeed(daemon, self._loop)
        live = _LiveApi(daemon, feed)
        app = web.Application(middlewares=[guard.check], client_max_size=_MAX_REQUEST_BYTES)
        routes: list[Any] = [
            web.get("/", _index),
            web.static("/static", _STATIC),
            web.post("/login", guard.log_in),
            web.get("/api/live", feed.serve),
            web.get("/api/sources", live.sources),
            web.post("/api/sensitivity", live.set_sensitivity),
        ]
        if daemon.config.store:
            stored = _StoreApi(daemon, daemon.config.store.path, live, feed)
            routes += stored.routes()
            app.middlewares.append(stored.report_errors)
        app.add_routes(routes)
        app.on_response_prepare.append(add_headers)
        app.on_shutdown.append(feed.close)
        self._runner = web.AppRunner(app, access_log=None, shutdown_timeout=1)
        self._loop.run_until_complete(self._runner.setup())
        try:
            self._loop.run_until_complete(web.TCPSite(self._runner, host, port).start())
        except OSError as error:
            raise AedstreamError(
                f"cannot serve the page on {settings.address}: {error.strerror}"
            ) from None
        if ":" in host:
            host = f"[{host}]"
        self.url = f"http://{host}:{self._runner.addresses[0][1]}/"
        threading.Thread(target=self._loop.run_forever, name="web", daemon=True).start()
        daemon.outputs.sinks.append(feed)
        log.info("the page is at %s", self.url)

    def close(self) -> None:
        async def finish() -> None:
            await self._runner.cleanup()
            others = asyncio.all_tasks() - {asyncio.current_task()}
            for task in others:
                task.cancel()
            await asyncio.gather(*others, return_exceptions=True)

        asyncio.run_coroutine_threadsafe(finish(), self._loop).result()
        self._loop.call_soon_threadsafe(self._loop.stop)
