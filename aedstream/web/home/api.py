"""The API for discover and tune."""

from pathlib import Path

from aiohttp import web

from ...daemon.supervisor import Daemon
from ..live.feed import LiveFeed
from .discover_api import DiscoverApi
from .tune_api import TuneApi


class HomeApi:
    def __init__(self, daemon: Daemon, folder: Path, feed: LiveFeed) -> None:
        self._discover = DiscoverApi(daemon, folder, feed)
        self._tune = TuneApi(daemon, folder, feed)

    def routes(self) -> list[web.RouteDef]:
        return self._discover.routes() + self._tune.routes()
