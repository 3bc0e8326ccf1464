"""Posts each change of a sensor, and of a source's state, to a URL."""

import base64
import json
import logging
import threading
import time
import urllib.request
from collections.abc import Iterable
from http import HTTPStatus
from http.client import HTTPException, RemoteDisconnected
from math import inf
from typing import Literal, NamedTuple
from urllib.error import HTTPError
from urllib.parse import unquote

from ..messages import wire
from ..messages.events import Status
from ..queued import ThreadedSink
from ..retries import Retries
from ..urls import parse_url, redact
from .alerts import Alert
from .backlog import Backlog, Lane, Post, Subject
from .settings import Webhook
from .state_changes import StateChanges

log = logging.getLogger(__name__)
# About 4 MB, and room for 2,000 sources to be lost and found while the receiver is down.
CAPACITY = 5000
# Long enough for the receiver's machine to restart.
RETRY_FOR_S = 600.0
# A receiver that comes back hears within the longest wait.
FIRST_WAIT_S = 0.5
LONGEST_WAIT_S = 2.0
# A receiver on a slow link has answered by then.
_TIMEOUT_S = 5.0
# How often a receiver that takes sources' posts may crash on one before alerts go past it.
_CRASHES_IN_ORDER = 2
# A receiver that has never taken a source's post is spared: the post waits this share of its
# age, which makes about 25 tries in ten minutes.
_ASIDE_WAIT_SHARE = 0.25


class _Failure(NamedTuple):
    """A refusal is final. A crash may be due to this very post. Any other failure is an outage."""

    kind: Literal["refusal", "crash", "outage"]
    text: str


class _NoRedirects(urllib.request.HTTPRedirectHandler):
    """A redirect would take the headers' secrets elsewhere, and lose the body."""

    def redirect_request(self, *_: object, **__: object) -> None:
        return None


class _Receiver:
    def __init__(self, settings: Webhook) -> None:
        parts = parse_url(settings.url, "http", "https")
        self.shown = redact(parts)
        self._url = parts._replace(netloc=parts.netloc.rpartition("@")[2]).geturl()
        self._headers = {"Content-Type": "application/json"} | settings.headers
        if parts.username:
            login = f"{unquote(parts.username)}:{unquote(parts.password or '')}"
            self._headers["Authorization"] = f"Basic {base64.b64encode(login.encode()).decode()}"
        self._opener = urllib.request.build_opener(_NoRedirects)

    def send(self, body: bytes) -> _Failure | None:
        request = urllib.request.Request(self._url, body, self._headers)
        try:
            with self._opener.open(request, timeout=_TIMEOUT_S):
                return None
        except HTTPError as error:
            error.close()
            return _failure_for(error.code)
        except RemoteDisconnected:
            return _Failure("crash", "it hung up without an answer")
        except OSError as error:
            return _Failure("outage", str(getattr(error, "reason", error)))
        except (HTTPException, ValueError) as error:
            return _Failure("outage", type(error).__name__)  # its text may quote the path


def _failure_for(code: int) -> _Failure:
    text = f"it answered {code}"
    if code == HTTPStatus.INTERNAL_SERVER_ERROR:
        return _Failure("crash", text)
    is_busy = code in (HTTPStatus.REQUEST_TIMEOUT, HTTPStatus.TOO_MANY_REQUESTS)
    if is_busy or code > HTTPStatus.INTERNAL_SERVER_ERROR:
        return _Failure("outage", text)
    return _Failure("refusal", text)


class WebhookSink(ThreadedSink):
    """A receiver may know only "on" and "off". Its errors on other states hold no alert back."""

    def __init__(self, settings: Webhook, name: str) -> None:
        super().__init__(name)
        self._settings = settings
        self._receiver = _Receiver(settings)
        self._backlog = Backlog(CAPACITY)
        self._states = StateChanges()
        # None until the receiver has answered a post about a source.
        self._takes_sources: bool | None = None
        self._has_failed_alert = False
        self._deadline_s = inf
        # Cuts a wait short, for a more urgent post or to close.
        self._hurry = threading.Event()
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

    def close(self, timeout_s: float = 2) -> bool:
        """Each waiting post gets one more try. None is begun after timeout_s."""
        with self._changed:
            self._deadline_s = time.monotonic() + timeout_s
            self._closing.set()
            self._hurry.set()
        return super().close(timeout_s)

    def _put(self, subject: Subject, state: str, details: dict[str, object]) -> None:
        body = {"v": wire.VERSION, "state": state, **subject._asdict(), **details}
        with self._changed:
            post = self._backlog.add(subject, state, json.dumps(body).encode(), time.monotonic())
            self._drop(self._backlog.overflow())
            if self._backlog.most_urgent() is post:
                self._hurry.set()
            self._changed.notify()

    def _drop(self, posts: Iterable[Post]) -> None:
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

    def _deliver(self, posts: list[Post]) -> None:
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

    def _note_delivery(self, post: Post) -> None:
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

    def _note_failure(self, post: Post, failure: _Failure, *, is_final: bool) -> None:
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

    def _may_be_passed(self, post: Post, failure: _Failure) -> bool:
        if failure.kind != "crash" or post.state in ("on", "off"):
            return False
        is_expected = post.subject.label is None and self._takes_sources
        return not is_expected or post.n_failures > _CRASHES_IN_ORDER

    def _wait_to_retry(self, post: Post, failure: _Failure, urgent: Post) -> None:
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
