"""The page and its JSON API, served by aiohttp on a thread of its own."""

import asyncio
import logging
import threading
from pathlib import Path

from aiohttp import web

from ..daemon.settings import Web
from ..daemon.supervisor import Daemon
from ..errors import AedstreamError
from ..urls import split_address
from .guard import Guard, add_headers
from .live import LiveFeed
from .sources_api import SourcesApi
from .store_api import StoreApi

log = logging.getLogger(__name__)
_STATIC = Path(__file__).with_name("static")
# Far more than any request that the page makes.
_MAX_REQUEST_BYTES = 65_536


async def _index(_request: web.Request) -> web.FileResponse:
    return web.FileResponse(_STATIC / "index.html")


def _make_app(daemon: Daemon, guard: Guard, feed: LiveFeed) -> web.Application:
    app = web.Application(middlewares=[guard.check], client_max_size=_MAX_REQUEST_BYTES)
    app.add_routes(
        [
            web.get("/", _index),
            web.static("/static", _STATIC),
            web.post("/login", guard.log_in),
            web.get("/api/live", feed.serve),
        ]
    )
    app.add_routes(SourcesApi(daemon, feed).routes())
    if daemon.config.store:
        store_api = StoreApi(daemon, daemon.config.store.path, feed)
        app.add_routes(store_api.routes())
        app.middlewares.append(store_api.report_errors)
    app.on_response_prepare.append(add_headers)
    app.on_shutdown.append(feed.close)
    return app


class WebServer:
    def __init__(self, settings: Web, daemon: Daemon) -> None:
        host, port = split_address(settings.address)
        guard = Guard(settings)
        self._loop = asyncio.new_event_loop()
        feed = LiveFeed(daemon, self._loop)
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
        daemon.outputs.sinks.append(feed)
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
