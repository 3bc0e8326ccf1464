"""Serves a store's messages, in order, to subscribers that ask for those after a position."""

import json
import logging
import re
import sqlite3
import threading
import time
from dataclasses import dataclass

import zmq

from ..store.history import History
from .store import Store
from .zeromq import Publisher

log = logging.getLogger(__name__)
# A position, and perhaps its session. SQLite's integers hold any 18 digits.
_REQUEST = re.compile(rb"(?P<after>\d{1,18})(?: (?P<session>\d{1,18}))?")
_PAGE_EVENTS = 500
_MAX_WAITING = 1000
# A request with nothing to answer is held for this long, in case something is committed.
_HOLD_S = 1.0
# How often it looks for new events while a request is held, and otherwise for its own closing.
_CHECK_MS = 10
_IDLE_MS = 500
Client = tuple[bytes, ...]


@dataclass
class _Request:
    after: int
    session: int | None
    due: float
    # The store's position when it last had nothing for this request.
    empty_at: int | None = None


def _endpoint_beside(publisher: Publisher) -> str:
    kind, _, place = publisher.endpoint.partition("://")
    if kind == "tcp":
        return f"tcp://{place.rpartition(':')[0]}:*"
    return f"{kind}://{place}.replay"


class Replayer:
    def __init__(self, store: Store, publisher: Publisher) -> None:
        self._store = store
        self._history = History(store.settings.path)
        self._waiting: dict[Client, _Request] = {}
        self._closing = False
        endpoint = store.settings.replay or _endpoint_beside(publisher)
        self._socket = publisher.bind(zmq.ROUTER, endpoint)
        self.endpoint = self._socket.getsockopt_string(zmq.LAST_ENDPOINT)
        self._thread = threading.Thread(target=self._serve, name="replay", daemon=True)
        self._thread.start()

    def _serve(self) -> None:
        with self._socket:
            while not self._closing:
                if self._socket.poll(_CHECK_MS if self._waiting else _IDLE_MS):
                    self._receive()
                for client, request in list(self._waiting.items()):
                    self._answer(client, request)

    def _receive(self) -> None:
        *client, text = self._socket.recv_multipart()
        found = _REQUEST.fullmatch(text)
        if found and len(self._waiting) < _MAX_WAITING:
            session = int(found["session"]) if found["session"] else None
            due = time.monotonic() + _HOLD_S
            self._waiting[tuple(client)] = _Request(int(found["after"]), session, due)

    def _answer(self, client: Client, request: _Request) -> None:
        """Send the events if there are any, or an empty page once the request is due."""
        page = {"store": self._store.id, "events": []}
        position = self._store.position
        if request.empty_at != position:
            request.empty_at = position
            try:
                page = self._history.replay(request.after, request.session, _PAGE_EVENTS)._asdict()
            except sqlite3.Error as error:
                log.debug("cannot replay from the store: %s", error)  # the store itself warns
                self._store.report(error)
        if page["events"] or time.monotonic() > request.due:
            del self._waiting[client]
            self._socket.send_multipart([*client, json.dumps(page).encode()])

    def close(self) -> None:
        self._closing = True
        self._thread.join()
