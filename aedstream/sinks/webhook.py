"""Posts each change of a sensor, and of a source's state, to a URL."""

import json
import logging
import time

from ..messages import wire
from ..messages.events import Status
from ..retries import Retries
from .alerts import Alert
from .backlog import Lane, Post, Subject
from .backlogged import CAPACITY, FIRST_WAIT_S, RETRY_FOR_S, BackloggedSink
from .http import Failure, Receiver
from .settings import Webhook
from .state_changes import StateChanges

log = logging.getLogger(__name__)
# A receiver that comes back hears within the longest wait.
LONGEST_WAIT_S = 2.0
# How often a receiver that takes sources' posts may crash on one before alerts go past it.
_CRASHES_IN_ORDER = 2
# A receiver that has never taken a source's post is spared: the post waits this share of its
# age, which makes about 25 tries in ten minutes.
_ASIDE_WAIT_SHARE = 0.25


class WebhookSink(BackloggedSink[bytes]):
    """A receiver may know only "on" and "off". Its errors on other states hold no alert back."""

    def __init__(self, settings: Webhook, name: str) -> None:
        super().__init__(name, CAPACITY)
        self._settings = settings
        headers = {"Content-Type": "application/json"} | settings.headers
        self._receiver = Receiver(settings.url, headers)
        self._states = StateChanges()
        # None until the receiver has answered a post about a source.
        self._takes_sources: bool | None = None
        self._has_failed_alert = False
        longest_s = LONGEST_WAIT_S if settings.retries is None else FIRST_WAIT_S
        self._retries = Retries(self._hurry, first_s=FIRST_WAIT_S, longest_s=longest_s)
        self._aside_retries = Retries(self._hurry, first_s=FIRST_WAIT_S, longest_s=longest_s)
        self._thread.start()

    def alert(self, alert: Alert) -> None:
        event = alert.event
        if self._settings.labels is not None and event.label not in self._settings.labels:
            return
        details: dict[str, object] = {"event": wire.as_plain(event)}
        if alert.state != "on":
            details["reason"] = alert.reason
        self._put(Subject(event.source, event.label), alert.state, details)

    def status(self, status: Status) -> None:
        """Called with every status of every source."""
        with self._changed:
            if self._states.is_news(status.source, status.state, time.monotonic()):
                details: dict[str, object] = {"event": None, "time": wire.format_time(status.time)}
                self._put(Subject(status.source, None), status.state, details)

    def _put(self, subject: Subject, state: str, details: dict[str, object]) -> None:
        body = {"v": wire.VERSION, "state": state, **subject._asdict(), **details}
        self._add(subject, state, json.dumps(body).encode())

    def _deliver(self, posts: list[Post[bytes]]) -> None:
        """Send them in turn for the sake of the last, and wait if one must be tried again."""
        urgent = posts[-1]
        for post in posts:
            if time.monotonic() > self._deadline_s:
                return
            is_last_try = self._closing.is_set() or post.n_failures == self._settings.retries
            failure = self._receiver.send(post.body)
            if failure is None:
                self._note_delivery(post)
                continue
            post.n_failures += 1
            self._note_failure(post, failure, is_final=is_last_try or failure.kind == "refusal")
            with self._changed:
                if post not in self._backlog:
                    continue
                if self._may_be_passed(post, failure):
                    self._backlog.set_aside(post)
                    if post is not urgent:
                        continue
            self._wait_to_retry(post, failure, urgent)
            return

    def _note_delivery(self, post: Post[bytes]) -> None:
        with self._changed:
            self._drop(self._backlog.overtaken_by(post))
            if post in self._backlog:
                self._backlog.remove(post)
        if post.subject.label is None:
            self._takes_sources = True
            self._aside_retries.reset()
        self._retries.reset()
        self._has_failed_alert = False
        self.failing = False

    def _note_failure(self, post: Post[bytes], failure: Failure, *, is_final: bool) -> None:
        shown = f"webhook {self._receiver.shown}: {failure.text}"
        if post.subject.label is None and failure.kind != "outage" and not self._takes_sources:
            if is_final and self._takes_sources is None:
                log.warning("%s to a source's state; its alerts are still posted", shown)
            self._takes_sources = False
            self.failing = self._has_failed_alert
        else:
            if is_final and not self.failing:
                log.warning("%s; dropping posts until it works", shown)
            self.failing = True
            if post.subject.label is not None:
                self._has_failed_alert = True
        if is_final:
            self._drop([post])

    def _may_be_passed(self, post: Post[bytes], failure: Failure) -> bool:
        if failure.kind != "crash" or post.state in ("on", "off"):
            return False
        is_expected = post.subject.label is None and self._takes_sources
        return not is_expected or post.n_failures > _CRASHES_IN_ORDER

    def _wait_to_retry(self, post: Post[bytes], failure: Failure, urgent: Post[bytes]) -> None:
        age_s = time.monotonic() - post.made_s
        with self._changed:
            if self._closing.is_set() or self._backlog.most_urgent() is not urgent:
                return
            if self._settings.retries is None:
                self._drop(self._backlog.expired(time.monotonic() - RETRY_FOR_S))
                if age_s > RETRY_FOR_S and failure.kind == "crash":
                    self._drop([post])  # or it would hold up the others for ever
            self._hurry.clear()
        retries = self._retries
        at_least_s = 0.0
        if urgent.lane is Lane.SET_ASIDE and failure.kind == "crash":
            retries = self._aside_retries
            if not self._takes_sources:
                at_least_s = _ASIDE_WAIT_SHARE * age_s
        if self._settings.retries is not None:
            at_least_s = 2.0 ** (post.n_failures - 1)
        warning = f"webhook {self._receiver.shown}: {failure.text}; trying again"
        retries.wait(warning, at_least_s=at_least_s)
