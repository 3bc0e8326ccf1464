"""Posts each sensor's changes to a URL."""

import base64
import json
import logging
import urllib.request
from http.client import HTTPException
from urllib.error import HTTPError
from urllib.parse import unquote

from ..events import Status
from ..urls import parse_url, redact
from . import wire
from .alerts import Alert
from .queued import QueuedSink
from .settings import Webhook

log = logging.getLogger(__name__)
_QUEUE_ALERTS, _TIMEOUT_S, _FIRST_RETRY_S = 100, 5.0, 1.0


class _NoRedirects(urllib.request.HTTPRedirectHandler):
    """A redirect would take the headers' secrets elsewhere, and lose the body."""

    def redirect_request(self, *_: object, **__: object) -> None:
        return None


class WebhookSink(QueuedSink[Alert]):
    def __init__(self, settings: Webhook, name: str) -> None:
        super().__init__(name, _QUEUE_ALERTS)
        parts = parse_url(settings.url, "http", "https")
        # A webhook's path is often its secret.
        self._settings, self._shown = settings, redact(parts, path=False)
        self._url = parts._replace(netloc=parts.netloc.rpartition("@")[2]).geturl()
        self._headers = {"Content-Type": "application/json"} | settings.headers
        if parts.username:
            login = f"{unquote(parts.username)}:{unquote(parts.password or '')}"
            self._headers["Authorization"] = f"Basic {base64.b64encode(login.encode()).decode()}"
        self._opener = urllib.request.build_opener(_NoRedirects)
        self._failing = False
        self._thread.start()

    def alert(self, alert: Alert) -> None:
        if self._settings.labels is None or alert.event.label in self._settings.labels:
            self._put(alert)

    def status(self, status: Status) -> None:
        """Called with every status of every source."""

    def _work(self) -> None:
        while self._running():
            for alert in self._take(None, most=1):
                problem = self._deliver(alert)
                self.dropped += bool(problem)
                if problem and not self._failing:
                    log.warning(
                        "webhook %s: %s; dropping alerts until it works", self._shown, problem
                    )
                self._failing = bool(problem)

    def _deliver(self, alert: Alert) -> str:
        event, problem = alert.event, ""
        body: dict[str, object] = {"v": wire.VERSION, "state": alert.state}
        body |= {"source": event.source, "label": event.label, "event": wire.as_plain(event)}
        for attempt in range(1 + self._settings.retries):
            if attempt and self._closing.wait(_FIRST_RETRY_S * 2 ** (attempt - 1)):
                break
            request = urllib.request.Request(self._url, json.dumps(body).encode(), self._headers)
            try:
                with self._opener.open(request, timeout=_TIMEOUT_S):
                    return ""
            except HTTPError as error:
                with error:
                    problem = f"it answered {error.code}"
                if error.code < 500 and error.code not in (408, 429):
                    break
            except OSError as error:
                problem = str(getattr(error, "reason", error))
            except (HTTPException, ValueError) as error:
                problem = type(error).__name__  # its text may quote the path
        return problem
