"""The API for the sources: what they are, and their sensitivity."""

import asyncio

from aiohttp import web

from ..daemon.listener import Listener
from ..daemon.supervisor import Daemon
from ..errors import AedstreamError
from ..messages import wire
from .bodies import SensitivityBody, read_body
from .live import LiveFeed


def find_listener(daemon: Daemon, name: str) -> Listener:
    worker = daemon.workers.get(name)
    if not worker:
        raise AedstreamError(f"no source is called {name!r}")
    return worker.listener


class SettingsApi:
    def __init__(self, daemon: Daemon, feed: LiveFeed) -> None:
        self._daemon = daemon
        self._feed = feed

    def routes(self) -> list[web.RouteDef]:
        return [
            web.get("/api/sources", self._sources),
            web.post("/api/sensitivity", self._set_sensitivity),
        ]

    async def _sources(self, _request: web.Request) -> web.Response:
        sources = []
        for name, worker in self._daemon.workers.items():
            detector = worker.listener.detector
            status = self._daemon.outputs.statuses.get(name)
            sources.append(
                {
                    "name": name,
                    "labels": detector.labels,
                    "patterns": detector.model.pattern_labels,
                    "sensitivity": worker.listener.sensitivity,
                    "status": wire.as_plain(status) if status else None,
                }
            )
        return web.json_response({"sources": sources, "store": bool(self._daemon.config.store)})

    async def _set_sensitivity(self, request: web.Request) -> web.Response:
        body = await read_body(request, SensitivityBody)
        listener = find_listener(self._daemon, body.source)
        sensitivity = {body.label: body.value}
        if body.label != "*":  # which would replace every label's
            sensitivity = listener.sensitivity | sensitivity
        await asyncio.to_thread(listener.set_sensitivity, sensitivity)
        self._feed.announce("settings")
        return web.json_response({})
