"""Delivers notices to a service on a thread of its own, and retries them."""

import logging
import time
from collections.abc import Callable
from datetime import datetime, tzinfo

from ...retries import Retries
from ..backlog import Post, Subject
from ..backlogged import CAPACITY, FIRST_WAIT_S, RETRY_FOR_S, BackloggedSink
from ..http import Failure
from .notice import Notice
from .service import Service

log = logging.getLogger(__name__)
# Public services ban a client that asks much more often.
LONGEST_WAIT_S = 5.0
# The pace once the service has been down for so long that notices were given up.
_MISSED_WAIT_S = 60.0
# Labels that start at the same moment arrive within this time, and become one message.
_SETTLE_S = 0.05


class Courier(BackloggedSink[Notice]):
    """It lets the courier `ahead` finish first. That one never waits for this one."""

    def __init__(self, service: Service, name: str, ahead: "Courier | None" = None) -> None:
        super().__init__(name, CAPACITY)
        self.zone: tzinfo | None = None
        self._service = service
        self._ahead = ahead
        self._behind: Courier | None = None
        if ahead:
            ahead._behind = self
        self._retries = Retries(self._hurry, first_s=FIRST_WAIT_S, longest_s=LONGEST_WAIT_S)
        self._thread.start()

    def add(self, notice: Notice) -> None:
        with self._changed:
            post = self._add(Subject(notice.source, notice.label), notice.kind, notice)
            if notice.kind in ("audio", "missed"):
                self._backlog.set_aside(post)
            else:
                self._hurry.set()

    def withdraw(self, is_outdated: Callable[[Notice], bool]) -> None:
        with self._changed:
            for post in list(self._backlog):
                if is_outdated(post.body):
                    self._backlog.remove(post)

    def is_busy(self) -> bool:
        with self._changed:
            return len(self._backlog) > 0

    def _deliver(self, posts: list[Post[Notice]]) -> None:
        post = next((post for post in posts if post.state != "audio"), posts[0])
        is_settling = post.body.is_urgent and time.monotonic() - post.made_s < _SETTLE_S
        if is_settling or (self._ahead and self._ahead.is_busy()):
            time.sleep(_SETTLE_S)
            return
        notice = post.body
        with self._changed:
            is_last_try = self._closing.is_set()
            self._hurry.clear()
        wav = notice.encode_audio() if notice.encode_audio else None
        failure = self._service.send(notice.sentence(self.zone), wav)
        if failure:
            self._note_failure(post, failure, is_final=is_last_try or failure.kind == "refusal")
            return
        self.withdraw(lambda other: other is notice)
        self._retries.reset()
        self.failing = False
        other = self._ahead or self._behind
        if other and not other.is_busy():
            other.failing = False  # with nothing to send, it cannot find out that the service works

    def _note_failure(self, post: Post[Notice], failure: Failure, *, is_final: bool) -> None:
        self.failing = True
        shown = f"{self.name} ({self._service.shown}): {failure.text}"
        if is_final:
            what = "audio" if post.state == "audio" else "a message"
            log.warning("%s, so %s was dropped; check it with `aedstream notify`", shown, what)
            self._drop([post])
            return
        self._give_up_on_old()
        at_least_s = _MISSED_WAIT_S if post.state == "missed" else 0
        self._retries.wait(f"{shown}; trying again", at_least_s=at_least_s)

    def _give_up_on_old(self) -> None:
        too_old_s = time.monotonic() - RETRY_FOR_S
        with self._changed:
            waiting = [post for post in self._backlog if post.state != "missed"]
            old = [post for post in waiting if post.made_s < too_old_s]
        if old:
            (self._behind or self)._note_missed([post.body.time for post in old])
            self._drop(old)

    def _note_missed(self, times: list[datetime]) -> None:
        """One notice stands in for all that were given up, and waits until the service is back."""
        with self._changed:
            for post in list(self._backlog):
                if post.state == "missed":
                    times += [post.body.since or post.body.time, post.body.time]
                    self._backlog.remove(post)
            self.add(Notice(kind="missed", since=min(times), time=max(times)))
