"""The API behind the Now view, and the labels that every view names."""

import asyncio
import time

from aiohttp import web

from ...daemon.supervisor import Daemon
from ...errors import AedstreamError
from ...settings_file import Settings
from ...store.recent import latest_onsets, stored_labels
from ...store.totals import Stretch, snapshot_of
from ..bodies import read_body
from ..corrections import Corrections
from ..live.board import describe_label, onsets_wanted
from ..live.feed import LiveFeed
from .recent import RECENT_S, describe_sounds, describe_unheard


class _DismissBody(Settings, frozen=True, kw_only=True):
    ids: tuple[str, ...]


class _NearMissBody(Settings, frozen=True, kw_only=True):
    id: str


class NowApi:
    def __init__(self, daemon: Daemon, feed: LiveFeed) -> None:
        self._daemon = daemon
        self._feed = feed
        self._store = daemon.config.store.path if daemon.config.store else None

    def routes(self) -> list[web.RouteDef]:
        return [
            web.get("/api/live", self._feed.serve),
            web.get("/api/ping", self._ping),
            web.get("/api/labels", self._labels),
            web.get("/api/recent", self._recent),
            web.get("/api/unheard", self._unheard),
            web.post("/api/warnings/dismiss", self._dismiss),
            web.post("/api/near-misses/confirm", self._confirm_near_miss),
        ]

    async def _ping(self, _request: web.Request) -> web.Response:
        return web.json_response({})

    async def _labels(self, _request: web.Request) -> web.Response:
        """All that a source's model knows, or that the store has events of."""
        labels = {label for model in self._daemon.models() for label in model.all_labels}
        if self._store:
            labels |= await asyncio.to_thread(stored_labels, self._store)
        described = [describe_label(label) for label in labels]
        described.sort(key=lambda each: (each["rank"], each["name"]))
        return web.json_response({"labels": described})

    async def _recent(self, _request: web.Request) -> web.Response:
        if self._store:
            since_s = time.time() - RECENT_S
            onsets_s = await asyncio.to_thread(latest_onsets, self._store, since_s, onsets_wanted)
        else:
            onsets_s = self._feed.board.onsets_s()
        return web.json_response({"recent": describe_sounds(onsets_s)})

    async def _unheard(self, _request: web.Request) -> web.Response:
        stretches = await asyncio.to_thread(self._stretches)
        own = [stretch for stretch in stretches if stretch.source in self._daemon.workers]
        return web.json_response({"unheard": await asyncio.to_thread(describe_unheard, own)})

    def _stretches(self) -> list[Stretch]:
        if not self._store:
            return self._feed.board.stretches()
        with snapshot_of(self._store) as snapshot:
            return snapshot.live_stretches()

    async def _dismiss(self, request: web.Request) -> web.Response:
        body = await read_body(request, _DismissBody)
        self._feed.board.dismiss(body.ids)
        await asyncio.to_thread(self._feed.board.save)
        return web.json_response({})

    async def _confirm_near_miss(self, request: web.Request) -> web.Response:
        body = await read_body(request, _NearMissBody)
        near_misses = self._daemon.near_misses
        miss = near_misses.take(body.id) if near_misses else None
        if not miss or not self._store:
            raise AedstreamError("that sound has been saved already, or is no longer in memory")
        corrections = Corrections(self._store)
        await asyncio.to_thread(corrections.add_example, miss.label, miss.samples, miss.rate_hz)
        self._feed.announce("training")
        return web.json_response({})
