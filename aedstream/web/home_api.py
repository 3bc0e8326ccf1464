"""The API for discover and tune."""

from pathlib import Path

from aiohttp import web

from ..daemon.supervisor import Daemon
from .live import LiveFeed


class HomeApi:
    def __init__(self, daemon: Daemon, folder: Path, feed: LiveFeed) -> None:
        self._daemon = daemon

    def routes(self) -> list[web.RouteDef]:
        return []
