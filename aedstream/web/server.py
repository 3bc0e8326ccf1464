"""The page and its JSON API, served by aiohttp on a thread of its own."""

import asyncio
import logging
import sqlite3
import threading
from pathlib import Path

from aiohttp import web
from aiohttp.typedefs import Middleware
from msgspec.structs import replace

from ..daemon.near_misses import NearMisses
from ..daemon.page_folder import page_folder
from ..daemon.settings import Web
from ..daemon.supervisor import Daemon
from ..errors import AedstreamError
from ..sinks.store import Store
from ..urls import split_address
from .corrections import Corrections
from .deleting_api import DeletingApi
from .guard import Guard, Handler, add_headers, refuse
from .history.api import HistoryApi
from .history.exports import add_report_policy
from .home.api import HomeApi
from .live.feed import LiveFeed
from .now.api import NowApi
from .settings.api import SettingsApi
from .teach.api import TeachApi
from .teach.retrainer import Retrainer

log = logging.getLogger(__name__)
_STATIC = Path(__file__).with_name("static")
# Far more than any request that the page makes.
_MAX_REQUEST_BYTES = 65_536


async def _index(_request: web.Request) -> web.FileResponse:
    return web.FileResponse(_STATIC / "index.html")


def _reporting_errors_to(store: Store) -> Middleware:
    @web.middleware
    async def report_errors(request: web.Request, handler: Handler) -> web.StreamResponse:
        try:
            return await handler(request)
        except sqlite3.Error as error:
            store.report(error)
            return refuse(503, f"the store cannot be read ({error}); try again in a moment")

    return report_errors


def _make_app(daemon: Daemon, guard: Guard, feed: LiveFeed) -> web.Application:
    app = web.Application(middlewares=[guard.check], client_max_size=_MAX_REQUEST_BYTES)
    app.add_routes([web.get("/", _index), web.static("/static", _STATIC)])
    app.add_routes([web.post("/login", guard.log_in)])
    app.add_routes(NowApi(daemon, feed).routes())
    app.add_routes(SettingsApi(daemon, feed).routes())
    if daemon.outputs.store:
        folder = daemon.outputs.store.settings.path
        retrainer = Retrainer(daemon, folder, Corrections(folder).folder)
        app.add_routes(HistoryApi(daemon, folder, feed).routes())
        app.add_routes(TeachApi(daemon, folder, feed, retrainer).routes())
        app.add_routes(HomeApi(daemon, folder, feed).routes())
        app.add_routes(DeletingApi(daemon, folder, feed, retrainer).routes())
        app.middlewares.append(_reporting_errors_to(daemon.outputs.store))
    app.on_startup.append(feed.start)
    app.on_response_prepare.append(add_headers)
    app.on_response_prepare.append(add_report_policy)
    app.on_shutdown.append(feed.close)
    return app


class WebServer:
    def __init__(self, settings: Web, daemon: Daemon) -> None:
        host, port = split_address(settings.address)
        guard = Guard(settings)
        self._loop = asyncio.new_event_loop()
        folder = page_folder(replace(daemon.config, web=settings))
        assert folder
        feed = LiveFeed(daemon, folder, self._loop)
        app = _make_app(daemon, guard, feed)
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
        daemon.outputs.sinks += [feed.board, feed]
        if daemon.config.store:
            daemon.near_misses = NearMisses()
        log.info("the page is at %s", self.url)

    def close(self) -> None:
        asyncio.run_coroutine_threadsafe(self._shut_down(), self._loop).result()
        self._loop.call_soon_threadsafe(self._loop.stop)

    async def _shut_down(self) -> None:
        await self._runner.cleanup()
        others = asyncio.all_tasks() - {asyncio.current_task()}
        for task in others:
            task.cancel()
        await asyncio.gather(*others, return_exceptions=True)
