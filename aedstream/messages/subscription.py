"""Subscribing to one daemon or many: live, or from their stores with nothing missed."""

import json
import logging
import time
from collections import deque
from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import NamedTuple, Self

import zmq

from ..errors import AedstreamError
from . import wire
from .bookmark import Bookmark
from .events import Event, State, Status
from .sockets import Socket, bad_endpoint, new_socket, read_key, topic_bytes

log = logging.getLogger(__name__)
File = str | PathLike[str]
# A daemon answers within a second, so after this the request has been lost.
_REPLY_S = 5.0
_WITHOUT_AUDIO: dict[State, str] = {"lost": "is lost", "ended": "has ended"}


class _Keys(NamedTuple):
    public: bytes
    secret: bytes
    server: bytes


class _Received(NamedTuple):
    """store is the id of the one that it was read from, and is empty for a live message."""

    message: wire.Message
    store: str = ""
    session: int | None = None


class _Link:
    """The sockets to one daemon, and what it has sent so far."""

    def __init__(self, endpoint: str, keys: _Keys | None) -> None:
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
            self.replay.send_string(request)
            self._asked_at = time.monotonic()

    def read_answer(self) -> list[_Received]:
        assert self.replay
        self._asked_at = None
        page = json.loads(self.replay.recv())
        if page["store"] != self._store:
            self._close_replay()  # the next status names the new store
            return []
        return [
            _Received(wire.from_plain(Event, body), self._store, body.get("session"))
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


class Subscription:
    """An iterator over daemons' messages. lost counts the events that it has missed."""

    def __init__(
        self,
        links: Sequence[_Link],
        labels: Sequence[str] | None,
        status: bool,
        timeout_s: float | None,
        bookmark: Bookmark | None,
    ) -> None:
        self._links = links
        self._bookmark = bookmark
        self._yields_status = status
        self._timeout_s = timeout_s
        self._prefixes: tuple[str, ...] = ("event/",)
        if labels:
            self._prefixes = tuple(wire.make_topic("event", label) for label in labels)
        live_prefixes = ["status/"] if bookmark else ["status/", *self._prefixes]
        for link in links:
            for prefix in live_prefixes:
                link.live.subscribe(topic_bytes(prefix))
        self._ready: deque[_Received] = deque()
        self._unsaved = False
        self.lost = 0

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> wire.Message:
        self._save()
        deadline = None if self._timeout_s is None else time.monotonic() + self._timeout_s
        while True:
            while self._ready:
                received = self._ready.popleft()
                if received.store:
                    self._move_bookmark(received)
                message = received.message
                if isinstance(message, Status) or wire.topic_of(message).startswith(self._prefixes):
                    return message
            self._receive(deadline)

    def _move_bookmark(self, received: _Received) -> None:
        assert self._bookmark
        assert isinstance(received.message, Event)
        position = received.message.position or 0
        before = self._bookmark.positions.get(received.store)
        if before is not None and position <= before:
            log.warning("the store was restored from a backup; going on from position %d", position)
        elif before is not None and position > before + 1:
            n_missed = position - before - 1
            self.lost += n_missed
            log.warning("%d messages had left the store before they were read", n_missed)
        self._bookmark.move(received.store, position, received.session)
        self._unsaved = True

    def _receive(self, deadline: float | None) -> None:
        poller = zmq.Poller()
        for link in self._links:
            poller.register(link.live, zmq.POLLIN)
            if link.replay and self._bookmark:
                link.ask(self._bookmark)
                poller.register(link.replay, zmq.POLLIN)
        left_ms = None if deadline is None else max(0, round(1000 * (deadline - time.monotonic())))
        ready = dict(poller.poll(left_ms))
        if not ready:
            raise StopIteration
        for link in self._links:
            try:
                if link.replay and link.replay in ready:
                    self._ready += link.read_answer()
                elif link.live in ready:
                    frames = link.live.recv_multipart()
                    self._take_live(link, wire.decode(frames[0], frames[-1]))
            except ValueError as error:
                log.warning("skipped a message: %s", error)

    def _take_live(self, link: _Link, message: wire.Message) -> None:
        if not self._bookmark:
            self._count_losses(link, message)
        elif isinstance(message, Status):
            link.follow(message)
        if isinstance(message, Status) and not self._yields_status:
            link.log_state(message)
        else:
            self._ready.append(_Received(message))

    def _count_losses(self, link: _Link, message: wire.Message) -> None:
        if message.run != link.run:
            link.run = message.run
            link.seen_status = False
            link.latest = {}
        if isinstance(message, Status):
            for topic, seq in message.latest.items():
                self._count_missed(link, topic, seq)
            link.seen_status = True
        else:
            topic = wire.topic_of(message)
            self._count_missed(link, topic, message.seq - 1)
            link.latest[topic] = message.seq

    def _count_missed(self, link: _Link, topic: str, seq: int) -> None:
        """The topic's messages up to seq should have come by now."""
        # What was sent before this subscriber joined is not a loss.
        if topic.startswith(self._prefixes) and (link.seen_status or topic in link.latest):
            n_missed = seq - link.latest.get(topic, 0)
            if n_missed > 0:
                self.lost += n_missed
                log.warning("missed %d messages on %s", n_missed, topic)
        link.latest[topic] = seq

    def _save(self) -> None:
        if self._bookmark and self._unsaved:
            self._bookmark.save()
            self._unsaved = False

    def close(self) -> None:
        for link in self._links:
            link.close()
        self._save()
        if self._bookmark:
            self._bookmark.sync()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        if kind and issubclass(kind, Exception):
            self._unsaved = False  # the event in hand was not dealt with, so it will come again
        self.close()


def _read_keys(
    key: File | None, server_key: File | Sequence[File] | None, n_daemons: int
) -> Sequence[_Keys | None]:
    """Return those for each daemon."""
    servers = [server_key] if isinstance(server_key, str | PathLike) else list(server_key or ())
    if not key and not servers:
        return [None] * n_daemons
    if len(servers) == 1:
        servers *= n_daemons
    if not key or len(servers) != n_daemons:
        raise AedstreamError("CURVE needs a key, and one server key for all daemons or for each")
    public, secret = read_key(key, secret=True)
    return [_Keys(public, secret, read_key(server)[0]) for server in servers]


def subscribe(
    endpoint: str | Sequence[str] = wire.DEFAULT_ENDPOINT,
    *,
    labels: Sequence[str] | None = None,
    status: bool = False,
    timeout_s: float | None = None,
    resume: File | None = None,
    key: File | None = None,
    server_key: File | Sequence[File] | None = None,
) -> Subscription:
    """Iterate over the events of one daemon or several, and with status their Status messages too.

    It waits for a daemon that is not up, and follows it through restarts. With timeout_s, the
    iteration ends once it has had nothing to yield for that long. With resume, a file that keeps
    its place, it reads from the daemons' stores. For CURVE, key is our secret key's file, and
    server_key the public one of all the daemons or of each.
    """
    endpoints = [endpoint] if isinstance(endpoint, str) else list(dict.fromkeys(endpoint))
    keys = _read_keys(key, server_key, len(endpoints))
    bookmark = Bookmark(Path(resume)) if resume else None
    links = [_Link(*pair) for pair in zip(endpoints, keys, strict=True)]
    labels = [labels] if isinstance(labels, str) else labels
    return Subscription(links, labels, status, timeout_s, bookmark)
