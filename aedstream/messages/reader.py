"""What a subscriber asks for, which messages it yields, and when its place moves."""

import logging
import weakref
from collections import deque
from collections.abc import Sequence
from pathlib import Path

import zmq

from . import wire
from .bookmark import Bookmark
from .events import Event, Status
from .link import File, Link, Received, read_keys
from .sockets import Socket, topic_bytes

log = logging.getLogger(__name__)


def _close_links(links: list[Link]) -> None:
    while links:
        links.pop().close()


class Reader:
    """The protocol behind both `for` and `async for`.

    Only open, save and close use the disk, and only receive waits for the network.
    """

    def __init__(
        self,
        endpoints: Sequence[str],
        *,
        labels: Sequence[str] | None,
        status: bool,
        resume: File | None,
        key: File | None,
        server_key: File | Sequence[File] | None,
    ) -> None:
        self._endpoints = endpoints
        self._yields_status = status
        self._resume = resume
        self._key = key
        self._server_key = server_key
        self._prefixes: tuple[str, ...] = ("event/",)
        if labels:
            self._prefixes = tuple(wire.make_topic("event", label) for label in labels)
        self._links: list[Link] = []
        self._bookmark: Bookmark | None = None
        self._ready: deque[Received] = deque()
        self._has_message_in_hand = False
        self.is_open = False
        self.is_unsaved = False
        self.lost = 0
        # A loop without `with` never closes its subscription.
        finalizer = weakref.finalize(self, _close_links, self._links)
        finalizer.atexit = False  # another thread may still be reading then

    def open(self) -> None:
        """Read the keys and the bookmark, and connect, unless that has been done."""
        if self.is_open:
            return
        keys = read_keys(self._key, self._server_key, len(self._endpoints))
        self._bookmark = Bookmark(Path(self._resume)) if self._resume else None
        live_prefixes = ["status/"] if self._bookmark else ["status/", *self._prefixes]
        try:
            for endpoint, daemon_keys in zip(self._endpoints, keys, strict=True):
                link = Link(endpoint, daemon_keys)
                self._links.append(link)
                for prefix in live_prefixes:
                    link.live.subscribe(topic_bytes(prefix))
        except BaseException:
            _close_links(self._links)
            raise
        self.is_open = True

    def take(self) -> wire.Message | None:
        """Return the next message to yield, if it has been received."""
        while self._ready:
            received = self._ready.popleft()
            if received.store:
                self._move_bookmark(received)
            message = received.message
            if isinstance(message, Status) or wire.topic_of(message).startswith(self._prefixes):
                self._has_message_in_hand = True
                return message
        return None

    def acknowledge(self) -> None:
        """The message that was last taken has been dealt with."""
        self._has_message_in_hand = False

    def _move_bookmark(self, received: Received) -> None:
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
        self.is_unsaved = True

    def sockets(self) -> list[Socket]:
        live = [link.live for link in self._links]
        return live + [link.replay for link in self._links if link.replay]

    def receive(self, wait_s: float | None) -> bool:
        """Read from the sockets once all else has been taken. Return False if nothing came."""
        if self._ready:
            return True
        if self._bookmark:
            for link in self._links:
                link.ask(self._bookmark)
        poller = zmq.Poller()
        for socket in self.sockets():
            poller.register(socket, zmq.POLLIN)
        ready = dict(poller.poll(None if wait_s is None else round(1000 * wait_s)))
        for link in self._links:
            try:
                if link.replay and link.replay in ready:
                    self._ready += link.read_answer()
                elif link.live in ready:
                    frames = link.live.recv_multipart()
                    self._take_live(link, wire.decode(frames[0], frames[-1]))
            except ValueError as error:
                log.warning("skipped a message: %s", error)
        return bool(ready)

    def _take_live(self, link: Link, message: wire.Message) -> None:
        if not self._bookmark:
            self._count_losses(link, message)
        elif isinstance(message, Status):
            link.follow(message)
        if isinstance(message, Status) and not self._yields_status:
            link.log_state(message)
        else:
            self._ready.append(Received(message))

    def _count_losses(self, link: Link, message: wire.Message) -> None:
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

    def _count_missed(self, link: Link, topic: str, seq: int) -> None:
        """The topic's messages up to seq should have come by now."""
        # What was sent before this subscriber joined is not a loss.
        if topic.startswith(self._prefixes) and (link.seen_status or topic in link.latest):
            n_missed = seq - link.latest.get(topic, 0)
            if n_missed > 0:
                self.lost += n_missed
                log.warning("missed %d messages on %s", n_missed, topic)
        link.latest[topic] = seq

    def save(self) -> None:
        if self._bookmark and self.is_unsaved:
            self._bookmark.save()
            self.is_unsaved = False

    def close(self, *, failed: bool) -> None:
        """If the caller failed with an event in hand, that comes again in the next run."""
        _close_links(self._links)
        if not (failed and self._has_message_in_hand):
            self.save()
        if self._bookmark:
            self._bookmark.sync()
