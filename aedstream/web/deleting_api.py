"""The API that deletes."""

from pathlib import Path

from aiohttp import web

from ..daemon.supervisor import Daemon
from .live import LiveFeed
from .retrainer import Retrainer


class DeletingApi:
    def __init__(self, daemon: Daemon, folder: Path, feed: LiveFeed, retrainer: Retrainer) -> None:
        self._daemon = daemon

    def routes(self) -> list[web.RouteDef]:
        return []
