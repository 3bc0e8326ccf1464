"""The API for tuning a source. A page applies the proposal through api/settings."""

from pathlib import Path
from typing import Annotated

from aiohttp import web
from msgspec import Meta

from ...daemon.supervisor import Daemon
from ...settings_file import Settings
from ..bodies import read_body
from ..live.feed import LiveFeed
from .tuner import Tuner

_HOUR_S = 3600


class _ListenBody(Settings, frozen=True, kw_only=True):
    source: str
    hours: Annotated[float, Meta(gt=0, le=24)] = 3


class TuneApi:
    def __init__(self, daemon: Daemon, folder: Path, feed: LiveFeed) -> None:
        self._tuner = Tuner(daemon, folder, lambda: feed.announce("training"))

    def routes(self) -> list[web.RouteDef]:
        return [
            web.get("/api/tuning", self._tuning),
            web.post("/api/tuning", self._listen),
            web.post("/api/tuning/finish", self._finish),
            web.post("/api/tuning/discard", self._discard),
        ]

    async def _tuning(self, _request: web.Request) -> web.Response:
        return web.json_response(self._tuner.describe())

    async def _listen(self, request: web.Request) -> web.Response:
        body = await read_body(request, _ListenBody)
        self._tuner.start(body.source, body.hours * _HOUR_S)
        return await self._tuning(request)

    async def _finish(self, request: web.Request) -> web.Response:
        self._tuner.finish()
        return await self._tuning(request)

    async def _discard(self, request: web.Request) -> web.Response:
        await self._tuner.discard()
        return await self._tuning(request)
