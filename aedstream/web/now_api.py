"""The API behind the Now view, and the labels that every view names."""

import asyncio
import time
from collections.abc import Mapping, Sequence
from typing import Any

from aiohttp import web

from ..daemon.supervisor import Daemon
from ..errors import AedstreamError
from ..settings_file import Settings
from ..store.recent import latest_onsets, stored_labels
from .board import TIMES_KEPT, describe_label
from .bodies import read_body
from .corrections import Corrections
from .live import LiveFeed

_RECENT_S = 24 * 3600
# Sounds of one kind that are closer than this are one time in the list.
_SAME_TIME_S = 120
_TIMES_SHOWN = 4
_MAX_RECENT = 50


class _DismissBody(Settings, frozen=True, kw_only=True):
    ids: tuple[str, ...]


class _NearMissBody(Settings, frozen=True, kw_only=True):
    id: str


def _describe_recent(onsets_s: Mapping[tuple[str, str], Sequence[float]]) -> list[dict[str, Any]]:
    """By rank, and then the latest first. Each has its last onset, and then a few earlier ones."""
    oldest_s = time.time() - _RECENT_S
    recent: list[dict[str, Any]] = []
    for (source, label), newest_first in onsets_s.items():
        times_s: list[float] = []
        for onset_s in newest_first:
            if onset_s > oldest_s and (not times_s or times_s[-1] - onset_s > _SAME_TIME_S):
                times_s.append(onset_s)
        if times_s:
            recent.append(
                describe_label(label) | {"source": source, "times": times_s[:_TIMES_SHOWN]}
            )
    recent.sort(key=lambda sound: (sound["rank"], -sound["times"][0]))
    return recent[:_MAX_RECENT]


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
            web.post("/api/warnings/dismiss", self._dismiss),
            web.post("/api/near-misses/confirm", self._confirm_near_miss),
        ]

    async def _ping(self, _request: web.Request) -> web.Response:
        return web.json_response({})

    async def _labels(self, _request: web.Request) -> web.Response:
        """All that a source's model knows, or that the store has events of."""
        detectors = [worker.listener.detector for worker in self._daemon.workers.values()]
        labels = {label for detector in detectors for label in detector.model.all_labels}
        if self._store:
            labels |= await asyncio.to_thread(stored_labels, self._store)
        described = [describe_label(label) for label in labels]
        described.sort(key=lambda each: (each["rank"], each["name"]))
        return web.json_response({"labels": described})

    async def _recent(self, _request: web.Request) -> web.Response:
        if self._store:
            since_s = time.time() - _RECENT_S
            onsets_s = await asyncio.to_thread(latest_onsets, self._store, since_s, TIMES_KEPT)
        else:
            onsets_s = self._feed.board.onsets_s()
        return web.json_response({"recent": _describe_recent(onsets_s)})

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
