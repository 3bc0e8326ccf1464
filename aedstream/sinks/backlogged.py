"""The thread that works through a backlog, for webhooks and notifications."""

import threading
import time
from collections.abc import Iterable
from math import inf
from typing import Generic

from ..queued import ThreadedSink
from .backlog import Backlog, Body, Post, Subject

# About 4 MB, and room for 2,000 sources to be lost and found while the receiver is down.
CAPACITY = 5000
# Long enough for the receiver's machine to restart.
RETRY_FOR_S = 600.0
FIRST_WAIT_S = 0.5


class BackloggedSink(ThreadedSink, Generic[Body]):
    """Hands _deliver the most urgent post, again and again, until that leaves the backlog."""

    def __init__(self, name: str, capacity: int) -> None:
        super().__init__(name)
        self._backlog: Backlog[Body] = Backlog(capacity)
        self._deadline_s = inf
        # Cuts a wait short, for a more urgent post or to close.
        self._hurry = threading.Event()

    def close(self, timeout_s: float = 2) -> bool:
        """Each waiting post gets one more try. None is begun after timeout_s."""
        with self._changed:
            self._deadline_s = time.monotonic() + timeout_s
            self._closing.set()
            self._hurry.set()
        return super().close(timeout_s)

    def _add(self, subject: Subject, state: str, body: Body) -> Post[Body]:
        with self._changed:
            post = self._backlog.add(subject, state, body, time.monotonic())
            self._drop(self._backlog.overflow())
            if self._backlog.most_urgent() is post:
                self._hurry.set()
            self._changed.notify()
        return post

    def _drop(self, posts: Iterable[Post[Body]]) -> None:
        with self._changed:
            for post in posts:
                if post in self._backlog:
                    self._backlog.remove(post)
                    self.dropped += 1

    def _work(self) -> None:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: len(self._backlog) or self._closing.is_set())
                urgent = self._backlog.most_urgent()
                if urgent is None or time.monotonic() > self._deadline_s:
                    return
                posts = [*self._backlog.before(urgent), urgent]
            self._deliver(posts)

    def _deliver(self, posts: list[Post[Body]]) -> None:
        """The last is the most urgent, and the others are those that it must not overtake."""
        raise NotImplementedError
