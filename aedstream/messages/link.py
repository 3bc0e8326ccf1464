"""A subscriber's connection to one daemon: its keys, its live socket and its store's socket."""

import json
import logging
import time
from collections.abc import Sequence
from contextlib import suppress
from os import PathLike
from typing import NamedTuple

import zmq

from ..errors import AedstreamError
from . import wire
from .bookmark import Bookmark
from .events import Event, State, Status
from .sockets import Socket, bad_endpoint, new_socket, read_key

log = logging.getLogger(__name__)
File = str | PathLike[str]
# A daemon answers within a second, so after this the request has been lost.
_REPLY_S = 5.0
_WITHOUT_AUDIO: dict[State, str] = {"lost": "is lost", "ended": "has ended"}


class Keys(NamedTuple):
    public: bytes
    secret: bytes
    server: bytes


def read_keys(
    key: File | None, server_key: File | Sequence[File] | None, n_daemons: int
) -> Sequence[Keys | None]:
    """Return those for each daemon."""
    servers = [server_key] if isinstance(server_key, str | PathLike) else list(server_key or ())
    if not key and not servers:
        return [None] * n_daemons
    if len(servers) == 1:
        servers *= n_daemons
    if not key or len(servers) != n_daemons:
        raise AedstreamError("CURVE needs a key, and one server key for all daemons or for each")
    public, secret = read_key(key, secret=True)
    return [Keys(public, secret, read_key(server)[0]) for server in servers]


class Received(NamedTuple):
    """store is the id of the one that it was read from, and is empty for a live message."""

    message: wire.Message
    store: str = ""
    session: int | None = None


class Link:
    """The sockets to one daemon, and what it has sent so far."""

    def __init__(self, endpoint: str, keys: Keys | None) -> None:
        self.endpoint = endpoint
        self._keys = keys
        self.live = self._connect(zmq.SUB, endpoint)
        self.replay: Socket | None = None
        self._replay_endpoint = ""
        self._asked_at: float | None = None
        self._store = ""
        self._states: dict[str, State] = {}
        self.run = ""
        self.seen_status = False
        self.latest: dict[str, int] = {}

    def _connect(self, kind: int, endpoint: str) -> Socket:
        socket = new_socket(zmq.Context.instance(), kind, endpoint)
        if self._keys:
            socket.curve_publickey = self._keys.public
            socket.curve_secretkey = self._keys.secret
            socket.curve_serverkey = self._keys.server
        try:
            socket.connect(endpoint)
        except zmq.ZMQError as error:
            socket.close()
            raise bad_endpoint(endpoint, zmq.strerror(error.errno or 0)) from None
        return socket

    def follow(self, status: Status) -> None:
        """Connect to the store that status names, unless it is answering already."""
        if not status.replay:
            raise AedstreamError(f"{self.endpoint} keeps no events to resume from; give it --store")
        if not status.store:
            return
        endpoint = status.replay
        if endpoint.startswith("tcp://") and self.endpoint.startswith("tcp://"):
            # The daemon may know its host by another name.
            scheme_and_host, _, _ = self.endpoint.rpartition(":")
            _, _, port = endpoint.rpartition(":")
            endpoint = f"{scheme_and_host}:{port}"
        is_overdue = self._asked_at is not None and time.monotonic() > self._asked_at + _REPLY_S
        if is_overdue or status.store != self._store or endpoint != self._replay_endpoint:
            self._close_replay()
            self.replay = self._connect(zmq.REQ, endpoint)
            self._replay_endpoint = endpoint
            self._store = status.store

    def _close_replay(self) -> None:
        if self.replay:
            self.replay.close()
        self.replay = None
        self._replay_endpoint = ""
        self._asked_at = None

    def ask(self, bookmark: Bookmark) -> None:
        """Ask the store for what follows the bookmark, unless its answer is still to come."""
        if self.replay and self._asked_at is None:
            request = str(bookmark.positions.get(self._store, 0))
            if self._store in bookmark.sessions:
                request += f" {bookmark.sessions[self._store]}"
            # A request that cannot be sent becomes overdue, like one that was lost.
            with suppress(zmq.Again):
                self.replay.send_string(request, zmq.DONTWAIT)
            self._asked_at = time.monotonic()

    def read_answer(self) -> list[Received]:
        assert self.replay
        self._asked_at = None
        page = json.loads(self.replay.recv())
        if page["store"] != self._store:
            self._close_replay()  # the next status names the new store
            return []
        return [
            Received(wire.from_plain(Event, body), self._store, body.get("session"))
            for body in page["events"]
        ]

    def log_state(self, status: Status) -> None:
        """Tell a subscriber that takes only events when their absence means nothing."""
        before = self._states.get(status.source)
        self._states[status.source] = status.state
        if status.state == before:
            return
        if status.state in _WITHOUT_AUDIO:
            log.warning(
                "%r %s, so no events come from it", status.source, _WITHOUT_AUDIO[status.state]
            )
        elif before in _WITHOUT_AUDIO:
            # Also a warning, so that whoever was shown the loss is shown this.
            log.warning("%r is back, and %s", status.source, status.state)

    def close(self) -> None:
        self.live.close()
        self._close_replay()
